use berth_cluster::NewEvent;
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Event, Node, Pod, StorageClass, Volume};
use serde_json::json;

use crate::world::{STARTED, World, from_source};

/// Judges each write by what the test itself did, not by what the controller worked out.
#[test]
fn no_history_leads_to_an_unsafe_write() {
    let mut releases = 0;
    for seed in 0..300 {
        let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        world.claim("data", if random.bool() { from_source() } else { json!({}) });
        let mut running_since = None;
        for _ in 0..40 {
            let node = ["n1", "n2"][random.usize(..2)];
            match random.u8(..20) {
                0..=3 if world.selected().is_none() => world.select(Some(node)),
                0 => world.select(None),
                1..=7 => {
                    let outcome = [STARTED, "Aborted", "NotFound", "Internal", "ResourceExhausted"][random.usize(..5)];
                    world.report("data", outcome);
                    running_since = [STARTED, "Aborted"].contains(&outcome).then_some(world.now);
                }
                8 => world.delete::<Node>(node),
                9 => world.node(node),
                10 => world.pod("app", node, &["data"]),
                11 | 12 => world.pod("app", "", &["data"]),
                13 => world.volume("pv", node, json!({"spec": {"claimRef": {"namespace": "default", "name": "data"}}})),
                14 => world.claim("prime-uid-data", json!({})),
                15 | 16 => {
                    world.delete::<Volume>("pv");
                    world.delete::<Claim>("prime-uid-data");
                }
                17 => world.put::<StorageClass>("local", json!({"parameters": {"a": random.u8(..).to_string()}})),
                _ => world.restart(),
            }
            let (mut selected, done) = (world.selected().map(String::from), world.writes.len());
            world.run([0, 1, 40, 700][random.usize(..4)]);
            let cluster = &world.cluster;
            for change in world.writes[done..]
                .iter()
                .filter_map(|write| write.patch.body["metadata"]["annotations"].get(SELECTED_NODE))
            {
                let before = std::mem::replace(&mut selected, change.as_str().map(String::from));
                assert_ne!(before.is_some(), selected.is_some(), "seed {seed}: rewritten");
                let Some(node) = before else { continue };
                releases += 1;
                assert!(cluster.get::<Volume>("", "pv").is_none(), "seed {seed}: a volume");
                assert!(cluster.get::<Claim>("default", "prime-uid-data").is_none(), "seed {seed}: a helper");
                assert!(
                    cluster.get::<Pod>("default", "app").is_none_or(|pod| pod.spec.node_name != node),
                    "seed {seed}: a pod"
                );
                let is_abandoned = |since| {
                    cluster.get::<Node>("", &node).is_none() && world.now.duration_since(since).as_secs() >= 600
                };
                assert!(running_since.is_none_or(is_abandoned), "seed {seed}: a running call");
            }
        }
    }
    assert!(releases > 100, "only {releases} releases were judged");
}

#[test]
fn extreme_times_and_hostile_text_do_no_harm() {
    let mut world = World::new();
    world.settings.grace = std::time::Duration::MAX;
    world.claim("data", json!({}));
    world.select(Some("gone\u{1b}[2J"));
    world.report("data", STARTED);
    for time in ["9999-12-30T21:59:59Z", "-009999-01-03T00:00:00Z", "yesterday"] {
        world.put::<Event>("data.started", json!({"lastTimestamp": time, "count": i32::MAX}));
        let summary = world.ask("data").summary;
        assert!(summary.contains(r"would release the node gone\u{1b}[2J in "), "{summary}");
    }
}

#[test]
fn an_event_keeps_its_reason_and_its_advice_whatever_the_names() {
    let (mut world, claim) = (World::new(), "c".repeat(253));
    world.claim(&claim, json!({}));
    world.annotate(&claim, SELECTED_NODE, Some(&"ü\u{1b}\n".repeat(50_000)));
    world.pod("app", "n1", &[&claim]);
    world.run(10);
    world.now += std::time::Duration::from_secs(60);
    world.report(&claim, "Aborted");
    let warnings = world.ask(&claim).events;
    world.run(600);

    let events: Vec<_> = warnings.iter().chain([&world.writes[0].event]).collect();
    let endings = ["no PersistentVolume refers to it", "is already selected for it", "a disk behind"];
    assert_eq!(events.len(), endings.len());
    for (NewEvent { message, .. }, ending) in events.into_iter().zip(endings) {
        assert!(message.len() <= 1024 && !message.contains(char::is_control), "{message:?}");
        assert!(message.ends_with(ending), "{message}");
    }
}
