//! The cases in `testdata/host-rules.json`, which the scheduler's Go tests run too.
#![cfg(test)]

use berth_cluster::{Cluster, Object, Typed};
use berth_core::{Action, Concerns, Declarations, Event, Index, Lookup, NodeKeys, ResourceType};
use berth_model::Volume;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn part(pointer: &str) -> Value {
    let all: Value = serde_json::from_str(include_str!("../../../testdata/host-rules.json")).unwrap();
    all.pointer(pointer).unwrap().clone()
}

fn cases(pointer: &str) -> Vec<Value> {
    decode(&part(pointer))
}

fn decode<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

#[test]
fn concerns_include_only_the_pods_that_they_describe() {
    for case in cases("/concerns") {
        let concerns = case["concerns"].as_object().map(|given| Concerns {
            claims: decode(&given["claims"]),
            annotation_prefixes: decode(&given["annotation_prefixes"]),
        });
        assert_eq!(
            Declarations { pods: concerns, ..Default::default() }.concern(&decode(&case["pod"])),
            case["included"],
            "{case}"
        );
    }
}

#[test]
fn an_update_covers_each_kind_of_update() {
    let action = |event: &Value| event["action"].as_str().and_then(Action::from_name).unwrap();
    for case in cases("/events") {
        let (registered, event) = (&case["registered"], &case["event"]);
        let registered = Event { resource: decode(&registered["resource"]), actions: vec![action(registered)] };
        assert_eq!(
            Declarations { events: vec![registered], ..Default::default() }
                .registers(event["resource"].as_str().unwrap(), action(event)),
            case["covered"],
            "{case}"
        );
    }
}

#[test]
fn nodes_are_alike_if_what_the_guest_reads_of_them_is() {
    for case in cases("/nodes") {
        let Value::Object(keys) = &case["keys"] else { panic!("{case}") };
        let keys = NodeKeys {
            name: decode(&keys["name"]),
            labels: decode(&keys["labels"]),
            annotations: decode(&keys["annotations"]),
        };
        let [first, second] = [0, 1].map(|side| decode(&json!({"metadata": case["pair"][side]})));
        assert_eq!(keys.values(&first).eq(keys.values(&second)), case["alike"], "{case}");
    }
}

#[test]
fn an_index_key_is_the_text_at_a_path_or_empty() {
    for case in cases("/index/keys") {
        let mut cluster = Cluster::new(&[ResourceType {
            name: "persistentvolumes".into(),
            version: "v1".into(),
            kind: "PersistentVolume".into(),
            namespaced: false,
            fields: None,
            indexes: vec![Index { name: "index".into(), fields: vec![decode(&case["path"])] }],
        }]);
        cluster.insert(Object::parse(Volume::KIND, part("/index/volume").to_string()).unwrap());
        assert_eq!(cluster.find("persistentvolumes", "index", &[decode(&case["key"])]).unwrap().len(), 1, "{case}");
    }
}
