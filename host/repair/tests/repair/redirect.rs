use berth_model::annotations::SELECTED_NODE;
use berth_model::{Node, Pod, StorageClass};
use serde_json::json;

use crate::release::Place::OutOfReach;
use crate::release::stuck;
use crate::world::{STARTED, World};

type Change = fn(&mut World);

fn immediate(world: &mut World) {
    world.put::<StorageClass>("local", json!({"volumeBindingMode": "Immediate"}));
}

/// The node of a clone that failed on n1, ten minutes later.
fn outcome(change: Change) -> World {
    let mut world = stuck(OutOfReach);
    world.settings.redirect = true;
    world.report("data", "NotFound");
    change(&mut world);
    world.run(599);
    world
}

#[test]
fn a_copy_that_no_berth_scheduler_will_see_is_moved_to_its_source() {
    let table: [(&str, Change, Option<&str>); 11] = [
        ("another scheduler", |_| {}, Some("n2")),
        ("no pod", |w| w.delete::<Pod>("app"), Some("n2")),
        ("Immediate", immediate, Some("n2")),
        ("a gated pod", |w| w.put::<Pod>("app", json!({"spec": {"schedulingGates": [{"name": "a"}]}})), Some("n2")),
        ("its node is gone", |w| w.delete::<Node>("n1"), Some("n2")),
        ("handed back", |w| w.select(None), Some("n2")),
        ("Berth's pod", |w| w.settings.scheduler_names = vec!["default-scheduler".into()], None),
        ("a call may be running", |w| w.report("data", STARTED), Some("n1")),
        ("a volume exists", |w| w.report("data", "AlreadyExists"), Some("n1")),
        ("a helper", |w| w.claim("prime-uid-data", json!({})), Some("n1")),
        ("switched off", |w| w.settings.redirect = false, None),
    ];
    for (name, change, expected) in table {
        assert_eq!(outcome(change).selected(), expected, "{name}");
    }
}

#[test]
fn with_no_node_to_go_to_nothing_changes_and_a_person_is_warned() {
    let table: [Change; 3] = [
        |w| w.delete::<Node>("n2"),
        |w| w.put::<Node>("n2", json!({"spec": {"unschedulable": true}})),
        |w| {
            w.claim("logs", json!({"metadata": {"annotations": {SELECTED_NODE: "n1"}}}));
            w.report("logs", "succeeded");
            w.pod("app", "", &["data", "logs"]);
        },
    ];
    for change in table {
        let world = outcome(change);
        assert_eq!((world.selected(), &world.warnings), (Some("n1"), &vec!["RedirectRefused"]));
    }
}

#[test]
fn a_node_that_is_gone_is_released_even_with_no_node_to_go_to() {
    let world = outcome(|w| {
        w.delete::<Node>("n1");
        w.put::<Node>("n2", json!({"spec": {"unschedulable": true}}));
    });
    assert_eq!(world.selected(), None);
}
