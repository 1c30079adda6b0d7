//! What is refused on loading, and the cache of compiled code.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use berth_core::{Detail, Guest};
use berth_runtime::{Options, WasmGuest};
use berth_testkit::guest;

#[test]
fn what_is_no_guest_of_this_version_is_refused_clearly() {
    let idle = guest("idle").unwrap();
    for (bytes, cause) in [
        (&b""[..], "not a WebAssembly file"),
        (b"apiVersion: v1", "not a WebAssembly file"),
        (b"\0asm\x01\0\0\0", "does not export berth:scheduler/hooks@0.2.0"),
        (b"\0asm\x01\0\0\0\x01", "cannot make a component of this core module"),
        (b"\0asm\x0d\0\x01\0", "does not export berth:scheduler/hooks@0.2.0"),
        (&idle[..idle.len() / 2], "not a valid WebAssembly component"),
        (
            &guest("other-version").unwrap(),
            "built for version 9.0.0 of berth:scheduler, but this host runs version 0.2.0",
        ),
        (
            &guest("old-version").unwrap(),
            "built for version 0.1.0 of berth:scheduler, but this host runs version 0.2.0",
        ),
        (&guest("old-version").unwrap(), "ebuild"),
    ] {
        let error = WasmGuest::load(bytes, Options::default()).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_guest_that_starts_large_keeps_its_instance() {
    let guest = WasmGuest::load(&guest("large").unwrap(), Options::default()).unwrap();
    let call = || guest.pre_filter(b"{}", Detail::Findings, std::sync::Arc::new(crate::faults::Empty)).is_ok();
    // It traps in an instance's second call, and only then gets another.
    assert_eq!([call(), call(), call()], [true, false, true]);
}

/// Loads a guest, and returns the cache's entries.
fn load_cached(name: &str, cache: &Path) -> Vec<PathBuf> {
    let guest = WasmGuest::load(&guest(name).unwrap(), Options { cache_dir: Some(cache.into()), ..Options::default() });
    assert_eq!(guest.unwrap().declarations().events.is_empty(), name == "idle", "another guest's code ran");
    fs::read_dir(cache.join("compiled")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

#[test]
fn compiled_code_is_stored_privately_and_reused() {
    let cache = tempfile::tempdir().unwrap();
    let entries = load_cached("idle", cache.path());
    let [entry] = &entries[..] else { panic!("{entries:?}") };
    for path in [entry, entry.parent().unwrap()] {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0);
    }
    let first = inode(entry);
    assert_eq!((load_cached("idle", cache.path()), inode(entry)), (entries.clone(), first));
}

#[test]
fn an_entry_that_cannot_be_trusted_is_replaced() {
    let other = tempfile::tempdir().unwrap();
    let another_guests = fs::read(&load_cached("trap-in-node-hint", other.path())[0]).unwrap();
    let cache = tempfile::tempdir().unwrap();
    let entry = load_cached("idle", cache.path()).remove(0);
    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;

    for (bytes, mode) in
        [(&flipped[..], 0o600), (&good[..100], 0o600), (&[], 0o600), (&another_guests, 0o600), (&good, 0o666)]
    {
        fs::write(&entry, bytes).unwrap();
        fs::set_permissions(&entry, fs::Permissions::from_mode(mode)).unwrap();
        let before = inode(&entry);
        load_cached("idle", cache.path());
        assert_ne!(inode(&entry), before);
    }
}

#[test]
fn a_folder_that_others_can_write_to_or_that_cannot_be_made_is_not_used() {
    let cache = tempfile::tempdir().unwrap();
    let shared = cache.path().join("compiled");
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(load_cached("idle", cache.path()).is_empty());

    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(load_cached("idle", file.path()).is_empty());
}
