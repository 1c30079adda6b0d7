//! Fetches and loads a guest.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use berth_builtin::EMBEDDED;
use berth_core::{Guest, default_cache_dir};
use berth_runtime::{LoadError, Options, WasmGuest};
use serde::Deserialize;
use serde_json::json;

use crate::abi::{Answer, Bytes, Failure, free, guarded, shown, text};

/// What a guest's handle points to.
pub(crate) type Loaded = Arc<WasmGuest>;

/// Empty strings stand for the defaults.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    url: String,
    sha256: String,
    plain_http: bool,
    ca_file: String,
    cache_dir: String,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_fetch(source: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let source = unsafe { source.get() };
    guarded(|| {
        let source: Source = serde_json::from_slice(source).map_err(Failure::refused)?;
        if source.url.is_empty() {
            return Ok(Answer::data(EMBEDDED));
        }
        let options = berth_distribution::Options {
            cache_dir: path(&source.cache_dir).or_else(default_cache_dir),
            plain_http: source.plain_http,
            ca_file: path(&source.ca_file),
            sha256: Some(source.sha256),
            ..Default::default()
        };
        berth_distribution::fetch(&source.url, &options).map(Answer::data).map_err(|error| with_causes(&error))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_redact(url: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let url = unsafe { url.get() };
    guarded(|| Ok(Answer::data(shown(&berth_distribution::redact(&text(url))))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_load(component: Bytes, config: Bytes, cache_dir: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let (component, config, cache_dir) = unsafe { (component.get(), config.get(), cache_dir.get()) };
    guarded(|| {
        let cache_dir = path(&text(cache_dir)).or_else(default_cache_dir);
        let options = Options { config: text(config).into_owned(), cache_dir, ..Options::default() };
        let loaded = WasmGuest::load(component, options);
        return_free_memory();
        let guest = loaded.map_err(|error| match error {
            LoadError::Call(error) => error.into(),
            error => Failure::refused(error),
        })?;
        let events = guest.declarations().events.iter().flat_map(|event| {
            event.actions.iter().map(|action| json!({"resource": event.resource, "action": action.name()}))
        });
        let declarations = json!({
            "resources": &guest.declarations().resources,
            "events": events.collect::<Vec<_>>(),
            "concerns": guest.declarations().pods,
        });
        Ok(Answer::data(declarations.to_string()).with_handle::<Loaded>(Arc::new(guest)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn berth_guest_free(guest: Option<Box<Loaded>>) {
    free(guest);
}

/// The compiler uses some 40 MB for a moment, which glibc would keep for good.
fn return_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

fn path(text: &str) -> Option<PathBuf> {
    (!text.is_empty()).then(|| text.into())
}

fn with_causes(error: &dyn Error) -> Failure {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    Failure::refused(message)
}
