//! Turns bytes into a component that is known to fit the interface.

use std::borrow::Cow;
use std::path::Path;

use berth_core::digest;
use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, Linker};
use wit_component::ComponentEncoder;

use crate::LoadError;
use crate::bindings::{GuestPre, cluster};
use crate::cache::Entry;
use crate::engine::engine;
use crate::instance::Host;

/// The version of `berth:scheduler` in `wit/`.
pub const INTERFACE_VERSION: &str = "0.2.0";
const HOOKS: &str = "berth:scheduler/hooks@";

/// A component as it is, or the one made from a core module that carries its WIT, such as `cargo build` writes.
pub fn to_component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, LoadError> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            let component = ComponentEncoder::default().module(bytes).and_then(|mut encoder| encoder.encode());
            component.map(Cow::Owned).map_err(|error| LoadError::CoreModule(format!("{error:#}")))
        }
        [0, b'a', b's', b'm', ..] => Ok(bytes.into()),
        _ => Err(LoadError::NotWasm),
    }
}

pub(crate) struct Compiled {
    pub(crate) linked: GuestPre<Host>,
    pub(crate) digest: String,
    pub(crate) version: String,
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
}

impl Compiled {
    pub(crate) fn new(bytes: &[u8], cache_dir: Option<&Path>) -> Result<Self, LoadError> {
        let bytes = to_component(bytes)?;
        let (engine, digest) = (engine()?, digest(&bytes));
        let component = compile(engine, &bytes, &digest, cache_dir)?;
        let shape = component.component_type();
        let imports: Vec<String> = shape.imports(engine).map(|(name, _)| name.to_owned()).collect();
        let exports: Vec<String> = shape.exports(engine).map(|(name, _)| name.to_owned()).collect();

        let version = exports.iter().find_map(|name| name.strip_prefix(HOOKS));
        let version = version.ok_or(LoadError::NoInterface)?.to_owned();
        if minor_of(&version) != minor_of(INTERFACE_VERSION) {
            return Err(LoadError::OtherVersion(version));
        }
        let linked = link(engine, &component).map_err(|error| LoadError::Mismatch(format!("{error:#}")))?;
        Ok(Self { linked, digest, version, imports, exports })
    }
}

/// Before 1.0, versions are compatible when only their last number differs.
fn minor_of(version: &str) -> Option<&str> {
    version.rsplit_once('.').map(|(minor, _patch)| minor)
}

/// Trouble with the cache costs time, never the load.
fn compile(engine: &Engine, bytes: &[u8], digest: &str, cache_dir: Option<&Path>) -> Result<Component, LoadError> {
    let entry = cache_dir.and_then(|dir| {
        Entry::open(dir, engine, digest)
            .inspect_err(|error| tracing::warn!("not caching compiled code in {}: {error}", dir.display()))
            .ok()
    });
    if let Some(component) = entry.as_ref().and_then(|entry| entry.load(engine)) {
        tracing::debug!(digest, "loaded the guest's compiled code from the cache");
        return Ok(component);
    }
    tracing::debug!(digest, "compiling the guest");
    let component = Component::from_binary(engine, bytes).map_err(|error| LoadError::Invalid(format!("{error:#}")))?;
    if let Some(Err(error)) = entry.map(|entry| entry.store(&component)) {
        tracing::warn!("cannot cache compiled code: {error:#}");
    }
    Ok(component)
}

fn link(engine: &Engine, component: &Component) -> wasmtime::Result<GuestPre<Host>> {
    let mut linker = Linker::new(engine);
    cluster::add_to_linker::<_, HasSelf<_>>(&mut linker, |host: &mut Host| &mut host.session)?;
    GuestPre::new(linker.instantiate_pre(component)?)
}
