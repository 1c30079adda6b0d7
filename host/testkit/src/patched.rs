//! The real guest, with some of its exports wrapped.

use anyhow::{Context, Result};

use crate::HOOK_PREFIX;
use crate::small::HOOKS;

pub fn without_annotation_event() -> Result<Vec<u8>> {
    let mut guest = Text::of_guest()?;
    // The first event is the nodes', and its last action is update-annotation. That becomes add.
    guest.wrap("configure", 2, |call| {
        format!(
            "(local $answer i32) (local $nodes i32)
             (local.set $nodes (i32.load offset=12 (local.tee $answer {call})))
             (i32.store8
               (i32.add (i32.load offset=8 (local.get $nodes))
                        (i32.sub (i32.load offset=12 (local.get $nodes)) (i32.const 1)))
               (i32.const 0))
             (local.get $answer)"
        )
    })?;
    Ok(wat::parse_str(guest.0)?)
}

pub fn with_short_batches() -> Result<Vec<u8>> {
    let mut guest = Text::of_guest()?;
    for (hook, length_at) in [("filter", 12), ("score", 4)] {
        guest.wrap(hook, 10, |call| {
            format!(
                "(local $answer i32)
                 (i32.store offset={length_at} (local.tee $answer {call})
                   (i32.sub (i32.load offset={length_at} (local.get $answer)) (i32.const 1)))
                 (local.get $answer)"
            )
        })?;
    }
    Ok(wat::parse_str(guest.0)?)
}

pub fn flaky() -> Result<Vec<u8>> {
    let mut guest = Text::of_guest()?;
    guest.append("(global $calls (mut i32) (i32.const 0))")?;
    for hook in HOOKS.iter().filter(|hook| hook.name != "configure") {
        guest.wrap(hook.name, hook.parameters, |call| {
            format!(
                "(global.set $calls (i32.add (global.get $calls) (i32.const 1)))
                 (if (i32.eq (global.get $calls) (i32.const 100)) (then unreachable))
                 {call}"
            )
        })?;
    }
    Ok(wat::parse_str(guest.0)?)
}

/// A component as WAT.
struct Text(String);

impl Text {
    fn of_guest() -> Result<Self> {
        wasmprinter::print_bytes(berth_builtin::EMBEDDED).map(Self)
    }

    /// Exports a new function in a hook's place. `body` gets the call of the old one.
    fn wrap(&mut self, hook: &str, parameters: usize, body: impl FnOnce(&str) -> String) -> Result<()> {
        let export = format!("(export \"{HOOK_PREFIX}{hook}\" (func ");
        let start = self.0.find(&export).with_context(|| format!("the guest does not export {hook}"))? + export.len();
        let end = start + self.0[start..].find(')').context("the export does not end")?;
        let arguments: String = (0..parameters).map(|position| format!("(local.get {position})")).collect();
        let body = body(&format!("(call {} {arguments})", &self.0[start..end]));
        self.0.replace_range(start..end, &format!("$wrapped-{hook}"));
        self.append(&format!("(func $wrapped-{hook} (param {}) (result i32) {body})", "i32 ".repeat(parameters)))
    }

    /// The data comes after the functions and globals, so nothing put here shifts their numbers.
    fn append(&mut self, item: &str) -> Result<()> {
        let position = self.0.find("\n    (data ").context("the guest has no data")?;
        self.0.insert_str(position, item);
        Ok(())
    }
}
