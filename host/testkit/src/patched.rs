//! The real guest, with some of its exports wrapped.

use anyhow::{Context, Result};

use crate::HOOK_PREFIX;
use crate::small::HOOKS;

pub fn without_annotation_event() -> Result<Vec<u8>> {
    let mut plugin = Text::of_plugin()?;
    // The first event is the nodes', and its last action is update-annotation. That becomes add.
    plugin.wrap(HOOK_PREFIX, "events", 0, |call| {
        format!(
            "(local $answer i32) (local $nodes i32)
             (local.set $nodes (i32.load (local.tee $answer {call})))
             (i32.store8
               (i32.add (i32.load offset=8 (local.get $nodes))
                        (i32.sub (i32.load offset=12 (local.get $nodes)) (i32.const 1)))
               (i32.const 0))
             (local.get $answer)"
        )
    })?;
    Ok(wat::parse_str(plugin.0)?)
}

pub fn without_limits() -> Result<Vec<u8>> {
    let text = Text::of_plugin()?.0.replace("berth:gate/limits", "berth:gate/unused");
    Ok(wat::parse_str(text.replace("berth:bulk/batches", "berth:bulk/unused"))?)
}

pub fn with_short_batches() -> Result<Vec<u8>> {
    let mut plugin = Text::of_plugin()?;
    for (hook, length_at) in [("filter", 12), ("score", 4)] {
        plugin.wrap("berth:bulk/batches@0.1.0#", hook, 10, |call| {
            format!(
                "(local $answer i32)
                 (i32.store offset={length_at} (local.tee $answer {call})
                   (i32.sub (i32.load offset={length_at} (local.get $answer)) (i32.const 1)))
                 (local.get $answer)"
            )
        })?;
    }
    Ok(wat::parse_str(plugin.0)?)
}

pub fn spinning_in_split() -> Result<Vec<u8>> {
    let mut plugin = Text::of_plugin()?;
    plugin.wrap("berth:bulk/groups@0.1.0#", "split", 6, |call| format!("(loop (br 0)) {call}"))?;
    Ok(wat::parse_str(plugin.0)?)
}

pub fn flaky() -> Result<Vec<u8>> {
    let mut plugin = Text::of_plugin()?;
    plugin.append("(global $calls (mut i32) (i32.const 0))")?;
    for hook in HOOKS.iter().filter(|hook| hook.name != "configure") {
        plugin.wrap(HOOK_PREFIX, hook.name, hook.parameters, |call| {
            format!(
                "(global.set $calls (i32.add (global.get $calls) (i32.const 1)))
                 (if (i32.eq (global.get $calls) (i32.const 100)) (then unreachable))
                 {call}"
            )
        })?;
    }
    Ok(wat::parse_str(plugin.0)?)
}

/// A component as WAT.
struct Text(String);

impl Text {
    fn of_plugin() -> Result<Self> {
        wasmprinter::print_bytes(berth_runtime::EMBEDDED).map(Self)
    }

    /// Exports a new function in a hook's place. `body` gets the call of the old one.
    fn wrap(&mut self, prefix: &str, hook: &str, parameters: usize, body: impl FnOnce(&str) -> String) -> Result<()> {
        let export = format!("(export \"{prefix}{hook}\" (func ");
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
