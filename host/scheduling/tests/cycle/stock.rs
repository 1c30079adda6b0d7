//! The models of the stock plugins, against outcomes read from kube-scheduler 1.34 to 1.37.

use std::sync::Arc;

use berth_model::{Claim, Node, Volume};
use berth_scheduling::{Chooser, Cycle, Evaluator, Fit, Premises, Usage, matching_volume, stock_hint};
use serde_json::{Value, json};

use crate::support::*;

const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";

#[test]
fn the_first_plugin_to_reject_a_node_gives_the_reason() {
    let taints = json!([{"key": "a", "effect": "NoSchedule"}]);
    let nodes = [
        node("n1", json!({"spec": {"unschedulable": true, "taints": taints}})),
        node("n2", json!({"spec": {"taints": taints}})),
        node("n3", json!({})),
        node("n4", json!({"metadata": {"labels": {"disk": "ssd"}}, "status": {"allocatable": {"pods": "0"}}})),
    ];
    let cycle = judge(json!({"nodeSelector": {"disk": "ssd"}, "containers": [cpu("5")]}), &nodes);
    assert_eq!(
        cycle.message,
        "0/4 nodes are available: 1 Insufficient cpu, 1 Too many pods, 1 node(s) didn't match Pod's node \
         affinity/selector, 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable."
    );
    assert!(cycle.rejectors.iter().eq(&["NodeAffinity", "NodeResourcesFit", "NodeUnschedulable", "TaintToleration"]));
}

#[test]
fn a_toleration_covers_a_taint_by_key_value_and_effect() {
    let tainted = [node("n1", json!({"spec": {"taints": [{"key": "a", "value": "1", "effect": "NoExecute"}]}}))];
    for (toleration, expected) in [
        (json!({"operator": "Exists"}), "n1 n2"),
        (json!({"key": "a", "value": "1"}), "n1 n2"),
        (json!({"key": "a", "value": "2"}), "n2"),
        (json!({"key": "b", "operator": "Exists"}), "n2"),
        (json!({"operator": "Exists", "effect": "NoSchedule"}), "n2"),
    ] {
        assert_eq!(feasible(&judge(json!({"tolerations": [toleration]}), &tainted)), expected, "{toleration}");
    }
}

#[test]
fn match_fields_narrow_the_nodes() {
    let named = |name: &str| json!({"key": "metadata.name", "operator": "In", "values": [name]});
    let narrowed = merged(requiring(json!([{"matchFields": [named("n1")]}])), json!({"containers": [cpu("5")]}));
    assert_eq!(
        judge(narrowed, &[]).message,
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    );
    let conflicting = requiring(json!([{"matchFields": [named("n1"), named("n2")]}]));
    assert_eq!(judge(conflicting, &[]).message, "0/2 nodes are available: pod affinity terms conflict.");
    let by_label = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": ["n2"]}]});
    assert_eq!(feasible(&judge(requiring(json!([{"matchFields": [named("n1")]}, by_label])), &[])), "n1 n2");
}

#[test]
fn a_pod_requests_the_most_that_it_needs_at_one_time() {
    let sidecar = |amount| merged(cpu(amount), json!({"restartPolicy": "Always"}));
    let limit = |amount: &str| json!({"resources": {"limits": {"cpu": amount}}});
    for (spec, millis) in [
        (json!({"containers": [cpu("1"), cpu("500m")]}), 1500),
        (json!({"containers": [cpu("1")], "initContainers": [cpu("2"), cpu("3")]}), 3000),
        (json!({"containers": [cpu("1")], "initContainers": [sidecar("2")]}), 3000),
        (json!({"containers": [cpu("1")], "initContainers": [sidecar("1"), cpu("3")]}), 4000),
        (json!({"containers": [cpu("1")], "initContainers": [cpu("3"), sidecar("1")]}), 3000),
        (json!({"containers": [cpu("1")], "overhead": {"cpu": "250m"}}), 1250),
        (json!({"containers": [limit("2"), merged(limit("9"), cpu("1"))]}), 3000),
        (merged(cpu("3"), json!({"containers": [cpu("1")], "overhead": {"cpu": "1"}})), 4000),
        (merged(limit("3"), json!({"containers": [{}]})), 3000),
        (merged(limit("3"), json!({"containers": [cpu("1")]})), 1000),
    ] {
        assert_eq!(
            object(&pod(spec.clone())).as_typed::<berth_model::Pod>().unwrap().requests()["cpu"],
            millis,
            "{spec}"
        );
        let with = |name, millis: i64| node(name, json!({"status": {"allocatable": {"cpu": format!("{millis}m")}}}));
        assert_eq!(feasible(&judge(spec.clone(), &[with("n1", millis - 1), with("n2", millis)])), "n2", "{spec}");
    }
}

#[test]
fn running_and_assumed_pods_take_room_and_finished_ones_do_not() {
    let gpu = json!({"containers": [{"resources": {"limits": {"example.com/gpu": "1"}}}]});
    let host = node("n1", json!({"status": {"allocatable": {"example.com/gpu": "1"}}}));
    let user = |phase: &str| running("user", json!({"spec": gpu, "status": {"phase": phase}}));
    assert_eq!(feasible(&judge(gpu.clone(), &[host.clone(), user("Succeeded")])), "n1");
    assert_eq!(
        judge(gpu.clone(), &[host.clone(), user("Running")]).message,
        "0/2 nodes are available: 2 Insufficient example.com/gpu."
    );

    let (cluster, pod) = (cluster(&[host]), object(&pod(gpu)));
    let fits = |usage: &Usage| feasible(&Evaluator::with_usage(&cluster, None, Some(usage)).evaluate(&pod).unwrap());
    let mut usage = Usage::default();
    assert_eq!(fits(&usage), "n1");
    usage.count(pod.as_typed().unwrap(), "n1");
    assert_eq!(fits(&usage), "");
    usage.count(pod.as_typed().unwrap(), "n2");
    assert_eq!(fits(&usage), "n1");
    usage.count(pod.as_typed().unwrap(), "n1");
    usage.forget(&pod.metadata().namespace, &pod.metadata().name);
    assert_eq!(fits(&usage), "n1");
}

#[test]
fn unusable_claims_hold_the_pod() {
    let ephemeral = json!({"volumes": [{"name": "tmp", "ephemeral": {}}]});
    let data = |patch| vec![claim("data", "1Gi", patch)];
    let lost = data(json!({"spec": {"volumeName": "pv"}, "status": {"phase": "Lost"}}));
    let deleting = data(json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    let immediate = "pod has unbound immediate PersistentVolumeClaims";
    for (spec, objects, reason) in [
        (mounting(&["data", "other"]), lost.clone(), r#"persistentvolumeclaim "other" not found"#),
        (mounting(&["data"]), lost, r#"persistentvolumeclaim "data" bound to non-existent persistentvolume "pv""#),
        (mounting(&["data"]), deleting, r#"persistentvolumeclaim "data" is being deleted"#),
        (mounting(&["data"]), data(json!({"spec": {"volumeName": "pv"}})), immediate),
        (mounting(&["data"]), data(json!({"spec": {"storageClassName": "missing"}})), immediate),
        (mounting(&["data"]), vec![bound()], r#"persistentvolume "pv" not found"#),
        (
            ephemeral.clone(),
            vec![],
            r#"waiting for ephemeral volume controller to create the persistentvolumeclaim "app-tmp""#,
        ),
        (
            ephemeral,
            vec![claim("app-tmp", "1Gi", json!({}))],
            "PVC default/app-tmp was not created for pod default/app (pod is not owner)",
        ),
    ] {
        let cycle = judge(spec, &[objects, vec![class(json!({}))]].concat());
        assert_eq!(cycle.message, format!("0/2 nodes are available: {reason}."));
        assert_eq!(cycle.held.unwrap().reason, reason);
    }
}

#[test]
fn storage_rules_nodes_out() {
    let data = claim("data", "2Gi", json!({}));
    let (dynamic, manual) = (class(json!({})), class(json!({"provisioner": "kubernetes.io/no-provisioner"})));
    let only_n2 = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": "host", "values": ["n2"]}]}]});
    let driver =
        json!({"kind": "CSIDriver", "metadata": {"name": "csi.example.com"}, "spec": {"storageCapacity": true}});
    let pool = |host: &str, largest: &str| {
        json!({"kind": "CSIStorageCapacity", "metadata": {"name": host}, "storageClassName": "sc",
               "nodeTopology": {"matchLabels": {"host": host}}, "capacity": "9Gi", "maximumVolumeSize": largest})
    };
    let on = |host: &str, patch| volume(host, "2Gi", host, patch);
    let reserved = json!({"spec": {"claimRef": {"namespace": "default", "name": "data"}}});
    let zoned = json!({"metadata": {"labels": {"failure-domain.beta.kubernetes.io/zone": "b__c"}}});
    let zoned = merged(volume("pv", "1Gi", "n1", zoned), json!({"spec": {"nodeAffinity": null}}));
    let in_zone_a = node("n1", json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "a"}}}));
    let released = json!({"status": {"phase": "Released"}});
    for (objects, reason) in [
        (vec![bound(), volume("pv", "1Gi", "n2", json!({}))], "node(s) didn't match PersistentVolume's node affinity"),
        (vec![bound(), zoned, in_zone_a], "node(s) had no available volume zone"),
        (vec![selected("n2"), dynamic.clone()], NO_VOLUME),
        (vec![data.clone(), class(only_n2)], NO_VOLUME),
        (vec![data.clone(), manual.clone(), on("n1", released), on("n2", json!({}))], NO_VOLUME),
        (vec![data.clone(), manual, on("n1", json!({})), on("n2", reserved)], NO_VOLUME),
        (vec![data, dynamic, driver, pool("n1", "1Gi"), pool("n2", "2Gi")], "node(s) did not have enough free storage"),
    ] {
        let cycle = judge(mounting(&["data"]), &objects);
        assert_eq!(feasible(&cycle), "n2", "{objects:?}");
        assert_eq!(cycle.nodes[0].reasons, [reason], "{objects:?}");
    }
}

#[test]
fn the_smallest_claim_gets_the_smallest_volume_and_the_rest_are_provisioned() {
    let claims =
        [("large", "5Gi"), ("medium", "2Gi"), ("small", "1Gi")].map(|(name, size)| claim(name, size, json!({})));
    let volumes =
        [volume("a", "9Gi", "n1", json!({})), volume("b", "3Gi", "n1", json!({"spec": {"nodeAffinity": null}}))];
    let cycle = judge(mounting(&["large", "medium", "small"]), &[&claims[..], &volumes, &[class(json!({}))]].concat());
    let bindings: Vec<_> = cycle.bindings.iter().map(|each| (each.claim.as_str(), each.volume.as_deref())).collect();
    assert_eq!(bindings, [("small", Some("b")), ("medium", Some("a")), ("large", None)]);
}

#[test]
fn claims_share_the_search_for_a_volume_only_if_they_ask_for_the_same() {
    let other_class = json!({"metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": "other"}}});
    let cases = [
        (claim("first", "1Gi", json!({})), Some("small")),
        (claim("larger", "2Gi", json!({})), Some("large")),
        (claim("block", "1Gi", json!({"spec": {"volumeMode": "Block"}})), None),
        (claim("choosy", "1Gi", json!({"spec": {"selector": {"matchLabels": {"tier": "gold"}}}})), Some("large")),
        (claim("legacy", "1Gi", other_class), None),
        (claim("expected", "1Gi", json!({})), Some("reserved")),
        (claim("again", "1Gi", json!({})), Some("small")),
    ];
    let mut objects = vec![
        node("n1", json!({})),
        class(json!({})),
        class(json!({"metadata": {"name": "other"}})),
        volume("small", "1Gi", "n1", json!({})),
        volume("large", "2Gi", "n1", json!({"metadata": {"labels": {"tier": "gold"}}})),
        volume("reserved", "9Gi", "n1", json!({"spec": {"claimRef": {"namespace": "default", "name": "expected"}}})),
    ];
    objects.extend(cases.iter().map(|(claim, _)| claim.clone()));
    let cluster = cluster(&objects);
    let evaluator = Evaluator::new(&cluster, None);
    for (claim, expected) in &cases {
        let name = claim["metadata"]["name"].as_str().unwrap();
        let cycle = evaluator.evaluate(&object(&pod(mounting(&[name])))).unwrap();
        assert_eq!(cycle.bindings[0].volume.as_deref(), *expected, "{name}");
    }
}

#[test]
fn a_released_claim_is_free_of_its_selected_node() {
    let objects = [node("n1", json!({})), class(json!({})), selected("gone"), pod(mounting(&["data"]))];
    assert_eq!([suitable(&objects, &["other"]), suitable(&objects, &["data"])], ["", "n1"]);
}

/// The nodes that the controller could choose for the pods among the objects.
fn suitable(objects: &[Value], released: &[&str]) -> String {
    let cluster = cluster(objects);
    let chooser = Chooser::new(&cluster, None, cluster.all(), Premises { released, ..Premises::default() }).unwrap();
    let nodes = chooser.accepted(None).unwrap().into_iter().filter(|node| chooser.fit(node) == Fit::Now);
    Vec::from_iter(nodes.map(|node| &*node.metadata.name)).join(" ")
}

#[test]
fn an_unreadable_claim_is_not_called_missing() {
    let mut cluster = cluster(&[node("n1", json!({}))]);
    Arc::make_mut(&mut cluster).set_unreadable("persistentvolumeclaims", Some("forbidden".into()));
    let cycle = Evaluator::new(&cluster, None).evaluate(&object(&pod(mounting(&["data"])))).unwrap();
    assert_eq!(cycle.held.unwrap().reason, "forbidden");
}

#[test]
fn scores_have_their_default_weights_and_ties_go_by_name() {
    let scores = |cycle: Cycle| (cycle.nodes[0].score.unwrap(), cycle.nodes[1].score.unwrap(), cycle.selected.unwrap());
    let quarter = json!({"containers": [{"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}]});
    assert_eq!(scores(judge(quarter.clone(), &[])), (375, 375, "n1".into()));
    assert_eq!(scores(judge(quarter.clone(), &[running("other", json!({"spec": quarter}))])), (350, 375, "n2".into()));
    let disliked = node("n1", json!({"spec": {"taints": [{"key": "a", "effect": "PreferNoSchedule"}]}}));
    assert_eq!(scores(judge(quarter.clone(), &[disliked])), (75, 375, "n2".into()));
    let term = json!({"weight": 7, "preference": {"matchExpressions": [{"key": "host", "values": ["n2"]}]}});
    let affinity = json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}});
    assert_eq!(scores(judge(merged(quarter, affinity), &[])), (375, 575, "n2".into()));
}

#[test]
fn gates_hold_the_pod() {
    let cycle = judge(json!({"schedulingGates": [{"name": "a"}, {"name": "b"}]}), &[]);
    assert_eq!((cycle.message.as_str(), cycle.selected), ("waiting for scheduling gates: [a b]", None));
}

#[test]
fn what_is_not_modelled_is_named_only_where_it_applies() {
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{}]});
    let term = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}});
    let by_team = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    let other = |spec: Value| running("other", json!({"spec": spec}));
    let full = vec![other(json!({"containers": [cpu("3")]})), node("n2", json!({"spec": {"unschedulable": true}}))];
    for (spec, objects, expected) in [
        (json!({"affinity": {"podAntiAffinity": preferred}}), vec![], "the scores of inter-pod affinity"),
        (json!({"topologySpreadConstraints": [{}]}), vec![], "the scores of topology spread constraints"),
        (json!({"topologySpreadConstraints": [{}]}), full[1..].to_vec(), ""),
        (json!({"schedulingGroup": {"podGroupName": "a"}}), vec![], "the other pods of its schedulingGroup"),
        (json!({"affinity": {"podAntiAffinity": by_team}}), vec![], "namespaces' labels (the input has no Namespace)"),
        (json!({"resourceClaims": [{}]}), vec![], "resource claims"),
        (json!({"priority": 1, "containers": [cpu("2")]}), full.clone(), "preemption of pods with a lower priority"),
        (json!({"priority": 1, "containers": [cpu("5")]}), full.clone(), ""),
        (json!({"containers": [cpu("2")]}), full, ""),
    ] {
        assert_eq!(judge(spec.clone(), &objects).unmodelled.join("; "), expected, "{spec}");
    }
}

#[test]
fn stock_hints_wake_a_pod_for_their_own_events_only() {
    let waiting = merged(mounting(&["data"]), json!({"nodeSelector": {"disk": "ssd"}, "containers": [cpu("4")]}));
    let waiting = object(&pod(waiting));
    let n1 = |patch| Some(node("n1", patch));
    let plain = || n1(json!({}));
    let pending = |name| Some(claim(name, "1Gi", json!({})));
    for (before, after, expected) in [
        (None, plain(), "NodeUnschedulable TaintToleration NodeResourcesFit VolumeBinding VolumeZone"),
        (n1(json!({"spec": {"unschedulable": true}})), plain(), "NodeUnschedulable"),
        (n1(json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})), plain(), "TaintToleration"),
        (plain(), n1(json!({"metadata": {"labels": {"disk": "ssd"}}})), "NodeAffinity VolumeBinding VolumeZone"),
        (plain(), n1(json!({"metadata": {"annotations": {"disk": "ssd"}}})), ""),
        (n1(json!({"status": {"allocatable": {"cpu": "1"}}})), plain(), "NodeResourcesFit"),
        (Some(running("other", json!({}))), None, "NodeResourcesFit"),
        (None, pending("data"), "VolumeBinding VolumeZone"),
        (None, pending("source"), ""),
        (Some(class(json!({}))), Some(class(json!({"allowedTopologies": [{}]}))), "VolumeBinding"),
        (Some(class(json!({}))), Some(class(json!({"parameters": {"a": "b"}}))), ""),
    ] {
        let (old, new) = (before.as_ref().map(object), after.as_ref().map(object));
        let plugins = "NodeUnschedulable TaintToleration NodeAffinity NodeResourcesFit VolumeBinding VolumeZone";
        let wakes =
            |guest: &&str| stock_hint(&cluster(&[]), guest, waiting.as_typed().unwrap(), old.as_ref(), new.as_ref());
        assert_eq!(plugins.split(' ').filter(wakes).collect::<Vec<_>>().join(" "), expected, "{before:?} -> {after:?}");
    }
}

#[test]
fn a_driver_can_ask_to_be_installed_first() {
    let driver = |prevents| json!({"kind": "CSIDriver", "metadata": {"name": "csi.example.com"}, "spec": {"preventPodSchedulingIfMissing": prevents}});
    let on_n2 =
        json!({"kind": "CSINode", "metadata": {"name": "n2"}, "spec": {"drivers": [{"name": "csi.example.com"}]}});
    let with =
        |more: &[_]| judge(mounting(&["data"]), &[&[class(json!({})), claim("data", "1Gi", json!({}))], more].concat());
    assert_eq!(feasible(&with(&[driver(true), on_n2.clone()])), "n2");
    assert_eq!(feasible(&with(&[driver(false), on_n2])), "n1 n2");
    let unknown = with(&[driver(true)]);
    assert_eq!(feasible(&unknown), "n1 n2");
    assert_eq!(unknown.unmodelled, ["where its CSI driver is installed (the input has no CSINode)"]);
}

#[test]
fn a_device_class_supplies_a_resource_only_where_the_node_has_none() {
    let class =
        json!({"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "a.io/gpu"}});
    let too_few = node("n1", json!({"status": {"allocatable": {"a.io/gpu": "1"}}}));
    for (resource, expected) in
        [("a.io/gpu", "n2"), ("deviceclass.resource.kubernetes.io/gpu", "n1 n2"), ("a.io/other", "")]
    {
        let spec = json!({"containers": [{"resources": {"limits": {resource: "2"}}}]});
        let cycle = judge(spec, &[class.clone(), too_few.clone()]);
        assert_eq!(feasible(&cycle), expected, "{resource}");
        assert_eq!(cycle.unmodelled.is_empty(), expected.is_empty(), "{resource}");
    }

    let gpu = json!({"resources": {"limits": {"a.io/gpu": "1"}}});
    let full = |name, node| running(name, json!({"spec": {"nodeName": node, "containers": [cpu("4")]}}));
    let cycle = judge(
        json!({"priority": 1, "containers": [gpu, cpu("2")]}),
        &[class.clone(), full("a", "n1"), full("b", "n2")],
    );
    assert!(cycle.unmodelled.join("; ").contains("preemption"), "{:?}", cycle.unmodelled);

    assert_eq!(suitable(&[class, node("n1", json!({})), pod(json!({"containers": [gpu]}))], &[]), "n1");
}

#[test]
fn restarting_all_containers_needs_a_node_that_declares_it() {
    let spec = json!({"containers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}]});
    let n2 = node("n2", json!({"status": {"declaredFeatures": ["RestartAllContainersOnContainerExits"]}}));
    assert_eq!(feasible(&judge(spec, &[n2])), "n2");
}

#[test]
fn the_controller_finds_the_nodes_that_a_whole_cycle_does() {
    let in_zone = |name, zone| node(name, json!({"metadata": {"labels": {"zone": zone}}}));
    let cordoned = node("n4", json!({"metadata": {"labels": {"zone": "a"}}, "spec": {"unschedulable": true}}));
    let nodes = [in_zone("n1", "b"), in_zone("n2", "a"), in_zone("n3", "a"), cordoned];
    let term =
        |key, operator, value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
    for (spec, expected) in [
        (json!({}), "n1 n2 n3"),
        (json!({"nodeSelector": {"zone": "a"}}), "n2 n3"),
        (json!({"nodeSelector": {"zone": "a", "host": "n1"}}), ""),
        (requiring(json!([term("host", "In", "n3"), term("zone", "In", "b")])), "n1 n3"),
        (requiring(json!([term("host", "In", "n3"), term("zone", "NotIn", "b")])), "n2 n3"),
        (requiring(json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]}])), "n2"),
        (mounting(&["missing"]), ""),
    ] {
        let cycle = Evaluator::new(&cluster(&nodes), None).evaluate(&object(&pod(spec.clone()))).unwrap();
        assert_eq!([feasible(&cycle), suitable(&[&nodes[..], &[pod(spec)]].concat(), &[])], [expected; 2]);
    }
}

#[test]
fn the_index_of_volumes_finds_what_trying_each_one_would() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pick = |options: &[&'static str]| *random.choice(options).unwrap();
        let mut objects = vec![claim("data", "2Gi", json!({}))];
        for name in ["n1", "n2", "n3"] {
            objects.push(node(name, json!({"metadata": {"labels": {"zone": pick(&["a", "b"])}}})));
        }
        for name in ["p", "q", "r", "s"] {
            let mut requirement = || {
                let values = [(); 2].map(|()| pick(&["a", "b", "n1", "n2", "n3"]));
                json!({"key": pick(&["host", "zone"]), "operator": pick(&["In", "In", "NotIn"]), "values": values})
            };
            let terms =
                json!([{"matchExpressions": [requirement(), requirement()]}, {"matchExpressions": [requirement()]}]);
            let patch = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}});
            objects.push(volume(name, pick(&["1Gi", "2Gi", "3Gi"]), "", patch));
        }
        let cluster = cluster(&objects);
        let claim: &Claim = cluster.get("default", "data").unwrap();
        for node in cluster.all::<Node>() {
            let usable =
                |volume: &&Volume| volume.mismatch(claim).is_none() && volume.is_reachable_from(&node.metadata.labels);
            let smallest = cluster.all().filter(usable).min_by_key(|volume| volume.size());
            assert_eq!(matching_volume(&cluster, claim, node, &[]), smallest, "seed {seed}");
        }
    }
}
