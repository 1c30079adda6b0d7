//! On random clusters, the guest's findings, its filter and the gate's affinity all admit the same nodes.

use berth_cluster::Typed;
use berth_core::{Constraint, Detail, Finding};
use berth_gate::{GateAction, Kept};
use berth_model::annotations::{NODE_ANNOTATION_SELECTOR, REJECTED_NODES, SOURCE_TOPOLOGY};
use berth_model::{Claim, Node, NodeSet, Pod, Snapshot, SnapshotContent, Volume};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::world::*;

const LEGACY: &str = "failure-domain.beta.kubernetes.io/zone";
const NODES: [&str; 6] = ["n1", "n2", "n3", "n4", "n5", "n6"];

fn pick<'a>(random: &mut Rng, among: &[&'a str]) -> &'a str {
    among[random.usize(..among.len())]
}

fn selector(random: &mut Rng) -> Value {
    let requirement = |random: &mut Rng| {
        let (key, values) = match random.u8(..4) {
            0 => (HOST, &NODES[..]),
            1 => ("rack", &["1", "2", "3"][..]),
            _ => (pick(random, &[ZONE, LEGACY]), &["a", "b", "c"][..]),
        };
        match pick(random, &["In", "In", "In", "NotIn", "Exists", "DoesNotExist", "Gt"]) {
            operator @ ("Exists" | "DoesNotExist") => json!({"key": key, "operator": operator}),
            "Gt" => json!({"key": "rack", "operator": pick(random, &["Gt", "Lt"]), "values": ["2"]}),
            operator => {
                json!({"key": key, "operator": operator, "values": [pick(random, values), pick(random, values)]})
            }
        }
    };
    let terms = (0..random.u8(1..4)).map(|_| term(&Vec::from_iter((0..random.u8(1..3)).map(|_| requirement(random)))));
    json!({"nodeSelectorTerms": Vec::from_iter(terms)})
}

/// A pod with a clone and a restore, and perhaps an annotation rule and rejected nodes.
fn cluster(random: &mut Rng) -> World {
    let mut world = World::new();
    for name in NODES {
        let (zone, keys) = (pick(random, &["a", "b", "c"]), random.u8(..4));
        let rack = random.bool().then(|| random.u8(1..4).to_string());
        let labels = json!({HOST: name, ZONE: (keys & 1 > 0).then_some(zone), LEGACY: (keys & 2 > 0).then_some(zone), "rack": rack});
        world = world.set::<Node>(
            name,
            json!({"metadata": {"labels": labels, "annotations": {"tier": pick(random, &["gold", "tin"])}}, "status": {"allocatable": {"pods": "1"}}}),
        );
    }
    let mut restore = json!({"spec": world.value::<Claim>("data")["spec"]});
    restore["spec"]["dataSource"] =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "snapshot"});
    let place = match random.bool() {
        true => annotated("berth.sched/source-affinity", &selector(random).to_string()),
        false => json!({"metadata": {"labels": {"snapshot.storage.kubernetes.io/managed-by": pick(random, &NODES)}}}),
    };
    let volumes = ["data", "restore"].map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    world = world
        .set::<Volume>("pv", json!({"spec": {"nodeAffinity": {"required": selector(random)}}}))
        .set::<Claim>("restore", restore)
        .set::<Snapshot>(
            "snapshot",
            json!({"status": {"readyToUse": true, "boundVolumeSnapshotContentName": "content"}}),
        )
        .set::<SnapshotContent>("content", json!({"spec": {"driver": "d"}}))
        .set::<SnapshotContent>("content", place)
        .pod(json!({"spec": {"volumes": volumes}}))
        .pod(annotated(NODE_ANNOTATION_SELECTOR, pick(random, &["", "", "tier=gold", "tier!=gold"])));
    for claim in ["data", "restore"] {
        let rejected = if random.u8(..4) == 0 { json!([pick(random, &NODES)]) } else { json!([]) };
        world = world.set::<Claim>(
            claim,
            annotated(SOURCE_TOPOLOGY, pick(random, &["required", "preferred", "required", "ignored"])),
        );
        world = world.set::<Claim>(claim, annotated(REJECTED_NODES, &rejected.to_string()));
    }
    world
}

/// Reads a constraint as the WIT describes it, without the code that the guest's filter uses.
fn admits(set: &NodeSet, node: &Node) -> bool {
    let mut labels = Vec::from_iter(node.metadata.labels.iter());
    let zone = node.metadata.labels.get(ZONE).or(node.metadata.labels.get(LEGACY));
    labels.extend(zone.into_iter().flat_map(|zone| [(ZONE, zone), (LEGACY, zone)]));
    let (name, labels) = (&node.metadata.name, labels.into_iter().collect());
    match set {
        NodeSet::Labels(terms) => terms.iter().any(|term| term.iter().all(|requirement| requirement.matches(&labels))),
        NodeSet::Names(names) => names.contains(name),
        NodeSet::Except { permanent, temporary } => !permanent.contains(name) && !temporary.contains(name),
    }
}

#[test]
fn findings_and_the_gates_affinity_admit_exactly_the_nodes_that_the_filter_accepts() {
    let (mut narrowed, mut selected) = (0, 0);
    for seed in 0..5000 {
        let world = cluster(&mut Rng::with_seed(seed));
        let (cluster, guest) = (&world.cluster, world.guest);
        let pod = cluster.object(&Pod::KIND.resource, "default", "app").unwrap();
        let attempt = guest.pre_filter(pod.json().as_bytes(), Detail::Findings, cluster.clone()).unwrap();
        let names = |nodes: Vec<&Node>| Vec::from_iter(nodes.into_iter().map(|node| node.metadata.name.clone()));
        let those = |is_kept: &dyn Fn(&Node) -> bool| names(cluster.all().filter(|node| is_kept(node)).collect());
        let accepted = names(attempt.accepted(guest, None, cluster.all::<Node>()).unwrap());

        let meets = |constraint: &Constraint, node: &Node| match constraint.nodes() {
            Some(set) => admits(set, node),
            None => !attempt.accepted(guest, Some(constraint), [node]).unwrap().is_empty(),
        };
        let by_findings =
            those(&|node| attempt.findings.iter().filter_map(Finding::required).all(|each| meets(each, node)));
        assert_eq!(by_findings, accepted, "seed {seed}: the findings");

        if let Ok(GateAction::Select(selection)) = world.decide() {
            assert!(accepted.contains(&selection.node), "seed {seed}: the gate selects {}", selection.node);
            selected += 1;
            continue;
        }
        let by_gate = match world.lifted() {
            Ok((pod, _)) => {
                let pod: Pod = serde_json::from_value(pod).unwrap();
                those(&|node| berth_scheduling::affinity_allows(&pod, node))
            }
            Err(Kept::Node(_)) => Vec::new(),
            Err(other) => panic!("seed {seed}: {other:?}"),
        };
        assert_eq!(by_gate, accepted, "seed {seed}: the gate");
        narrowed += usize::from((1..NODES.len()).contains(&accepted.len()));
    }
    assert!(narrowed > 500 && selected > 500, "only {narrowed} got an affinity that mattered, and {selected} a node");
}
