//! The manual against the command: the README's examples, the reference, and the links.

use std::fs;
use std::path::{Path, PathBuf};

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
    for verb in ["", "explain", "simulate", "controller", "push", "pull", "inspect", "completions"] {
        let help = run(&mut berth(verb.split_whitespace().chain(["-h"]))).exits(0).stdout;
        reference += &format!("\n## {}\n\n```text\n{help}```\n", format!("berth {verb}").trim_end());
    }
    let page = in_repository("docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&page, &reference).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == reference, "run this test with UPDATE_DOCS=1");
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
