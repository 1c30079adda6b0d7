//! Whether an installation works.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, Typed};
use berth_core::{Health, Installed, Origin, Survey, Timestamp};
use berth_gate::{RestoreWait, restore_wait};
use berth_model::{Pod, first_few, qualified_name};
use serde::Serialize;

/// Most holds are over well within this many seconds.
const LONG_HOLD: i64 = 60;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

type Finding = (Status, String);

pub(crate) fn all(cluster: &Cluster, origin: Option<&Origin>, survey: Option<&Survey>) -> Vec<Check> {
    let Some(origin) = origin else {
        return vec![Check {
            name: "installation",
            status: Status::Ok,
            message: "Manifests do not show whether Berth is installed.".into(),
        }];
    };
    let running = origin.controller.as_ref().filter(|installed| !installed.has_stopped);
    let unseen = origin.unreadable.iter().find(|(resource, _)| resource.starts_with("leases")).map(|(_, why)| why);
    let findings = match (running, unseen) {
        (_, Some(why)) => vec![("leader", (Status::Warning, format!("Cannot tell: {why}.")))],
        (None, _) => {
            let gates =
                cluster.all().any(Pod::has_gate).then(|| ("gated-pods", gated_pods(cluster, false, origin.read_at)));
            [without_leader(origin.controller.as_ref(), survey)].into_iter().chain(gates).collect()
        }
        (Some(installed), _) => vec![
            ("leader", (Status::Ok, format!("A replica leads, with the Lease {}.", installed.lease))),
            ("permissions", permissions(installed)),
            ("guest", guest(cluster, installed, survey)),
            ("gated-pods", gated_pods(cluster, installed.gate, origin.read_at)),
            ("webhook", webhook(installed, survey)),
        ],
    };
    findings.into_iter().map(|(name, (status, message))| Check { name, status, message }).collect()
}

fn without_leader(stopped: Option<&Installed>, survey: Option<&Survey>) -> (&'static str, Finding) {
    let has_webhook = survey.is_some_and(|survey| survey.has_webhook_configuration == Some(true));
    match (survey.and_then(|survey| survey.controllers.first()), stopped) {
        (Some(deployment), _) => (
            "leader",
            (
                Status::Failed,
                format!(
                    "No replica of the Deployment {deployment} leads. Its pods' status and logs say why; one that cannot read the cluster takes no Lease."
                ),
            ),
        ),
        (None, Some(stopped)) if has_webhook => (
            "leader",
            (
                Status::Failed,
                format!(
                    "The controller with the Lease {} has stopped, but its webhook is still configured.",
                    stopped.lease
                ),
            ),
        ),
        (None, Some(stopped)) => (
            "leader",
            (
                Status::Warning,
                format!(
                    "The controller with the Lease {} has stopped. If you removed Berth, delete that Lease.",
                    stopped.lease
                ),
            ),
        ),
        (None, None) => ("installation", (Status::Ok, "Berth's controller is not installed.".into())),
    }
}

fn permissions(installed: &Installed) -> Finding {
    let Some(Health { denied, unreadable }) = &installed.health else {
        return (
            Status::Warning,
            "The controller has not reported its permissions. It may be older than this command.".into(),
        );
    };
    let writes = denied.iter().filter(|permission| *permission != Health::PATCH_NODES).cloned();
    let lacking = Vec::from_iter(writes.chain(unreadable.iter().map(|resource| format!("read {resource}"))));
    if !lacking.is_empty() {
        (
            Status::Failed,
            format!("The controller cannot {}. Its log has the API server's words.", first_few(&lacking, 8)),
        )
    } else if !denied.is_empty() {
        (
            Status::Warning,
            "The controller may not patch nodes, so it protects none, and annotation rules do not follow the nodes."
                .into(),
        )
    } else {
        (Status::Ok, "The controller can read and write all that it needs.".into())
    }
}

fn guest(cluster: &Cluster, installed: &Installed, survey: Option<&Survey>) -> Finding {
    let said = survey.map_or(&[][..], |survey| &survey.schedulers);
    // An Event outlasts its pod. Of the schedulers that run outside a pod, only the last to speak counts.
    let speakers = said.iter().filter_map(|(namespace, name, digest)| match namespace.is_empty() {
        true => Some((None, digest)),
        false => cluster.get(namespace, name).is_some_and(Pod::is_active).then_some((Some((namespace, name)), digest)),
    });
    let digests = BTreeSet::from_iter(speakers.collect::<BTreeMap<_, _>>().into_values());
    match digests.iter().find(|digest| ***digest != installed.guest) {
        Some(other) => (
            Status::Failed,
            format!(
                "The controller runs the guest {}, and the scheduler {other}. Give both the same one, and restart the controller, which loads its guest only once.",
                installed.guest
            ),
        ),
        None if digests.is_empty() => {
            (Status::Ok, format!("The controller runs {}. No berth-scheduler has reported its guest.", installed.guest))
        }
        None => (Status::Ok, format!("The controller and the scheduler both run {}.", installed.guest)),
    }
}

fn gated_pods(cluster: &Cluster, is_lifting: bool, now: Timestamp) -> Finding {
    if let Err(why) = cluster.check_readable(&Pod::KIND.resource) {
        return (Status::Warning, format!("Cannot tell: {why}."));
    }
    let is_overdue = |pod: &Pod| matches!(restore_wait(cluster, pod), Some(RestoreWait::Gated(since)) if now.duration_since(since).as_secs() > LONG_HOLD);
    let left = cluster.all().filter(|pod: &&Pod| pod.has_gate() && (!is_lifting || is_overdue(pod)));
    let names = Vec::from_iter(left.map(|pod| qualified_name(&pod.metadata.namespace, &pod.metadata.name)));
    match first_few(&names, 3) {
        _ if names.is_empty() => (Status::Ok, "No pod is left gated.".into()),
        names if is_lifting => {
            (Status::Warning, format!("The gate has held {names} for over a minute. `berth explain -A` says why."))
        }
        names => (
            Status::Failed,
            format!(
                "No controller lifts the gate of {names}. Switch the gate on, or run `berth ungate -A`, after which a copy may land on a wrong node or start without its data."
            ),
        ),
    }
}

fn webhook(installed: &Installed, survey: Option<&Survey>) -> Finding {
    let Some(name) = &installed.webhook else {
        return (Status::Ok, "The controller serves no webhook, so only pods that bring the gate have it.".into());
    };
    match survey.and_then(|survey| Some((survey.webhook.as_ref()?, survey.has_webhook_configuration))) {
        None => (Status::Warning, "Only a live cluster can show whether the webhook is reached.".into()),
        Some((Ok(true), _)) => (Status::Ok, "A dry run of a pod came back gated.".into()),
        Some((_, Some(false))) => (
            Status::Failed,
            format!(
                "New pods are not gated: the MutatingWebhookConfiguration {name} is missing. Run `helm upgrade` again."
            ),
        ),
        Some((Ok(false), _)) => (
            Status::Failed,
            format!(
                "New pods are not gated: the API server does not reach the webhook {name}. Check its Service's endpoints, and \
                 that a firewall or NetworkPolicy lets the API server in. If it cannot reach pods, set gate.hostNetwork."
            ),
        ),
        Some((Err(why), _)) => (Status::Warning, format!("Cannot send a dry run of a pod: {why}")),
    }
}
