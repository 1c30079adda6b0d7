//! Guests written in WAT, straight against the canonical ABI.

use anyhow::{Context, Result, bail};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::HOOK_PREFIX;

pub const VERSION: &str = "0.2.0";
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
    Hook { name: "pre-filter", parameters: 3, fails_if: "(local.get 1)" },
    Hook { name: "filter", parameters: 10, fails_if: "(local.get 7)" },
    Hook { name: "score", parameters: 10, fails_if: "(local.get 7)" },
    // Its arguments lie in memory. It works only for the action `delete`.
    Hook { name: "node-hint", parameters: 1, fails_if: "(i32.ne (i32.load8_u offset=8 (local.get 0)) (i32.const 2))" },
    Hook { name: "object-hint", parameters: 11, fails_if: "(local.get 3)" },
    Hook { name: "locate", parameters: 7, fails_if: "(local.get 2)" },
];

/// Reads as success, skip, none, zero or an empty list, as a value or as an address.
const NOTHING: u32 = 0;
/// As a value it is no score or hint, and at this address is a tag that no variant has.
const NONSENSE: u32 = 200;
const PROCEED: u32 = 256;
const WITH_EVENTS: u32 = 768;

const COUNT_DOWN: &str = "
  (global.set $count (i64.mul (i64.const 100_000_000) (i64.extend_i32_u (local.get 9))))
  (loop (global.set $count (i64.sub (global.get $count) (i64.const 1))) (br_if 0 (i64.ne (global.get $count) (i64.const 0))))
";

const MODULE: &str = r#"
  (memory (export "memory") 32)
  (global $free (mut i32) (i32.const 2048))
  (global $count (mut i64) (i64.const 0))
  ;; Writes `rejections` at 640, in which each node has this number. Its second half is a list of scores too.
  (func $answers (param $number i32) (param $nodes i32) (result i32)
    (memory.fill (i32.const 0x1f0000) (local.get $number) (local.get $nodes))
    (i32.store (i32.const 640) (i32.const 384))
    (i32.store (i32.const 644) (local.get $number))
    (i32.store (i32.const 648) (i32.const 0x1f0000))
    (i32.store (i32.const 652) (local.get $nodes))
    (i32.const 640))
  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
    (global.get $free)
    (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get 3)) (i32.const 7)) (i32.const -8))))
  (data (i32.const 200) "\ff")
  ;; ok(proceed), reading the node's name, and both filtering and scoring
  (data (i32.const 260) "\02\00\00\00\01")
  (data (i32.const 284) "\01\01")
  ;; one finding, which requires the nodes that the filter accepts by their name
  (data (i32.const 316) "\20\03\00\00\01")
  (data (i32.const 816) "\01\00\00\00\03\00\00\00\00\00\00\00\00\00\00\00\01")
  ;; a reason
  (data (i32.const 384) "\88\01\00\00\24\00\00\00node(s) were refused by a test guest")
  ;; nodes: add, update, delete; pods: update
  (data (i32.const 780) "\08\02\00\00\02\00\00\00")
  (data (i32.const 520) "\30\02\00\00\05\00\00\00\40\02\00\00\03\00\00\00\35\02\00\00\04\00\00\00\41\02\00\00\01\00\00\00")
  (data (i32.const 560) "nodespods")
  (data (i32.const 576) "\00\01\02")
"#;

pub fn idle(version: &str) -> Result<Vec<u8>> {
    component(version, MODULE, |_| format!("(i32.const {NOTHING})"))
}

pub fn large() -> Result<Vec<u8>> {
    let once = "(if (i64.ne (global.get $count) (i64.const 0)) (then unreachable)) (global.set $count (i64.const 1))";
    let body = |name: &str| format!("{} (i32.const {NOTHING})", if name == "pre-filter" { once } else { "" });
    component(VERSION, &MODULE.replace(r#""memory") 32"#, r#""memory") 128"#), body)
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
    component(VERSION, MODULE, |name| {
        let answer = match name {
            "pre-filter" => format!("(i32.const {PROCEED})"),
            "filter" => format!("(call $answers (i32.const {}) (local.get 9))", u8::from(parks)),
            "score" => "(i32.add (call $answers (i32.const 0) (local.get 9)) (i32.const 8))".into(),
            "configure" if parks => format!("(i32.const {WITH_EVENTS})"),
            _ => format!("(i32.const {NOTHING})"),
        };
        let check = if name == failing { format!("(if {} (then {failure}))", hook.fails_if) } else { String::new() };
        format!("{check} {answer}")
    })
}

fn component(version: &str, module: &str, body: impl Fn(&str) -> String) -> Result<Vec<u8>> {
    let functions = HOOKS.iter().map(|&Hook { name, parameters, .. }| {
        let (parameters, body) = ("i32 ".repeat(parameters), body(name));
        format!(
            r#"(func (export "{HOOK_PREFIX}{name}") (param {parameters}) (result i32)
                 (global.set $free (i32.const 2048)) {body})"#
        )
    });
    let versioned = |text: &str| text.replace(&format!("@{VERSION}"), &format!("@{version}"));
    let mut module = wat::parse_str(versioned(&format!("(module {module} {})", functions.collect::<String>())))?;

    let mut wit = wit_parser::Resolve::default();
    let package = wit.push_str("scheduler.wit", &versioned(include_str!("../../../wit/scheduler.wit")))?;
    let world = wit.select_world(&[package], None)?;
    wit_component::embed_component_metadata(&mut module, &wit, world, StringEncoding::UTF8)?;
    ComponentEncoder::default().module(&module)?.validate(true).encode()
}
