//! Claims that are bound without their source, and claims that Velero fills.

use berth_model::annotations::{ALLOW_EXISTING_VOLUME, BOUND_BY_CONTROLLER};
use berth_model::{Claim, Volume};
use serde_json::json;

use crate::world::{World, from_source};

#[test]
fn only_a_copy_that_kubernetes_matched_to_a_volume_is_reported_and_only_once() {
    let matched = json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: "yes"}}});
    for (volume, of_volume, of_claim, is_reported) in [
        ("spare", matched.clone(), json!({}), true),
        ("provisioned", json!({}), json!({}), false),
        ("pvc-uid-data", matched.clone(), json!({}), false),
        ("spare", matched.clone(), json!({"spec": {"dataSource": null}}), false),
        ("spare", matched.clone(), json!({"spec": {"selector": {}}}), false),
        ("spare", matched.clone(), json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: null}}}), false),
        ("spare", matched.clone(), json!({"metadata": {"annotations": {ALLOW_EXISTING_VOLUME: "true"}}}), false),
    ] {
        let mut world = World::new();
        world.claim("data", from_source());
        for patch in [matched.clone(), json!({"spec": {"volumeName": volume}}), of_claim.clone()] {
            world.put::<Claim>("data", patch);
        }
        world.volume(volume, "n1", json!({"spec": {"claimRef": {"namespace": "default", "name": "data"}}}));
        world.put::<Volume>(volume, of_volume);
        world.run(600);
        assert_eq!(world.warnings, Vec::from_iter(is_reported.then_some("BoundWithoutSource")), "{volume}: {of_claim}");
        assert_eq!(world.reasons(), [""; 0]);
    }
}

#[test]
fn a_claim_that_velero_is_filling_is_left_in_peace() {
    let mut world = World::new();
    world.claim("data", json!({"spec": {"selector": {"matchLabels": {"velero.io/dynamic-pv-restore": "x"}}}}));
    world.pod("app", "", &["data"]);
    world.select(Some("n1"));
    world.report("data", "claim Selector is not supported");
    world.run(3600);
    assert_eq!((world.selected(), &world.warnings[..], &world.reasons()[..]), (Some("n1"), &[][..], &[][..]));
}
