//! Guests that misbehave on purpose, for tests.

mod patched;
mod small;

use anyhow::{Result, bail};

const HOOK_PREFIX: &str = "berth:scheduler/hooks@0.2.0#";

/// Every name that [`guest`] knows.
pub fn names() -> Vec<String> {
    let faulty = small::FAULTS.iter().flat_map(|fault| small::HOOKS.map(|hook| format!("{fault}-in-{}", hook.name)));
    let small = ["slow-in-filter", "idle", "large", "old-version", "other-version"];
    let patched = ["no-annotation-event", "short-batches", "flaky"];
    faulty.chain(small.into_iter().chain(patched).map(String::from)).collect()
}

/// Builds a component:
///
/// - `idle` skips every pod and declares nothing.
/// - `old-version` and `other-version` are `idle`, built for an earlier and a later version of the interface.
/// - `large` starts with 8 MiB of memory, and traps in the second pre-filter of an instance.
/// - `<fault>-in-<hook>` fails in one hook, unless the pod or the node's name is empty. The faults are
///   `trap`, `spin`, `hog` and `nonsense`. One that fails in a hint rejects every node, so that pods park.
/// - `slow-in-filter` accepts every node, after some tens of milliseconds for each.
/// - `no-annotation-event` is the real guest, deaf to changes of node annotations.
/// - `short-batches` is the real guest, with no answer for the last node of a batch.
/// - `flaky` is the real guest, trapping on every 100th call of an instance.
pub fn guest(name: &str) -> Result<Vec<u8>> {
    match (name, name.split_once("-in-")) {
        ("idle", _) => small::idle(small::VERSION),
        ("large", _) => small::large(),
        ("old-version", _) => small::idle("0.1.0"),
        ("other-version", _) => small::idle("9.0.0"),
        ("no-annotation-event", _) => patched::without_annotation_event(),
        ("short-batches", _) => patched::with_short_batches(),
        ("flaky", _) => patched::flaky(),
        (_, Some((fault, hook))) => small::faulty(fault, hook),
        _ => bail!("there is no test guest {name}"),
    }
}
