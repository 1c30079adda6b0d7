//! What a claim's Events tell of the provisioner's attempts.

use berth_cluster::Typed;
use berth_model::{Claim, Event, Metadata};
use jiff::Timestamp;

use crate::case::Case;
use crate::time;

/// Set by a host on its own copy of an object, from `managedFields`: when the API server stored a claim's
/// `selected-node`, or last stored an Event. It tells errors on an earlier node apart even after downtime.
pub const WRITTEN_AT: &str = "berth.sched/written-at";

const STARTED: &str = "Provisioning";
const FAILED: &str = "ProvisioningFailed";
const SUCCEEDED: &str = "ProvisioningSucceeded";

/// The gRPC codes after which no call is left running. Anything unrecognised counts as running.
const FINAL_CODES: [&str; 11] = [
    "AlreadyExists",
    "DataLoss",
    "FailedPrecondition",
    "Internal",
    "InvalidArgument",
    "NotFound",
    "OutOfRange",
    "PermissionDenied",
    "Unauthenticated",
    "Unimplemented",
    "Unknown",
];

/// Whether a repair can depend on this Event.
pub fn is_provisioning_event(event: &Event) -> bool {
    event.involved_object.kind == Claim::KIND.name && [STARTED, FAILED, SUCCEEDED].contains(&&*event.reason)
}

/// From least to most reason to leave the claim alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Final(&'static str),
    HandedBack,
    Unsettled,
    Started,
    Succeeded,
}

/// Where provisioning stands on the claim's present node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// No Event, or only the end of an attempt on an earlier node.
    Unknown,
    Started {
        last: Timestamp,
    },
    /// It failed in a way that may have left the call running.
    Unsettled {
        last: Timestamp,
    },
    /// Nothing but final errors since then.
    Failing {
        since: Timestamp,
        code: &'static str,
    },
    Succeeded,
}

/// The latest ResourceExhausted Event that the claim's history does not account for.
pub(crate) struct HandBack<'a> {
    pub(crate) event: &'a Event,
    pub(crate) at: Timestamp,
    /// Whether no attempt has started since.
    pub(crate) is_latest: bool,
}

struct Report<'a> {
    event: &'a Event,
    outcome: Outcome,
    first: Timestamp,
    last: Timestamp,
}

/// A claim's provisioning Events, oldest first.
pub(crate) struct Attempts<'a>(Vec<Report<'a>>);

impl<'a> Attempts<'a> {
    pub(crate) fn of(case: &Case<'a>) -> Self {
        let events = case.cluster.events_about(&Claim::KIND.name, &case.claim.metadata);
        let report = |event| Report::new(event, case.seen.quiet_since);
        let mut reports: Vec<_> = events.filter(|event| is_provisioning_event(event)).map(report).collect();
        // An attempt often starts and fails within one second, which is all that the times resolve.
        reports.sort_by_key(|report| (report.last.as_second(), report.arrival(), report.outcome));
        Self(reports)
    }

    pub(crate) fn latest_time(&self) -> Option<Timestamp> {
        self.0.iter().map(|report| report.last).max()
    }

    pub(crate) fn progress(&self, case: &Case) -> Progress {
        let Some(latest) = self.overtaken().or(self.unanswered_start()).or(self.0.last()) else {
            return Progress::Unknown;
        };
        match latest.outcome {
            Outcome::Succeeded => Progress::Succeeded,
            Outcome::Started => Progress::Started { last: latest.last },
            Outcome::Unsettled => Progress::Unsettled { last: latest.last },
            // The provisioner takes the node away after such an error, so the present one is a new choice.
            Outcome::HandedBack => Progress::Unknown,
            Outcome::Final(_) if latest.predates_selection(case) => Progress::Unknown,
            Outcome::Final(code) => Progress::Failing { since: self.failing_since(latest, case), code },
        }
    }

    pub(crate) fn hand_back(&self, case: &Case) -> Option<HandBack<'a>> {
        let position = self.0.iter().rposition(|report| report.outcome == Outcome::HandedBack)?;
        let Report { event, last, .. } = self.0[position];
        let is_latest = position + 1 == self.0.len() && self.unanswered_start().is_none();
        (Some(last) > case.history.freed_at).then_some(HandBack { event, at: last, is_latest })
    }

    /// An open attempt that was reported last, though by a clock that is behind.
    fn overtaken(&self) -> Option<&Report<'a>> {
        let latest = self.0.last().filter(|latest| latest.outcome < Outcome::Unsettled)?;
        self.0.iter().rfind(|report| report.outcome >= Outcome::Unsettled && report.arrival() > latest.arrival())
    }

    /// A start in the same second as the latest result, if fewer attempts have ended than started.
    fn unanswered_start(&self) -> Option<&Report<'a>> {
        let latest = self.0.last().filter(|latest| latest.outcome != Outcome::Succeeded)?;
        let start = self.0.iter().rfind(|report| report.outcome == Outcome::Started)?;
        let results = self.0.iter().filter(|report| report.outcome != Outcome::Started && report.last >= start.first);
        let is_tie = start.last.as_second() == latest.last.as_second();
        (is_tie && start.count() > results.map(Report::count).sum()).then_some(start)
    }

    fn failing_since(&self, latest: &Report, case: &Case) -> Timestamp {
        let is_final = |report: &&Report| matches!(report.outcome, Outcome::Final(_));
        let current = || self.0.iter().filter(is_final).filter(|report| !report.predates_selection(case));
        let first = current().map(|report| report.first).min().unwrap_or(latest.first);
        let others = self.0.iter().filter(|report| !is_final(report) && report.outcome != Outcome::Started);
        // Equal errors are merged into one Event, whichever node they came from.
        let selected_at = case.seen.selection.as_ref().and_then(|selection| {
            let is_old = |report: &Report| selection.earlier_events.contains_key(&report.event.metadata.name);
            current().any(is_old).then_some(selection.at)
        });
        let created = |report: &Report| time::created(&report.event.metadata);
        let stored_at =
            written_at(&case.claim.metadata).filter(|at| current().filter_map(created).any(|old| old < *at));
        others
            .map(|report| report.last)
            .chain(selected_at)
            .chain(stored_at)
            .chain(case.history.freed_at)
            .fold(first, Timestamp::max)
    }
}

impl<'a> Report<'a> {
    /// An Event with no time at all is taken to be from `fallback`.
    fn new(event: &'a Event, fallback: Timestamp) -> Self {
        let repeated = event.series.as_ref().map_or("", |series| &series.last_observed_time);
        let times = [&event.first_timestamp, &event.event_time, &event.last_timestamp, repeated].map(time::parse);
        let times = || times.into_iter().flatten();
        let created = time::created(&event.metadata).unwrap_or(fallback);
        let (first, last) = (times().min().unwrap_or(created), times().max().unwrap_or(created));
        Self { event, outcome: outcome(event), first, last }
    }

    /// Orders reports as the API server stored them, whatever the provisioner's clock says.
    fn arrival(&self) -> Option<u128> {
        self.event.metadata.resource_version.parse().ok()
    }

    fn count(&self) -> i64 {
        self.event.series.as_ref().map_or(0, |series| series.count).max(self.event.count).max(1).into()
    }

    fn predates_selection(&self, case: &Case) -> bool {
        let event = &self.event.metadata;
        let earlier = case.seen.selection.as_ref().and_then(|selection| selection.earlier_events.get(&event.name));
        Some(self.last) <= case.history.freed_at
            || written_at(event).is_some_and(|reported| Some(reported) < written_at(&case.claim.metadata))
            || earlier == Some(&event.resource_version)
    }
}

fn written_at(object: &Metadata) -> Option<Timestamp> {
    object.annotations.get(WRITTEN_AT).and_then(time::parse)
}

fn outcome(event: &Event) -> Outcome {
    // The first code is the call's own. A driver's description may quote others.
    let code = event.message.split_once("rpc error: code = ").and_then(|(_, rest)| rest.split_whitespace().next());
    match (event.reason.as_str(), code) {
        (STARTED, _) => Outcome::Started,
        (SUCCEEDED, _) => Outcome::Succeeded,
        (_, Some("ResourceExhausted")) => Outcome::HandedBack,
        (_, code) => {
            FINAL_CODES.into_iter().find(|known| Some(*known) == code).map_or(Outcome::Unsettled, Outcome::Final)
        }
    }
}
