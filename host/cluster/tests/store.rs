//! The store, and what a guest sees of it.
#![cfg(test)]

use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_core::{Index, Lookup, ResourceType};
use berth_model::{Node, Pod};
use serde_json::json;

const WIDGETS: &str = "widgets.example.com";

#[test]
fn a_resource_that_only_the_guest_knows_is_kept_and_indexed() {
    let indexes = vec![Index { name: "owner".into(), fields: vec![vec!["spec".into(), "owner".into()]] }];
    let declared = ResourceType {
        name: WIDGETS.into(),
        version: "v1".into(),
        kind: "Widget".into(),
        namespaced: false,
        fields: None,
        indexes,
    };
    let widget = |owner| {
        Object::parse(&Kind::from(&declared), json!({"metadata": {"name": "w"}, "spec": {"owner": owner}}).to_string())
    };
    let owned_by = |cluster: &Cluster, owner: &str| cluster.find(WIDGETS, "owner", &[owner.into()]).unwrap().len();
    let mut cluster = Cluster::new(std::slice::from_ref(&declared));
    assert!(cluster.kinds().iter().any(|kind| kind.describes("example.com/v2", "Widget")));

    cluster.insert(widget(json!("a")).unwrap());
    assert_eq!((owned_by(&cluster, "a"), owned_by(&cluster, "")), (1, 0));
    cluster.insert(widget(json!(7)).unwrap());
    assert_eq!((owned_by(&cluster, "a"), owned_by(&cluster, "")), (0, 1));
    cluster.remove(WIDGETS, "", "w").unwrap();
    assert_eq!((owned_by(&cluster, ""), Lookup::get(&cluster, WIDGETS, "", "w")), (0, Ok(None)));
}

#[test]
fn too_many_labelled_nodes_give_no_list() {
    let mut cluster = Cluster::new(&[]);
    for (name, zone) in [("n1", "a"), ("n2", "a"), ("n3", "b")] {
        let node = json!({"metadata": {"name": name, "labels": {"zone": zone}}});
        cluster.insert(Object::parse(Node::KIND, node.to_string()).unwrap());
    }
    assert_eq!(cluster.nodes_with_label("zone", "a", 2), Ok(Some(vec!["n1".into(), "n2".into()])));
    assert_eq!(cluster.nodes_with_label("zone", "a", 1), Ok(None));
}

#[test]
fn a_wrong_value_is_reported_with_its_field() {
    let pod =
        json!({"metadata": {"name": "a"}, "spec": {"containers": [{"resources": {"requests": {"cpu": "lots"}}}]}});
    let error = Object::parse(Pod::KIND, pod.to_string()).unwrap_err().to_string();
    assert!(error.starts_with("spec.containers[0].resources.requests.cpu: \"lots\" is not"), "{error}");
}

#[test]
fn nodes_are_found_by_label_through_every_change() {
    let node = |name, zone| {
        Object::parse(Node::KIND, json!({"metadata": {"name": name, "labels": {"zone": zone}}}).to_string()).unwrap()
    };
    let in_a = |cluster: &Cluster| cluster.labelled("zone", "a").join(" ");
    let mut cluster = Cluster::new(&[]);
    cluster.insert(node("n2", "a"));
    assert_eq!(in_a(&cluster), "n2");
    cluster.insert(node("n1", "a"));
    let earlier = cluster.clone();
    assert_eq!(in_a(&cluster), "n1 n2");
    cluster.insert(node("n2", "b"));
    assert_eq!((in_a(&cluster), in_a(&earlier)), ("n1".into(), "n1 n2".into()));
    cluster.remove("nodes", "", "n1");
    assert_eq!((in_a(&cluster), cluster.count_labelled("zone")), (String::new(), 1));
}
