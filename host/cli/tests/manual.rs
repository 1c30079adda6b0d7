//! The manual against the command: the README's examples, the reference, the driver table and the links.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{berth, run};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([in_repository("README.md")]).collect()
}

/// A `console` block is commands after `$ `, each followed by what it prints. `...` ends that early.
#[test]
fn the_readmes_commands_print_what_it_shows() {
    let readme = fs::read_to_string(in_repository("README.md")).unwrap();
    let blocks = readme.split("```console").skip(1).filter_map(|rest| rest.split("```").next());
    let examples: Vec<_> = blocks.flat_map(|block| block.split("\n$ berth ").skip(1)).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        let (arguments, shown) = example.split_once('\n').unwrap_or((example, "..."));
        let printed = run(&mut berth(arguments.split_whitespace())).exits(0).stdout;
        match shown.trim_end().strip_suffix("...") {
            Some(start) => assert!(printed.starts_with(start), "berth {arguments}:\n{printed}"),
            None => assert_eq!(printed.trim_end(), shown.trim_end(), "berth {arguments}"),
        }
    }
}

#[test]
fn the_command_reference_is_current() {
    let mut reference = String::from("# Commands\n\nThis is what `--help` prints.\n");
    for verb in ["", "explain", "audit", "simulate", "controller", "ungate", "push", "pull", "inspect", "completions"] {
        let help = run(&mut berth(verb.split_whitespace().chain(["-h"]))).exits(0).stdout;
        reference += &format!("\n## {}\n\n```text\n{help}```\n", format!("berth {verb}").trim_end());
    }
    assert_current("docs/commands.md", &reference);
}

#[test]
fn the_driver_table_is_current() {
    let rows: Vec<Value> = serde_saphyr::from_str(include_str!("../../../plugin/src/drivers.yaml")).unwrap();
    let header = "| Driver | Clone | Restore | Note |\n|---|---|---|---|\n";
    let page = fs::read_to_string(in_repository("docs/placement.md")).unwrap();
    let (before, rest) = page.split_once(header).unwrap();
    let (table, after) = (rows.iter().map(driver_row).collect::<String>(), rest.split_once("\n\n").unwrap().1);
    assert_current("docs/placement.md", &format!("{before}{header}{table}\n{after}"));
}

fn driver_row(row: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let list = |value: &Value| match value {
        Value::Object(_) => vec![value.clone()],
        _ => value.as_array().cloned().unwrap_or_default(),
    };
    let mode = |usual: &str, exceptions: &str, exceptional: &str| {
        let parameter = |rule: &Value| format!("`{}: {}`", text(&rule["parameter"]), text(&rule["value"]));
        let parameters: Vec<_> = list(&row[exceptions]).iter().map(parameter).collect();
        let unless = if parameters.is_empty() {
            String::new()
        } else {
            format!("; {exceptional} with {}", parameters.join(" or "))
        };
        text(&row[usual]) + &unless
    };
    let driver = row["name"]
        .as_str()
        .map_or(format!("any with the key `{}`", text(&row["topologyKey"])), |name| format!("`{name}`"));
    let mut notes: Vec<_> = list(&row["traits"]).iter().map(text).collect();
    notes.extend(row["within"].as_str().map(|key| format!("the same `{key}` is required")));
    notes.extend(row["note"].as_str().map(Into::into));
    let (clone, restore) =
        (mode("clone", "clonePreferredIf", "preferred"), mode("restore", "restoreRequiredIf", "required"));
    format!("| {driver} | {clone} | {restore} | {} |\n", notes.join("; "))
}

fn assert_current(page: &str, text: &str) {
    let page = in_repository(page);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&page, text).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == text, "run this test with UPDATE_DOCS=1");
}

#[test]
fn every_link_leads_to_a_file() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish"] {
        run(&mut berth(["completions", shell])).exits(0).says("explain").says("plugin-config");
    }
}
