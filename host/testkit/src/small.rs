//! Guests written in WAT, straight against the canonical ABI.

use anyhow::{Context, Result, bail};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::HOOK_PREFIX;

pub const FAULTS: [&str; 4] = ["trap", "spin", "hog", "nonsense"];

pub struct Hook {
    pub name: &'static str,
    /// How many `i32`s its arguments flatten to.
    pub parameters: usize,
    /// When a faulty one fails. Tests call it the other way to see that the next call works.
    fails_if: &'static str,
}

pub const HOOKS: [Hook; 7] = [
    Hook { name: "configure", parameters: 2, fails_if: "(i32.const 1)" },
    Hook { name: "pre-filter", parameters: 2, fails_if: "(local.get 1)" },
    Hook { name: "filter", parameters: 8, fails_if: "(local.get 3)" },
    Hook { name: "score", parameters: 8, fails_if: "(local.get 3)" },
    // Its arguments lie in memory. It works only for the action `delete`.
    Hook { name: "node-hint", parameters: 1, fails_if: "(i32.ne (i32.load8_u offset=8 (local.get 0)) (i32.const 2))" },
    Hook { name: "object-hint", parameters: 11, fails_if: "(local.get 3)" },
    Hook { name: "explain", parameters: 2, fails_if: "(local.get 1)" },
];

/// Reads as success, skip, none, zero or an empty list, as a value or as an address.
const NOTHING: u32 = 0;
/// As a value it is no score or hint, and at this address is a tag that no variant has.
const NONSENSE: u32 = 200;
const PROCEED: u32 = 256;
const REJECT: u32 = 384;
const EVENTS: u32 = 512;

const COUNT_DOWN: &str = "
  (global.set $count (i32.const 100_000_000))
  (loop (global.set $count (i32.sub (global.get $count) (i32.const 1))) (br_if 0 (global.get $count)))
";

const MODULE: &str = r#"
  (memory (export "memory") 32)
  (global $free (mut i32) (i32.const 1024))
  (global $count (mut i32) (i32.const 0))
  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
    (global.get $free)
    (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get 3)) (i32.const 7)) (i32.const -8))))
  (data (i32.const 200) "\ff")
  ;; ok(proceed), reading the node's name, and both filtering and scoring
  (data (i32.const 260) "\02\00\00\00\01")
  (data (i32.const 284) "\01\01")
  ;; some(reason)
  (data (i32.const 384) "\01\00\00\00\90\01\00\00\24\00\00\00\00\00\00\00node(s) were refused by a test guest")
  ;; nodes: add, update, delete; pods: update
  (data (i32.const 512) "\08\02\00\00\02\00\00\00")
  (data (i32.const 520) "\30\02\00\00\05\00\00\00\40\02\00\00\03\00\00\00\35\02\00\00\04\00\00\00\41\02\00\00\01\00\00\00")
  (data (i32.const 560) "nodespods")
  (data (i32.const 576) "\00\01\02")
"#;

pub fn idle(version: &str) -> Result<Vec<u8>> {
    component(version, |_| format!("(i32.const {NOTHING})"))
}

pub fn faulty(fault: &str, failing: &str) -> Result<Vec<u8>> {
    let hook = HOOKS.iter().find(|hook| hook.name == failing).with_context(|| format!("there is no hook {failing}"))?;
    let failure = match fault {
        "trap" => "unreachable".to_owned(),
        "spin" => "(loop (br 0))".to_owned(),
        "slow" => COUNT_DOWN.to_owned(),
        "hog" => "(loop (drop (memory.grow (i32.const 64))) (br 0))".to_owned(),
        "nonsense" => format!("(return (i32.const {NONSENSE}))"),
        _ => bail!("there is no fault {fault}"),
    };
    let parks = failing.ends_with("-hint");
    component("0.1.0", |name| {
        let answer = match name {
            "pre-filter" => PROCEED,
            "filter" if parks => REJECT,
            "events" if parks => EVENTS,
            _ => NOTHING,
        };
        let check = if name == failing { format!("(if {} (then {failure}))", hook.fails_if) } else { String::new() };
        format!("{check} (i32.const {answer})")
    })
}

fn component(version: &str, body: impl Fn(&str) -> String) -> Result<Vec<u8>> {
    let signatures =
        HOOKS.iter().map(|hook| (hook.name, hook.parameters)).chain([("resources", 0), ("events", 0), ("pods", 0)]);
    let functions = signatures.map(|(name, parameters)| {
        let (parameters, body) = ("i32 ".repeat(parameters), body(name));
        format!(
            r#"(func (export "{HOOK_PREFIX}{name}") (param {parameters}) (result i32)
                 (global.set $free (i32.const 1024)) {body})"#
        )
    });
    let versioned = |text: &str| text.replace("@0.1.0", &format!("@{version}"));
    let mut module = wat::parse_str(versioned(&format!("(module {MODULE} {})", functions.collect::<String>())))?;

    let mut wit = wit_parser::Resolve::default();
    let package = wit.push_str("scheduler.wit", &versioned(include_str!("../../../wit/scheduler.wit")))?;
    let world = wit.select_world(&[package], None)?;
    wit_component::embed_component_metadata(&mut module, &wit, world, StringEncoding::UTF8)?;
    ComponentEncoder::default().module(&module)?.validate(true).encode()
}
