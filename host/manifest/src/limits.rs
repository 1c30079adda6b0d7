//! How much input is too much. docs/input.md states each of these.

const MIB: usize = 1 << 20;

/// All files and pipes together.
pub(crate) const INPUT_BYTES: u64 = 16 << 30;
/// Documents and list items of any kind, empty ones included.
pub(crate) const OBJECTS: usize = 3_000_000;
/// One object, both as written and with its aliases expanded. The API server takes 3 MiB.
pub(crate) const OBJECT_BYTES: usize = 32 * MIB;
/// Keys and values in one object.
pub(crate) const OBJECT_VALUES: usize = 1_000_000;
/// Below the 128 levels that `serde_json` follows, so that whatever is loaded can be read again.
pub(crate) const DEPTH: usize = 100;
/// A name or a namespace. The API server takes no longer one, and generated names repeat it.
pub(crate) const NAME_BYTES: usize = 253;
/// Pods made from one workload.
pub(crate) const REPLICAS: i64 = 500;
/// The pods and claims that are made from templates, together.
pub(crate) const GENERATED_BYTES: usize = 256 * MIB;

/// How much a file's anchors and aliases may copy, given how much it has spelled out so far.
pub(crate) fn alias_bytes(written: u64) -> u64 {
    written.saturating_mul(100).saturating_add(64 << 20).min(4 << 30)
}

pub(crate) fn object_too_large() -> String {
    format!("this object is larger than the limit of {} MiB", OBJECT_BYTES / MIB)
}

pub(crate) fn too_deep() -> String {
    format!("nested deeper than the limit of {DEPTH} levels")
}

pub(crate) fn input_too_large() -> String {
    format!("the input is larger than the limit of {} GiB", INPUT_BYTES >> 30)
}

/// For YAML files that are not manifests but may hold some: the limits of one object, and numbers as kubectl reads
/// them. Only `true` and `false` are booleans, so that `yes` stays text where no type says otherwise.
pub fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEPTH,
            max_nodes: OBJECT_VALUES,
            max_events: 2 * OBJECT_VALUES,
            max_total_scalar_bytes: OBJECT_BYTES,
            // One template used many times is normal. The cap on replayed events stops a bomb.
            enforce_alias_anchor_ratio: false,
        },
        legacy_octal_numbers: true,
        strict_booleans: true,
        with_snippet: false,
    }
}
