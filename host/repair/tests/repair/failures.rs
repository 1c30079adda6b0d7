//! Each kind of failure, as each version of external-provisioner words it.

use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Claim, Event, Node, StorageClass};
use serde_json::json;

use crate::release::Place::{self, *};
use crate::release::stuck;
use crate::world::{DRIVER, STARTED, World};

const VERSIONS: [&str; 3] = [
    r#"failed to provision volume with StorageClass "local": "#,
    "",
    r#"(combined from similar events): failed to provision volume with StorageClass "local": "#,
];
const NO_TOPOLOGY: &str = "error generating accessibility requirements: no topology key found for node n1";
const NOT_READY: &str = "error getting handle for DataSource Type VolumeSnapshot by Name s: snapshot s is not Ready";

fn rpc(code: &str) -> String {
    format!("rpc error: code = {code} desc = no")
}

fn failing(place: Place, driver: &str, message: &str) -> World {
    let mut world = stuck(place);
    world.put::<StorageClass>("local", json!({"provisioner": driver}));
    world.put::<berth_model::Volume>("pv-source", json!({"spec": {"csi": {"driver": driver}}}));
    world.report("data", message);
    world
}

fn warning(world: &mut World) -> String {
    world.run(31);
    world.ask("data").events.pop().map(|warning| warning.message).unwrap_or_default()
}

#[test]
fn each_failure_is_read_as_its_provisioner_means_it() {
    // The seconds to a release if the node is gone, out of the source's reach, and within it.
    let (about_node, about_claim) = ([Some(30); 3], [Some(30), Some(30), None]);
    let (fatal, running, volume) = ([Some(30), Some(30), Some(600)], [Some(600), None, None], [Some(30), None, None]);
    let mut table = vec![
        (DRIVER, NO_TOPOLOGY.into(), about_node),
        (DRIVER, r#"failed to get target node: node "n1" not found"#.into(), about_node),
        (DRIVER, "failed to get selected CSINode n1: not found".into(), about_node),
        (DRIVER, r#"Operation cannot be fulfilled on persistentvolumeclaims "source": modified"#.into(), about_claim),
        ("rancher.io/local-path", "failed to create volume: create process timeout after 120 seconds".into(), fatal),
        (DRIVER, "failed to create volume: create process timeout after 120 seconds".into(), running),
        (DRIVER, rpc("AlreadyExists"), volume),
        (
            DRIVER,
            format!(
                "volume content source missing. cleanup of volume v failed, volume is orphaned: {}",
                rpc("Internal")
            ),
            volume,
        ),
        (
            DRIVER,
            format!("too small. Cleanup of volume v failed, volume is orphaned: {}", rpc("ResourceExhausted")),
            volume,
        ),
        (DRIVER, rpc("DeadlineExceeded"), running),
        (DRIVER, format!("{} {NO_TOPOLOGY}", rpc("DeadlineExceeded")), running),
        (
            DRIVER,
            format!(
                "Volume provisioning failed with infeasible error. Retries will be delayed. {}",
                rpc("InvalidArgument")
            ),
            fatal,
        ),
        // These wait 30 minutes between attempts, which is longer than the test looks.
        ("disk.csi.azure.com", rpc("Internal"), [None; 3]),
        ("disk.csi.azure.com", rpc("NotFound"), about_claim),
        ("ebs.csi.aws.com", rpc("Aborted"), [None; 3]),
    ];
    let codes = "DataLoss FailedPrecondition Internal InvalidArgument NotFound OutOfRange PermissionDenied \
                 Unauthenticated Unimplemented Unknown";
    table.extend(codes.split(' ').map(|code| (DRIVER, rpc(code), fatal)));
    let refusals = [
        NOT_READY,
        "failed to strip CSI Parameters of prefixed keys: found unknown parameter key",
        "failed to translate storage class: no",
        r#"fstype specified in parameters with both "fstype" and "csi.storage.k8s.io/fstype" keys"#,
        "claim Selector is not supported",
        "the PVC source not found for PVC data",
        "dataSourceRef namespace specified but the CrossNamespaceVolumeDataSource feature is disabled",
        "CSI driver does not support clone operations: controller CLONE_VOLUME capability is not reported",
        "failed to get name and namespace template from params: no",
        "failed to get default name and namespace template from params: no",
        r#"error resolving value "${x}": invalid tokens"#,
        "error getting secret s in namespace default: not found",
        r#"volumeattributesclasses.storage.k8s.io "gold" not found"#,
        "VAC gold referenced in PVC is for driver a which does not match driver name b",
        "a does not support block volume provisioning",
    ];
    table.extend(refusals.map(|text| (DRIVER, text.into(), about_claim)));
    for (driver, error, expected) in table {
        for version in VERSIONS {
            let message = format!("{version}{error}");
            let got = [Gone, OutOfReach, InReach].map(|place| failing(place, driver, &message).seconds_to_release());
            assert_eq!(got, expected, "{driver}: {message}");
        }
    }
}

#[test]
fn a_driver_that_waits_30_minutes_gets_35() {
    let mut world = failing(Gone, "ebs.csi.aws.com", "Aborted");
    world.run(1800);
    assert_eq!(world.seconds_to_release(), Some(300));

    let mut world = failing(InReach, "ebs.csi.aws.com", "NotFound");
    world.run(700);
    world.report("data", "NotFound");
    assert_eq!(world.seconds_to_release(), Some(0), "it has now failed for 10 minutes");
}

#[test]
fn a_node_that_the_provisioner_cannot_use_is_rejected_briefly_if_it_is_the_only_one() {
    for (has_other, wait) in [(true, "15m"), (false, "30s")] {
        let mut world = failing(InReach, DRIVER, NO_TOPOLOGY);
        if !has_other {
            world.delete::<Node>("n2");
        }
        assert_eq!(world.seconds_to_release(), Some(30));
        let message = &world.writes.last().unwrap().event.message;
        assert!(message.ends_with(&format!("n1 stays rejected for {wait}")), "{message}");
    }
}

#[test]
fn a_failure_before_the_call_does_not_settle_an_earlier_timeout() {
    for (place, expected) in [(Gone, Some(580)), (OutOfReach, None), (InReach, None)] {
        for later in [NO_TOPOLOGY, NOT_READY] {
            let mut world = failing(place, DRIVER, "DeadlineExceeded");
            world.run(20);
            world.report("data", later);
            assert_eq!(world.seconds_to_release(), expected, "{place:?}: {later}");
        }
    }
}

#[test]
fn a_volume_is_remembered_after_its_event_has_expired() {
    let mut world = failing(OutOfReach, DRIVER, "AlreadyExists");
    assert!(warning(&mut world).contains("Keep selected-node, and delete the claim's volume (usually pvc-uid-data)"));
    world.report("data", "NotFound");
    world.run(1);
    world.delete::<Event>("data.AlreadyExists");
    world.restart();
    assert_eq!(world.seconds_to_release(), None);
    assert!(warning(&mut world).ends_with(&format!("kubectl annotate pvc -n default data {SELECTED_NODE}-")));

    world.delete::<Node>("n1");
    assert_eq!(world.seconds_to_release(), Some(30));
    assert!(world.writes.last().unwrap().event.message.ends_with("a disk is left behind"));
}

#[test]
fn each_warning_says_what_is_safe() {
    let allowed =
        "error generating accessibility requirements: selected node 'n1' topology 'x' is not in allowed topologies";
    let table: [(&[&str], &str); 7] = [
        (&[NOT_READY], "snapshot s is not Ready\". No other node would help. Correct the claim"),
        (&["ResourceExhausted"; 2], "Make room"),
        (&["DeadlineExceeded"], "Keep selected-node"),
        (&[STARTED; 2], "5.1 or earlier. Restart the provisioner"),
        (&[allowed], "the topology of an earlier node. Restart the provisioner"),
        (
            &[&allowed.replace("allowed topologies", "requisite: [x]")],
            "the topology of an earlier node. Restart the provisioner",
        ),
        (&["AlreadyExists"], "a release would leak"),
    ];
    for (reports, expected) in table {
        let mut world = stuck(InReach);
        world.run(0);
        reports.iter().for_each(|outcome| world.report("data", outcome));
        let warning = warning(&mut world);
        assert!(warning.contains(expected) && !warning.contains("kubectl"), "{warning}");
        assert_eq!((world.seconds_to_release(), world.annotation("data", REJECTED_NODES)), (None, None));
    }
}

#[test]
fn what_a_provisioner_keeps_from_the_earlier_node_is_named() {
    for (code, expected) in [("InvalidArgument", "skips the claim"), ("DeadlineExceeded", "asks for the earlier node")]
    {
        let mut world = failing(Gone, DRIVER, code);
        assert!(world.seconds_to_release().is_some());
        world.select(Some("n2"));
        if code == "DeadlineExceeded" {
            world.report("data", code);
        }
        let warning = warning(&mut world);
        assert!(warning.contains(expected), "{warning}");
    }
}

#[test]
fn a_helper_keeps_its_node_unless_a_scheduler_would_choose_another() {
    for (prefix, has_pod, is_released) in [
        ("vs-prime-", false, false),
        ("tmp-pvc-", true, false),
        ("tmp-source-pvc-", false, false),
        ("tmp-source-pvc-", true, true),
    ] {
        let (mut world, helper) = (stuck(Gone), format!("{prefix}uid-data"));
        world.claim(&helper, json!({"metadata": {"annotations": {SELECTED_NODE: "n1"}}}));
        if has_pod {
            world.pod("source", "", &[&helper]);
        }
        assert_eq!(world.seconds_to_release(), None, "{prefix}");
        assert_eq!(world.cluster.get::<Claim>("default", &helper).unwrap().selected_node().is_none(), is_released);
        assert_eq!(warning(&mut world).contains("create it anew"), !is_released, "{prefix}");
    }
}

#[test]
fn the_volume_controllers_own_failures_change_nothing() {
    for text in [
        r#"storageclass.storage.k8s.io "local" not found"#,
        "no volume plugin matched name: kubernetes.io/typo",
        "error getting CSI name for In tree plugin a: no",
        "Error saving claim: Operation cannot be fulfilled",
    ] {
        for (earlier, expected) in [("NotFound", Some(30)), (STARTED, None)] {
            let mut world = failing(OutOfReach, DRIVER, earlier);
            world.report("data", text);
            assert_eq!(world.seconds_to_release(), expected, "{earlier}, then {text}");
        }
    }
}
