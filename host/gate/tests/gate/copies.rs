//! Which copies get their node from the gate, and which node.

use berth_gate::{FailurePolicy, GateAction, Kept, Step};
use berth_model::annotations::{SELECTED_NODE, SOURCE_TOPOLOGY};
use berth_model::{Claim, CsiDriver, CsiNode, GATE, Node, Pod, StorageCapacity, StorageClass};
use serde_json::{Value, json};

use crate::world::*;

/// The node and the objects that are written, or why the gate stays, or the Warnings that go with lifting it.
fn outcome(world: &World) -> String {
    match world.decide() {
        Ok(GateAction::Select(selection)) => {
            let names = Vec::from_iter(selection.patches.iter().map(|patch| patch.name.as_str()));
            format!("{}: {}", selection.node, names.join(" "))
        }
        Ok(GateAction::Lift { risks, .. }) => {
            format!("lifted {:?}", Vec::from_iter(risks.iter().map(|risk| risk.reason)))
        }
        Err(kept) => format!("{kept:?}"),
    }
}

fn on_n2() -> World {
    World::new().source_at(&[term(&[is_in(HOST, &["n2"])])])
}

fn anywhere() -> World {
    World::new().set::<Claim>("data", annotated(SOURCE_TOPOLOGY, "ignored")).spare("n1")
}

fn running_on(node: &str) -> Value {
    json!({"metadata": {"labels": {"a": "b"}}, "spec": {"nodeName": node}})
}

fn roomy(world: World) -> World {
    ["n1", "n2", "n3", "n4"]
        .iter()
        .fold(world, |world, name| world.set::<Node>(name, json!({"status": {"allocatable": {"pods": "10"}}})))
}

/// Adds a pod like the first, with a copy of its own.
fn with_replica(world: World, name: &str) -> World {
    let (mut claim, mut pod) = (world.value::<Claim>("data"), world.value::<Pod>("app"));
    (claim["metadata"]["name"], pod["metadata"]["name"]) = (name.into(), name.into());
    pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = name.into();
    world.set::<Claim>(name, claim).set::<Pod>(name, pod)
}

/// The nodes that a work queue selects before the cluster shows any of its writes.
fn burst(mut world: World) -> Vec<Value> {
    let (mut work_queue, mut nodes) = (world.work_queue(FailurePolicy::Fail), Vec::new());
    while let Some(step) = work_queue.next(&mut world.cluster, world.guest, at(0), |_| true) {
        if let Step::Update(update) = step {
            nodes.push(update.patches[0].body["metadata"]["annotations"][SELECTED_NODE].clone());
        }
    }
    nodes
}

fn full() -> Value {
    json!({"status": {"allocatable": {"pods": "0"}}})
}

#[test]
fn the_node_is_one_where_the_copy_can_be_made_and_the_pod_can_run() {
    let all_full =
        |world: World| ["n1", "n2", "n3", "n4"].iter().fold(world, |world, name| world.set::<Node>(name, full()));
    let only_in_b = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]});
    let seeking = json!({"spec": {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"a": "b"}}}]}}}});
    let in_zones = |zones: &[&str]| World::new().source_at(&[term(&[is_in(ZONE, zones)])]);
    for (world, expected) in [
        (on_n2(), "n2: data"),
        (on_n2().spare("n4"), "n2: data"),
        (
            on_n2().set::<Node>("n2", full()),
            "Room(\"claim data needs a node, but n2 cannot take the pod app: Too many pods",
        ),
        (all_full(World::new()), ": data"),
        (in_zones(&["a", "b"]), "lifted []"),
        (in_zones(&["a", "b"]).spare("n4"), "n1: data"),
        (in_zones(&["b", "empty"]), "n3: data"),
        (in_zones(&["a", "b"]).pod(json!({"spec": {"nodeSelector": {ZONE: "b"}}})), "n3: data"),
        (World::new().unsuited(), "lifted []"),
        (on_n2().set::<Claim>("data", annotated(SOURCE_TOPOLOGY, "preferred")), "lifted []"),
        (on_n2().set::<Node>("n2", json!({"spec": {"unschedulable": true}})), "Unfit(\"claim data needs a node"),
        (
            on_n2().pod(json!({"spec": {"schedulingGates": [{"name": GATE}, {"name": "kueue"}]}})),
            "the gate kueue may still",
        ),
        (on_n2().set::<Claim>("data", json!({"spec": {"dataSource": {"name": "typo"}}})), "typo is missing"),
        (on_n2().set::<Claim>("data", annotated("berth.sched/allow-existing-volume", "true")), "lifted []"),
        (World::new().spare("n4").set::<Node>("n1", full()), "n2: data"),
        (World::new().spare("n4").source_at(&[term(&[is_in(ZONE, &["empty"])])]), "lifted [\"MayBindWithoutSource\"]"),
        (anywhere().set::<StorageClass>("fast", only_in_b), "n3: data"),
        (roomy(anywhere()).pod(seeking).set::<Pod>("other", running_on("n4")), "n4: data"),
        (all_full(anywhere()), "lifted [\"MayBindWithoutSource\"]"),
    ] {
        assert!(outcome(&world).contains(expected), "{expected}: {}", outcome(&world));
    }
}

#[test]
fn the_gate_stays_until_the_copy_is_bound_and_then_adds_nothing() {
    let world = on_n2().set::<Claim>("data", annotated(SELECTED_NODE, "n2"));
    assert_eq!(world.decide().unwrap_err(), Kept::Copy("claim data is being made on n2".into()));
    assert_eq!(world.set::<Claim>("data", json!({"spec": {"volumeName": "made"}})).affinity(), Value::Null);
}

#[test]
fn a_source_that_is_made_with_the_pod_gets_its_node_or_volume_first() {
    let volumes = ["data", "source"].map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let world = World::new().spare("n1").pod(json!({"spec": {"volumes": volumes}}));
    let world = world.set::<Claim>("source", json!({"spec": {"volumeName": null}, "status": null}));
    assert_eq!(outcome(&world), "n1: spare data");
    assert_eq!(outcome(&world.set::<Node>("n1", full())), "n2: source data");
}

#[test]
fn a_burst_counts_the_choices_that_the_cluster_does_not_show_yet() {
    let avoiding = json!({"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {}}]}});
    for (pods_on_a_node, affinity) in [("1", Value::Null), ("10", avoiding)] {
        let mut world = anywhere().pod(json!({"spec": {"affinity": affinity}}));
        for name in ["n1", "n2", "n3", "n4"] {
            world = world.set::<Node>(name, json!({"status": {"allocatable": {"pods": pods_on_a_node}}}));
        }
        assert_eq!(burst(["b", "c", "d"].into_iter().fold(world, with_replica)), ["n1", "n2", "n3", "n4"]);
    }
}

#[test]
fn no_volume_is_made_where_its_pod_cannot_run() {
    let apart =
        json!({"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"a": "b"}}}]}});
    let (avoiding, port) =
        (json!({"spec": {"affinity": apart}}), json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}}));
    let spread = json!([{"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"a": "b"}}}]);
    let labelled = json!({"metadata": {"labels": {"a": "b"}}});
    let beside = |other: &Value| {
        roomy(World::new())
            .pod(labelled.clone())
            .set::<Pod>("other", running_on("n1"))
            .set::<Pod>("other", other.clone())
    };
    let with_driver = json!({"spec": {"drivers": [{"name": "d"}]}});
    let mut sharer = World::new().value::<Pod>("app");
    json_patch::merge(&mut sharer, &json!({"metadata": {"name": "sharer"}, "spec": {"nodeSelector": {HOST: "n2"}}}));
    for (number, world) in [
        beside(&json!({})).pod(avoiding.clone()),
        beside(&avoiding),
        beside(&port).pod(port.clone()),
        beside(&json!({})).pod(json!({"spec": {"topologySpreadConstraints": spread}})),
        World::new().set::<CsiNode>("n2", with_driver),
        World::new().set::<Pod>("sharer", sharer),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(outcome(&world), "n2: data", "case {number}");
        let only_n1 = world.source_at(&[term(&[is_in(HOST, &["n1"])])]);
        assert!(matches!(only_n1.decide(), Err(Kept::Unfit(_))), "case {number}: {}", outcome(&only_n1));
    }
    let replicas = with_replica(roomy(on_n2()).pod(labelled).pod(avoiding), "b");
    assert_eq!(burst(replicas), ["n2"]);
}

#[test]
fn the_pods_claims_and_those_in_flight_must_fit_the_pool_together() {
    let with_pool = |size: &str| {
        let pool = json!({"storageClassName": "fast", "nodeTopology": {"matchLabels": {HOST: "n2"}}, "capacity": size});
        roomy(on_n2())
            .set::<CsiDriver>("d", json!({"spec": {"storageCapacity": true}}))
            .set::<StorageCapacity>("n2", pool)
    };
    assert_eq!(burst(["b", "c"].into_iter().fold(with_pool("2500Mi"), with_replica)), ["n2", "n2"]);
    let volumes = ["data", "logs"].map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let logs = json!({"spec": {"storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}}});
    for (size, expected) in [("2Gi", "n2: data"), ("1500Mi", "no room there for the pod's claims together")] {
        let found =
            outcome(&with_pool(size).pod(json!({"spec": {"volumes": volumes}})).set::<Claim>("logs", logs.clone()));
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_full_node_is_selected_only_if_preemption_could_make_room() {
    for (priority, policy, expected) in
        [(1, "PreemptLowerPriority", "n2: data"), (1, "Never", "Room("), (0, "", "Room(")]
    {
        let world = on_n2()
            .set::<Pod>("other", running_on("n2"))
            .pod(json!({"spec": {"priority": priority, "preemptionPolicy": policy}}));
        assert!(outcome(&world).starts_with(expected), "{priority} {policy}: {}", outcome(&world));
    }
}

#[test]
fn after_five_minutes_without_room_the_pod_joins_the_schedulers_queue() {
    let by_driver = || {
        let world = World::new().set::<Node>("n2", json!({"metadata": {"labels": {"topology.topolvm.io/node": "n2"}}}));
        world.source_at(&[term(&[is_in("topology.topolvm.io/node", &["n2"])])]).set::<Pod>("other", running_on("n2"))
    };
    let mut running = Running::start(by_driver());
    assert_eq!(running.run(299).said(), ["Normal GateHeld"]);
    assert_eq!(running.run(1).said(), ["Normal GateLifted"]);
    let terms =
        running.world.value::<Pod>("app")["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].take();
    assert_eq!(terms, json!([term(&[is_in("topology.topolvm.io/node", &["n2"]), is_in(HOST, &["n2"])])]));

    let with_rule = by_driver().pod(annotated(berth_model::annotations::NODE_ANNOTATION_SELECTOR, "!draining"));
    assert_eq!(Running::start(with_rule).run(302).said(), ["Normal GateHeld", "Normal GateLifted"]);

    // The scheduler would bind the Available volume.
    assert_eq!(Running::start(by_driver().spare("n2")).run(300).said()[1], "Normal NodeSelected");
    assert_eq!(Running::start(by_driver()).run(9).set::<Pod>("other", Value::Null).said()[1], "Normal NodeSelected");
}
