//! The labels that stand for annotation rules.

use berth_gate::{LABELS, leftover_labels};
use berth_model::annotations::{NODE_ANNOTATION_SELECTOR, REJECTED_NODES, SOURCE_TOPOLOGY};
use berth_model::{Claim, GATE, Node, Pod};
use serde_json::{Value, json};

use crate::world::*;

fn with_rule(rule: &str) -> Value {
    json!({"metadata": {"annotations": {NODE_ANNOTATION_SELECTOR: rule}}, "spec": {"schedulingGates": [{"name": GATE}], "volumes": null}})
}

fn on(node: &str) -> Value {
    json!({"spec": {"nodeName": node}})
}

/// The nodes that the pod's affinity admits now, or "gated".
fn open_to(running: &Running, name: &str) -> String {
    let (cluster, pod) = (&running.world.cluster, running.world.cluster.get::<Pod>("default", name).unwrap());
    let nodes = cluster
        .all()
        .filter(|node| berth_scheduling::affinity_allows(pod, node))
        .map(|node: &Node| &*node.metadata.name);
    if pod.has_gate() { "gated".into() } else { Vec::from_iter(nodes).join(" ") }
}

fn labels(running: &Running) -> Vec<String> {
    let of_node = |Node { metadata, .. }: &Node| {
        Vec::from_iter(metadata.labels.iter().filter_map(|(key, value)| {
            Some(format!("{} {}={value}", metadata.name, key.strip_prefix("rule.berth.sched/")?))
        }))
    };
    running.world.cluster.all().flat_map(of_node).collect()
}

#[test]
fn a_rule_that_new_nodes_pass_labels_the_nodes_that_fail_it() {
    let mut running =
        Running::start(World::new().pod(with_rule("!draining")).set::<Node>("n1", annotated("draining", "")));
    assert_eq!((labels(&running), open_to(&running, "app")), (vec!["n1 0=fails".into()], "n2 n3 n4".into()));
    running.set::<Node>("n2", annotated("draining", "")).set::<Node>("n5", json!({}));
    running.set::<Node>("n1", json!({"metadata": {"annotations": null}}));
    assert_eq!(open_to(&running, "app"), "n1 n3 n4 n5");

    let writes = running.node_writes;
    running
        .set::<Node>("n2", annotated("draining", "still"))
        .set::<Node>("n3", annotated("other", ""))
        .set::<Pod>("twin", with_rule("!draining"));
    assert_eq!((running.node_writes, open_to(&running, "twin")), (writes, "n1 n3 n4 n5".into()));

    assert_eq!(labels(running.set::<Pod>("app", Value::Null)), ["n2 0=fails"]);
    assert!(labels(running.set::<Pod>("twin", json!({"status": {"phase": "Succeeded"}}))).is_empty());
}

#[test]
fn any_other_rule_labels_the_nodes_that_pass_and_waits_for_room() {
    let mut running =
        Running::start(World::new().pod(with_rule("tier=gold")).set::<Pod>("second", with_rule("tier=gold")));
    assert_eq!(open_to(running.run(600), "app"), "gated");
    running.set::<Node>("n1", annotated("tier", "gold"));
    assert_eq!([open_to(&running, "app"), open_to(running.run(600), "second")], ["n1", "gated"]);
    running.set::<Node>("n3", annotated("tier", "gold"));
    assert_eq!([open_to(&running, "app"), open_to(&running, "second")], ["n1 n3", "n1 n3"]);
}

#[test]
fn a_label_never_changes_against_a_pod_on_the_node_and_new_pods_get_another() {
    for (rule, before, after) in
        [("!draining", Value::Null, json!({"draining": ""})), ("tier", json!({"tier": ""}), json!({"tier": null}))]
    {
        let annotations = |value: &Value| json!({"metadata": {"annotations": value}});
        let world = ["n1", "n2", "n3", "n4"]
            .iter()
            .fold(World::new(), |world, name| world.set::<Node>(name, annotations(&before)));
        let mut running = Running::start(world.pod(with_rule(rule)));
        running.set::<Pod>("app", on("n1")).set::<Node>("n1", annotations(&after));
        for running in
            [&mut Running::start(World { cluster: running.world.cluster.clone(), ..running.world }), &mut running]
        {
            running.set::<Pod>("new", with_rule(rule));
            assert_eq!([open_to(running, "app"), open_to(running, "new")], ["n1 n2 n3 n4", "n2 n3 n4"], "{rule}");
        }
    }
}

#[test]
fn a_pod_that_was_bound_just_as_the_label_changed_gets_the_label_back() {
    let mut running = Running::start(World::new().pod(with_rule("!draining")));
    running.set::<Node>("n1", annotated("draining", "")).set::<Pod>("app", on("n1"));
    assert!(labels(&running).is_empty());
}

#[test]
fn a_label_is_kept_off_the_node_of_a_restored_pod_that_reads_it_the_other_way() {
    let mut running = Running::start(World::new().pod(with_rule("tier")).set::<Node>("n1", annotated("tier", "")));
    let terms = json!([{"matchExpressions": [{"key": "rule.berth.sched/0", "operator": "DoesNotExist"}]}]);
    let affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}});
    running.set::<Pod>("restored", json!({"spec": {"nodeName": "n2", "affinity": affinity}}));
    assert_eq!(labels(running.set::<Node>("n2", annotated("tier", ""))), ["n1 0=passes"]);
    assert_eq!(labels(running.set::<Pod>("restored", Value::Null)), ["n1 0=passes", "n2 0=passes"]);
}

#[test]
fn a_new_leader_learns_the_rule_from_the_pods_and_removes_what_none_names() {
    let running = Running::start(World::new().pod(with_rule("!draining")));
    let stray = json!({"metadata": {"labels": {"rule.berth.sched/7": "passes"}}});
    let running = Running::start(running.world.set::<Node>("n2", annotated("draining", "")).set::<Node>("n3", stray));
    assert_eq!(labels(&running), ["n2 0=fails"]);
}

#[test]
fn past_the_bound_or_without_the_permission_the_nodes_are_listed_and_the_event_says_so() {
    let mut running = Running::start(World::new().set::<Pod>("app", json!({"spec": {"schedulingGates": null}})));
    (0..9).for_each(|number| _ = running.set::<Pod>(&format!("p{number}"), with_rule(&format!("!a{number}"))));
    assert_eq!(running.work_queue.counts(), (0, 8));
    assert!(
        running.events[8].message.contains("kubernetes.io/hostname")
            && running.events[8].message.contains("its namespace uses 8")
    );

    running.work_queue.set_may_patch_nodes(false, at(0));
    assert!(running.set::<Pod>("last", with_rule("!a0")).events[9].message.contains("may not patch nodes"));

    let mut world = World::new().pod(with_rule("!draining"));
    for number in 0..LABELS {
        let mut pod = requiring(&[term(&[is_in(&format!("rule.berth.sched/{number}"), &["passes"])])]);
        pod["metadata"] = json!({"namespace": "other"});
        world = world.set::<Pod>(&format!("p{number}"), pod);
    }
    assert!(Running::start(world).events[0].message.contains("all 32 labels"));
}

#[test]
fn a_node_that_is_rejected_for_good_is_ruled_out_by_a_label() {
    let world = World::new()
        .set::<Claim>("data", annotated(SOURCE_TOPOLOGY, "ignored"))
        .set::<Claim>("data", annotated(REJECTED_NODES, r#"["n2"]"#));
    let running = Running::start(world);
    assert_eq!((labels(&running), open_to(&running, "app")), (vec!["n2 0=fails".into()], "n1 n3 n4".into()));
    assert!(!running.world.value::<Pod>("app")["spec"].to_string().contains("matchFields"));
}

#[test]
fn removing_berth_leaves_only_the_labels_that_pods_need() {
    let gold = |world: World, name| world.set::<Node>(name, annotated("tier", "gold"));
    let mut running = Running::start(["n1", "n2"].into_iter().fold(World::new(), gold).pod(with_rule("tier=gold")));
    let kept = |running: &Running| {
        Vec::from_iter(running.world.cluster.all().map(|node| leftover_labels(&running.world.cluster, node).1.len()))
    };
    assert_eq!(kept(&running), [1, 1, 0, 0]);
    assert_eq!(kept(running.set::<Pod>("app", on("n2"))), [0, 1, 0, 0]);
}
