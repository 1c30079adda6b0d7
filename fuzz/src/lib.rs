//! What must hold of each parser, whatever its input.
#![expect(clippy::panic, clippy::unwrap_used, reason = "a panic is how a fuzzer learns of a fault")]

use std::collections::BTreeMap;
use std::path::Path;

use berth_cluster::Cluster;
use berth_model::annotations::{NODE_ANNOTATION_AFFINITY, NODE_ANNOTATION_SELECTOR};
use berth_model::{Quantity, is_unprintable};
use berth_rules::NodeAnnotations;
use berth_sdk::testing::FakeCluster;
use berth_simulate::Scenario;
use serde_json::json;

pub fn check(parser: &str, text: &str) {
    match parser {
        "selector" => annotation(NODE_ANNOTATION_SELECTOR, text),
        "affinity" => annotation(NODE_ANNOTATION_AFFINITY, text),
        "quantity" => quantity(text),
        "manifest" => manifest(text),
        "scenario" => scenario(text),
        _ => panic!("there is no parser {parser:?}"),
    }
}

/// It is refused by name in plain text, or gives limits that survive the trip through the host and judge a node.
fn annotation(key: &str, text: &str) {
    // Each word may be a key that the text asks about.
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"./-_".contains(letter));
    let annotations: BTreeMap<_, _> = words.map(|word| (word, text)).collect();
    let node = json!({"kind": "Node", "metadata": {"name": "n1", "annotations": annotations}});
    let cluster = FakeCluster::<NodeAnnotations>::new("").unwrap().with(node);
    if let Some(reason) = cluster.schedule(&json!({"metadata": {"annotations": {key: text}}})).unwrap().hold {
        assert!(reason.contains(key) && reason.len() < 4096 && !reason.contains(is_unprintable), "{reason:?}");
    }
}

fn quantity(text: &str) {
    if let Ok(amount) = text.parse::<Quantity>() {
        assert_eq!(amount.to_string().parse(), Ok(amount));
        assert_eq!(amount.units().signum(), amount.millis().signum());
    }
}

/// It is loaded or refused, and all that is said of it is safe to print.
fn manifest(text: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let loaded = berth_manifest::load(&[file.path().into()], &mut Cluster::new(&[]), &Default::default());
    for message in loaded.map_or_else(|error| vec![error.to_string()], |loaded| loaded.warnings) {
        assert!(!message.contains(is_unprintable), "{message:?}");
    }
}

fn scenario(text: &str) {
    if let Err(error) = Scenario::parse(Path::new("fuzz.yaml"), text) {
        assert!(error.to_string().contains("fuzz.yaml"), "{error}");
    }
}
