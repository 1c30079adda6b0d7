//! The manual against the command: the README's examples, the driver table and the links.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{berth, run};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(in_repository)).collect()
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
fn the_driver_table_is_current() {
    let rows: Vec<Value> = serde_saphyr::from_str(include_str!("../../../rules/src/drivers.yaml")).unwrap();
    let header = "| Driver | Clone | Restore | Same as the source | Note |\n|---|---|---|---|---|\n";
    let page = fs::read_to_string(in_repository("docs/placement.md")).unwrap();
    let (before, rest) = page.split_once(header).unwrap();
    let (table, after) = (rows.iter().map(driver_row).collect::<String>(), rest.split_once("\n\n").unwrap().1);
    assert_current("docs/placement.md", &format!("{before}{header}{table}\n{after}"));
}

fn driver_row(row: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mode = |copy: &str| {
        let exception = &row[format!("{copy}Exception")];
        let classes = [("class", "class"), ("snapshotClass", "snapshot class")].into_iter();
        let unless = classes.filter_map(|(field, class)| {
            let parameters =
                exception[field].as_object()?.iter().map(|(name, value)| format!("`{name}: {}`", text(value)));
            Some(format!(
                "; {} if the {class} has {}",
                text(&exception["mode"]),
                Vec::from_iter(parameters).join(" or ")
            ))
        });
        text(&row[copy]) + &String::from_iter(unless)
    };
    let driver = row["name"]
        .as_str()
        .map_or(format!("any with the key `{}`", text(&row["topologyKey"])), |name| format!("`{name}`"));
    let mut notes: Vec<_> = list(&row["traits"]).iter().map(text).collect();
    notes.extend(row["within"].as_str().map(|key| format!("the same `{key}` is required")));
    notes.extend(row["note"].as_str().map(Into::into));
    let (clone, restore) = (mode("clone"), mode("restore"));
    let same = row["sameAsSource"]["parameter"].as_str().map(|name| format!("`{name}`")).unwrap_or_default();
    format!("| {driver} | {clone} | {restore} | {same} | {} |\n", notes.join("; "))
}

fn assert_current(page: &str, text: &str) {
    let page = in_repository(page);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&page, text).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == text, "run this test with UPDATE_DOCS=1");
}

#[test]
fn the_table_of_versions_has_each_release_that_a_scheduler_is_built_on() {
    let page = fs::read_to_string(in_repository("docs/install.md")).unwrap();
    let later = fs::read_dir(in_repository("scheduler/kubernetes")).unwrap().map(|entry| entry.unwrap().path());
    let modules = later.filter(|path| path.extension().unwrap() == "mod");
    for module in modules.chain([in_repository("scheduler/go.mod")]) {
        let text = fs::read_to_string(module).unwrap();
        let release = text.lines().find_map(|line| line.strip_prefix("\tk8s.io/kubernetes ")).unwrap();
        assert!(page.contains(&format!("| {release} |")), "{release}");
    }
}

/// As GitHub makes it of a heading.
fn anchor(heading: &str) -> String {
    let kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    heading.trim_start_matches(['#', ' ']).to_lowercase().chars().filter(kept).collect::<String>().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let is_there =
                if heading.is_empty() { file.exists() } else { fs::read_to_string(file).is_ok_and(has_heading) };
            assert!(is_there, "{} links to {target}", page.display());
        }
    }
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish"] {
        run(&mut berth(["completions", shell])).exits(0).says("explain").says("plugin-config");
    }
}
