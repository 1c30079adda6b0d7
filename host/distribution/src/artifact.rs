//! A component as an OCI artifact, in the CNCF's layout for WebAssembly.

use berth_model::excerpt;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciManifest};
use serde_json::{Value, json};

use crate::cache::Cache;
use crate::digest::Digest;
use crate::error::Cause;
use crate::reference::Artifact;
use crate::registry::{Access, Registry};
use crate::{Fetched, Options};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";

pub(crate) async fn pull(source: &Artifact, cache: &Cache<'_>, options: &Options) -> Result<Fetched, Cause> {
    let fetched = |manifest: &Digest, component| Fetched { component, pinned: Some(source.pinned(manifest)) };
    let cached = |manifest: &Digest| {
        let layer = Layer::of(&cache.get(manifest)?).ok()?;
        Some(fetched(manifest, cache.get(&layer.digest)?))
    };
    if let Some(found) = source.digest.as_ref().and_then(cached) {
        return Ok(found);
    }
    let mut registry = Registry::new(source, Access::Pull, options)?;
    if source.digest.is_none()
        && options.cache_dir.is_some()
        && let Some(found) = registry.current_digest().await?.as_ref().and_then(cached)
    {
        return Ok(found);
    }

    let manifest = registry.manifest().await?;
    let layer = Layer::of(&manifest)?;
    if layer.size > options.max_size {
        return Err(Cause::TooLarge { what: "the layer", limit: options.max_size });
    }
    let component = registry.layer(&layer.digest).await?;
    if component.len() as u64 != layer.size {
        return Err(Cause::Size { expected: layer.size, found: component.len() as u64 });
    }
    layer.digest.verify("the layer", &component)?;
    cache.put(&component);
    cache.put(&manifest);
    Ok(fetched(&Digest::of(&manifest), component))
}

pub(crate) async fn push(
    target: &Artifact,
    component: &[u8],
    names: [&[String]; 2],
    options: &Options,
) -> Result<String, Cause> {
    let config = config_for(component, names).to_string().into_bytes();
    let manifest = manifest_for(&config, component).to_string().into_bytes();
    if let Some(expected) = &target.digest {
        expected.verify("the manifest", &manifest)?;
    }
    let mut registry = Registry::new(target, Access::Push, options)?;
    registry.put_blob(component).await?;
    registry.put_blob(&config).await?;
    registry.put_manifest(&manifest).await?;
    Ok(target.pinned(&Digest::of(&manifest)))
}

// The same bytes must give the same digest. So the time and the title are fixed, and keys are written
// in sorted order, which makes serde_json's `preserve_order` feature irrelevant.
fn config_for(component: &[u8], [exports, imports]: [&[String]; 2]) -> Value {
    json!({
        "architecture": "wasm",
        "component": {"exports": exports, "imports": imports},
        "created": "1970-01-01T00:00:00Z",
        "layerDigests": [Digest::of(component).to_string()],
        // The layout's word for any component, whether or not it imports WASI.
        "os": "wasip2",
    })
}

fn manifest_for(config: &[u8], component: &[u8]) -> Value {
    json!({
        "config": {"digest": Digest::of(config).to_string(), "mediaType": CONFIG_TYPE, "size": config.len()},
        "layers": [{
            "annotations": {"org.opencontainers.image.title": "berth.wasm"},
            "digest": Digest::of(component).to_string(),
            "mediaType": LAYER_TYPE,
            "size": component.len(),
        }],
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "schemaVersion": 2,
    })
}

struct Layer {
    digest: Digest,
    size: u64,
}

impl Layer {
    /// The config is not looked at: the component itself says what it imports and exports.
    fn of(manifest: &[u8]) -> Result<Self, Cause> {
        let layers = match serde_json::from_slice(manifest) {
            Ok(OciManifest::Image(manifest)) => manifest.layers,
            Ok(OciManifest::ImageIndex(_)) => return Err(Cause::Layout("it is an index of images".into())),
            Err(_) => return Err(Cause::Layout("its manifest is not an OCI manifest".into())),
        };
        let wasm: Vec<_> = layers.iter().filter(|layer| layer.media_type == LAYER_TYPE).collect();
        let [layer] = wasm[..] else {
            let found: Vec<&str> = layers.iter().map(|layer| layer.media_type.as_str()).collect();
            let found = excerpt(&found.join(", "), 200);
            return Err(Cause::Layout(format!("it needs one layer of type {LAYER_TYPE}, but has [{found}]")));
        };
        match (Digest::parse(&layer.digest), u64::try_from(layer.size)) {
            (Some(digest), Ok(size)) => Ok(Self { digest, size }),
            _ => Err(Cause::Layout("its layer needs a SHA-256 digest and a size".into())),
        }
    }
}
