//! Where a source is.

use serde_json::json;

use crate::world::*;

const RECORDED: &str = "berth.sched/source-affinity";
const TWIN: Id = ("VolumeSnapshotContent", "twin");

#[test]
fn a_snapshot_is_where_the_first_evidence_that_exists_says() {
    World::restoring(LOCAL)
        .without(VOLUME)
        .gives("skip")
        .by_rule("no evidence")
        .set(CONTENT, labelled(MANAGED_BY, "n1"))
        .gives("n1")
        .set(TWIN, json!({"spec": {"driver": LOCAL}, "status": {"snapshotHandle": "s1"}}))
        .gives("n1")
        .set(TWIN, annotated(RECORDED, selector(NODE_KEY, &["id-3"]).to_string()))
        .gives("n3")
        .set(VOLUME, json!({"spec": {"csi": {"driver": LOCAL, "volumeHandle": "h1"}}}))
        .gives("n1")
        .set(VOLUME, located(NODE_KEY, &["id-2"]))
        .gives("n2")
        .set(CONTENT, annotated(RECORDED, json!({"required": selector(NODE_KEY, &["id-1"])}).to_string()))
        .gives("n1")
        .set(CONTENT, json!({"spec": {"nodeAffinity": []}}))
        .gives("n1")
        .set(CONTENT, declared_zone("b"))
        .gives("n3");
}

#[test]
fn a_content_that_has_only_the_handle_is_followed_to_its_twins_volume() {
    let imported = json!({"spec": {"source": {"volumeHandle": null, "snapshotHandle": "s1"}}, "status": null});
    let world = World::restoring(LOCAL).copy(CONTENT, TWIN).set(CONTENT, imported).gives("n2");
    let chain: Vec<_> = world.evidence().remove(0).links.into_iter().map(|link| link.name).collect();
    assert_eq!(chain, ["app", "data", "nightly", "content", "twin", "pv-origin"]);
    world.set(TWIN, json!({"spec": {"driver": "other"}})).gives("skip");
}

#[test]
fn the_snapshots_source_claim_is_never_followed_by_name() {
    World::restoring(LOCAL).set(VOLUME, json!({"spec": {"csi": {"volumeHandle": "a-later-volume"}}})).gives("skip");
    World::restoring(LOCAL).set(VOLUME, json!({"spec": {"csi": {"driver": "other"}}})).gives("skip");
}

#[test]
fn a_bad_recorded_affinity_is_passed_over_with_a_warning() {
    let typo = selector(NODE_KEY, &["id-1"]).to_string().replace("values", "value");
    for bad in ["n1", "{}", &typo, r#"{"nodeSelectorTerms": [{}]}"#] {
        World::restoring(LOCAL).set(CONTENT, annotated(RECORDED, bad)).gives("n2").warns(RECORDED);
    }
}

#[test]
fn terms_are_ored_and_their_expressions_anded() {
    let is = |key, value| json!({"key": key, "values": [value]});
    let terms = json!([{"matchLabelExpressions": [is(ZONE_KEY, "a"), is(NODE_KEY, "id-1")]},
                       {"matchLabelExpressions": [is(ZONE_KEY, "b")]}]);
    World::restoring(LOCAL).set(CONTENT, json!({"spec": {"nodeAffinity": terms}})).gives("n1 n3");
}

#[test]
fn a_hostname_is_matched_as_a_label_and_not_as_a_name() {
    let key = "kubernetes.io/hostname";
    World::cloning(LOCAL).set(VOLUME, located(key, &["n1"])).set(("Node", "n3"), labelled(key, "n1")).gives("n3");
}

#[test]
fn legacy_zone_and_region_keys_match_the_current_ones_both_ways() {
    World::cloning(LOCAL).set(VOLUME, located("failure-domain.beta.kubernetes.io/zone", &["b"])).gives("n3");
    World::cloning(LOCAL)
        .set(VOLUME, located("topology.kubernetes.io/region", &["west"]))
        .set(("Node", "n1"), labelled("failure-domain.beta.kubernetes.io/region", "west"))
        .gives("n1");
}

#[test]
fn a_volume_that_every_node_reaches_limits_nothing() {
    let by_field =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]});
    World::cloning(LOCAL).set(VOLUME, json!({"spec": {"nodeAffinity": null}})).gives("skip");
    World::cloning(LOCAL).set(VOLUME, json!({"spec": {"nodeAffinity": {"required": by_field}}})).gives("skip");
}

#[test]
fn a_required_source_narrows_to_its_nodes_and_reads_only_its_key() {
    let attempt = World::cloning(LOCAL).attempt();
    let plan = attempt.plan().unwrap();
    assert_eq!(plan.candidates, Some(vec!["n2".into()]));
    assert_eq!((plan.reads.name, &plan.reads.labels[..], plan.scores), (false, &[NODE_KEY.to_owned()][..], false));
    assert_eq!(
        World::cloning(LOCAL).set(CLAIM, annotated(MODE, "preferred")).attempt().plan().unwrap().candidates,
        None
    );
}
