//! The table that says, from a claim's node and its Events, whether a release is safe and would help.

use std::time::Duration;

use berth_cluster::{MAX_MESSAGE, clip};
use berth_model::{Node, excerpt, topology_allows};
use jiff::Timestamp;

use crate::advice::Advice;
use crate::attempts::{Attempts, Progress};
use crate::case::Case;
use crate::decision::MAX_NAME;
use crate::elsewhere::{check_schedulers, other_node};
use crate::failure::{self, Failure, INFEASIBLE, Meaning};
use crate::history::RejectionCause;
use crate::reach::{self, Reach};
use crate::time::{self, PATIENCE};
use crate::{Decision, copying, redirect};

/// How long a copy must fail away from the source that it prefers, before it is taken there.
const PREFERRED_PATIENCE: Duration = Duration::from_mins(2);

/// A row of the table that allows a release.
pub(crate) struct ReleaseReason {
    pub(crate) why: String,
    pub(crate) not_before: Timestamp,
    pub(crate) rejects_node: Option<RejectionCause>,
    /// For a copy that is to go to the source that it only prefers: the node there, or why there is none.
    pub(crate) target: Option<Result<String, Refusal>>,
}

/// Why the node stays.
pub(crate) type Refusal = String;

pub(crate) fn find(
    case: &Case,
    name: &str,
    attempts: &Attempts,
    decision: &mut Decision,
) -> Result<ReleaseReason, Refusal> {
    let has_volume = attempts.report_volume(case) || case.history.volume_on.as_deref() == Some(name);
    match (case.node(name), attempts.progress(case)) {
        (_, Progress::Succeeded) => Err("the provisioner has made its volume".into()),
        (None, progress) => {
            let mut reason = for_lost_node(case, name, progress, decision);
            if has_volume {
                reason.why += "; the driver said that it holds a volume for the claim, so a disk is left behind";
            }
            Ok(reason)
        }
        (Some(_), progress) if has_volume => {
            let is_settled = matches!(progress, Progress::Failing { failure, .. } if failure.meaning == Meaning::Final);
            let advice = if is_settled { Advice::DeleteVolumeAndRelease } else { Advice::DeleteVolume };
            let why = "the driver said that it holds a volume for the claim, which a release would leak";
            Err(refuse(case, why, advice, case.after_grace(), decision))
        }
        (Some(node), Progress::Failing { since, last, failure }) => {
            // One failure and then silence says less than failures throughout.
            let patience =
                if time::after(since, PATIENCE) <= last { PATIENCE } else { failure::patience(case.provisioner()) };
            match for_preferred(case, name, &failure, since, decision) {
                Some(reason) => Ok(reason),
                None => for_failure(case, node, &failure, time::after(since, patience), decision),
            }
        }
        // The provisioner reports a start for such a claim too, and then leaves it.
        (Some(_), Progress::Unknown | Progress::Started { .. }) if case.claim.is_populated() => {
            Err(advise_recreating(case, name, "a populator fills the claim".into(), decision))
        }
        (Some(node), progress) => Err(leave_to_a_person(case, node, attempts, progress, decision)),
    }
}

fn after_grace(case: &Case, why: String) -> ReleaseReason {
    ReleaseReason { why, not_before: case.after_grace(), rejects_node: None, target: None }
}

fn for_lost_node(case: &Case, name: &str, progress: Progress, decision: &mut Decision) -> ReleaseReason {
    match progress {
        Progress::Failing { failure, .. } => {
            after_grace(case, format!("the node is gone, and provisioning failed with {}", describe(&failure)))
        }
        Progress::Started { last } | Progress::Unsettled { last } => {
            let patience = failure::patience(case.provisioner());
            let (minutes, not_before) = (patience.as_secs() / 60, time::after(last, patience).max(case.after_grace()));
            // Each new attempt puts the release off, and the provisioner may never stop.
            if case.after_grace() < last && case.now < not_before {
                let why = format!(
                    "it is gone, but attempts go on and may be left running. The claim is released once there has \
                     been no attempt for {minutes} minutes"
                );
                refuse(case, &why, Advice::EndCalls, case.now, decision);
            }
            let why = format!(
                "the node is gone, and its last attempt had {minutes} minutes to finish; it may have left a disk behind"
            );
            ReleaseReason { why, not_before, rejects_node: None, target: None }
        }
        _ if name.is_empty() => after_grace(case, "no node has an empty name".into()),
        _ => after_grace(case, "the node is gone, and no attempt is under way".into()),
    }
}

/// The node exists, and no call is running. `give_up_at` is for errors that do not say what is wrong.
fn for_failure(
    case: &Case,
    node: &Node,
    failure: &Failure,
    give_up_at: Timestamp,
    decision: &mut Decision,
) -> Result<ReleaseReason, Refusal> {
    let (name, error) = (&node.metadata.name, describe(failure));
    if is_about_earlier_node(case, node, failure) {
        let why = "the StorageClass allows it, but the provisioner has kept the topology of an earlier node";
        return Err(refuse(case, why, Advice::RestartProvisioner, case.after_grace(), decision));
    }
    if failure.meaning == Meaning::AboutNode {
        check_schedulers(case)?;
        // The driver may only be starting there, so the one possible node is soon tried again.
        let cause = if other_node(case, name).is_ok() { RejectionCause::GivenUp } else { RejectionCause::HandedBack };
        let why = format!("the provisioner cannot use that node, and did not call the driver: {error}");
        return Ok(ReleaseReason { rejects_node: Some(cause), ..after_grace(case, why) });
    }
    let reach = reach::ask(case, node, decision);
    let mut ask_for = |advice, why: &str| Err(refuse(case, why, advice, case.after_grace(), decision));
    match (reach, failure.meaning) {
        (Reach::No(place), _) => {
            check_schedulers(case)?;
            let why = format!("provisioning failed with {error}, and the node cannot reach the source: {place}");
            Ok(after_grace(case, why))
        }
        (_, Meaning::AboutClaim) => ask_for(
            Advice::CorrectClaim,
            &format!("the provisioner refuses the claim or its class, and did not call the driver: {error}"),
        ),
        (_, Meaning::Exhausted) => {
            ask_for(Advice::MakeRoom, "the storage is full, and this driver uses the same storage for every node")
        }
        (_, Meaning::Conflict) => Err("the provisioner lost a race for the source's finalizer, and tries again".into()),
        (Reach::Unknown(reason), _) => {
            check_schedulers(case)?;
            Err(format!("whether it can reach the source is unknown: {reason}"))
        }
        (Reach::Yes, _) => give_up(case, name, failure, give_up_at),
    }
}

/// The driver was taken to copy anywhere, and may turn out not to.
fn for_preferred(
    case: &Case,
    name: &str,
    failure: &Failure,
    since: Timestamp,
    decision: &mut Decision,
) -> Option<ReleaseReason> {
    (failure.meaning == Meaning::Final && redirect::applies(case)).then_some(())?;
    // A node that a required constraint rules out is left sooner.
    matches!(reach::ask(case, case.node(name)?, decision), Reach::Yes).then_some(())?;
    let target = Some(redirect::preferred_target(case, name, decision)?);
    let why = format!(
        "provisioning keeps failing with {} away from the source{}",
        describe(failure),
        redirect::avoidable(case)
    );
    Some(ReleaseReason {
        why,
        not_before: time::after(since, PREFERRED_PATIENCE).max(case.after_grace()),
        rejects_node: None,
        target,
    })
}

fn give_up(case: &Case, name: &str, failure: &Failure, at: Timestamp) -> Result<ReleaseReason, Refusal> {
    check_schedulers(case)?;
    let error = describe(failure);
    // Whether another node is feasible may change before it matters.
    if case.now < at {
        let why = format!(
            "provisioning will then have failed with {error} for long enough. The release also needs another node \
             to be feasible"
        );
        return Ok(ReleaseReason { why, not_before: at.max(case.after_grace()), rejects_node: None, target: None });
    }
    let other = other_node(case, name).map_err(|why| format!("provisioning fails with {error}, but {why}"))?;
    let why =
        format!("provisioning has failed for at least 10 minutes, last with {error}, and the node {other} is feasible");
    Ok(ReleaseReason { rejects_node: Some(RejectionCause::GivenUp), ..after_grace(case, why) })
}

/// From 6.0 a provisioner keeps a claim's topology until a call succeeds or fails for good.
fn is_about_earlier_node(case: &Case, node: &Node, failure: &Failure) -> bool {
    failure.meaning == Meaning::AboutNode
        && ["is not in allowed topologies", "is not in requisite"].iter().any(|words| failure.error.contains(words))
        && case.class().is_some_and(|class| topology_allows(&class.allowed_topologies, &node.metadata.labels))
}

/// The node exists, and a call may be running on it.
fn leave_to_a_person(
    case: &Case,
    node: &Node,
    attempts: &Attempts,
    progress: Progress,
    decision: &mut Decision,
) -> Refusal {
    let (mut state, advice) = match progress {
        Progress::Unknown if attempts.are_put_off() => {
            let minutes = failure::longest_pause(case.provisioner()).as_secs() / 60;
            let state = format!(
                "after {INFEASIBLE}, a provisioner of version 6.0 or later skips the claim for {minutes} minutes"
            );
            (state, Advice::RestartProvisioner)
        }
        Progress::Unknown => {
            ("no attempt on it has been reported, so one may be running".into(), Advice::StartProvisioner)
        }
        Progress::Started { .. } if attempts.lack_results() => {
            let state = "attempts start but their results are not reported, as happens after half an hour with a \
                 provisioner of version 5.1 or earlier";
            (state.into(), Advice::RestartProvisioner)
        }
        Progress::Started { .. } => ("an attempt has started and has no result yet".into(), Advice::FixDriver),
        _ => ("the last attempt failed in a way that may have left it running".into(), Advice::FixDriver),
    };
    if matches!(progress, Progress::Unsettled { .. }) && attempts.began_on_earlier_node(case) {
        state += ". After a timeout, a provisioner of version 6.0 or later still asks for the earlier node";
    }
    // On a suitable node a large copy may take long, and in a mass restore so may the provisioner's queue.
    let (why, allowance) = match reach::ask(case, node, decision) {
        Reach::No(place) => (format!("it cannot reach the source ({place}), but {state}"), case.settings.grace),
        _ if let Some(until) = copying::is_normal_until(case, attempts) => {
            return refuse(case, &state, advice, until, decision);
        }
        _ => (state, PATIENCE),
    };
    let warn_at = match progress {
        Progress::Started { last } if !attempts.lack_results() => time::after(last, allowance).max(case.after_grace()),
        Progress::Unknown if !attempts.are_put_off() => {
            time::after(case.seen.quiet_since, allowance).max(case.after_grace())
        }
        _ => case.after_grace(),
    };
    refuse(case, &why, advice, warn_at, decision)
}

/// Adds to why a populator's claim keeps its node, if that is a wrong one.
pub(crate) fn advise_recreating(case: &Case, node: &str, why: Refusal, decision: &mut Decision) -> Refusal {
    let fault = match case.node(node).map(|node| reach::ask(case, node, decision)) {
        None => "it is gone".into(),
        Some(Reach::No(place)) => format!("it cannot reach the source ({place})"),
        Some(Reach::Yes | Reach::Unknown(_)) => return why,
    };
    refuse(case, &format!("{fault}, but {why}"), Advice::RecreateClaim, case.after_grace(), decision)
}

/// Warns from the time `at`. If the Warning is too long, the reason is cut, and never the advice.
pub(crate) fn refuse(case: &Case, why: &str, advice: Advice, at: Timestamp, decision: &mut Decision) -> Refusal {
    let advice = format!(". {}", advice.text(case.cluster, case.claim));
    if case.now < at {
        decision.wake_at(at);
    } else {
        let node = show(case.claim.selected_node().unwrap_or_default());
        let reason = clip(&format!("Keeping the node {node}: {why}"), MAX_MESSAGE.saturating_sub(advice.len()));
        decision.events.push(case.warning("ReleaseRefused", &(reason + &advice)));
    }
    format!("{why}{advice}")
}

pub(crate) fn show(node: &str) -> String {
    if node.is_empty() { "\"\" (the annotation is empty)".into() } else { clip(node, MAX_NAME) }
}

fn describe(failure: &Failure) -> String {
    match failure.code.filter(|_| !failure.meaning.precedes_call()) {
        Some(code) => excerpt(code, 40),
        None => format!("\"{}\"", excerpt(failure.error, 300)),
    }
}
