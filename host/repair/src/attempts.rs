//! What a claim's Events tell of the provisioner's attempts.

use berth_cluster::Typed;
use berth_model::annotations::WRITTEN_AT;
use berth_model::{Claim, Event, Metadata};
use jiff::Timestamp;

use crate::case::Case;
use crate::failure::{Failure, Meaning};
use crate::time;

/// From least to most reason to leave the claim alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Failed(Meaning),
    Started,
    Succeeded,
}

const UNSETTLED: Outcome = Outcome::Failed(Meaning::MayBeRunning);

/// Where provisioning stands on the claim's present node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress<'a> {
    /// No Event, or only the end of an attempt on an earlier node.
    Unknown,
    Started {
        last: Timestamp,
    },
    /// It failed in a way that may have left the call running.
    Unsettled {
        last: Timestamp,
    },
    /// No call is running, and each since that time has failed.
    Failing {
        since: Timestamp,
        last: Timestamp,
        failure: Failure<'a>,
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

#[derive(Clone, Copy)]
struct Report<'a> {
    event: &'a Event,
    outcome: Outcome,
    failure: Failure<'a>,
    first: Timestamp,
    last: Timestamp,
}

impl HandBack<'_> {
    /// Whether the claim's present node was stored before the Event, and so was never taken away.
    pub(crate) fn left_node(&self, claim: &Claim) -> bool {
        written_at(&claim.metadata).is_some_and(|selected| Some(selected) < written_at(&self.event.metadata))
    }
}

/// A claim's provisioning Events, oldest first.
pub(crate) struct Attempts<'a>(Vec<Report<'a>>);

impl<'a> Attempts<'a> {
    pub(crate) fn of(case: &Case<'a>) -> Self {
        let events = case.cluster.events_about(&Claim::KIND.name, &case.claim.metadata);
        let report = |event| Report::new(event, case);
        let mut reports: Vec<_> = events.filter(|event| event.is_about_provisioning()).map(report).collect();
        reports.retain(|report| !report.means(Meaning::NoAttempt));
        // An attempt often starts and fails within one second, which is all that the times resolve.
        reports.sort_by_key(|report| (report.last.as_second(), report.arrival(), report.outcome));
        Self(reports)
    }

    pub(crate) fn latest_time(&self) -> Option<Timestamp> {
        self.0.iter().map(|report| report.last).max()
    }

    /// The latest error, as the provisioner worded it.
    pub(crate) fn latest_error(&self) -> Option<&'a str> {
        self.results().rfind(|report| report.outcome != Outcome::Succeeded).map(|report| report.event.message.as_str())
    }

    pub(crate) fn progress(&self, case: &Case) -> Progress<'a> {
        let Some(latest) = self.overtaken().or(self.unanswered_start()).or(self.0.last()) else {
            return Progress::Unknown;
        };
        let Report { outcome, failure, last, .. } = *self.open_call_before(latest, case).unwrap_or(latest);
        match outcome {
            Outcome::Succeeded => Progress::Succeeded,
            Outcome::Started => Progress::Started { last },
            UNSETTLED => Progress::Unsettled { last },
            Outcome::Failed(_) if latest.predates_selection(case) => Progress::Unknown,
            // A single one is taken for a hand-back, after which the present node is a new choice.
            Outcome::Failed(Meaning::Exhausted) if latest.count() < 2 => Progress::Unknown,
            Outcome::Failed(_) => Progress::Failing { since: self.failing_since(latest, case), last, failure },
        }
    }

    /// As [`Self::progress`], but a retry that is under way does not hide the failure before it.
    pub(crate) fn standing(&self, case: &Case) -> Progress<'a> {
        let progress = self.progress(case);
        let results = Self(self.results().filter(|report| !report.predates_selection(case)).copied().collect());
        match (progress, results.progress(case)) {
            (Progress::Started { .. }, failed @ (Progress::Failing { .. } | Progress::Unsettled { .. })) => failed,
            _ => progress,
        }
    }

    /// Whether an attempt is under way on the present node, and none there has failed but by taking too long.
    pub(crate) fn are_only_slow(&self, case: &Case) -> bool {
        let latest =
            self.results().rfind(|report| !report.predates_selection(case) && !report.means(Meaning::Conflict));
        matches!(self.progress(case), Progress::Started { .. } | Progress::Unsettled { .. })
            && latest
                .is_none_or(|report| matches!(report.failure.code, Some("DeadlineExceeded" | "Aborted" | "Canceled")))
    }

    /// Whether an Event says that the driver holds a volume for the claim. Nothing that follows takes that back.
    pub(crate) fn report_volume(&self, case: &Case) -> bool {
        self.0.iter().any(|report| report.means(Meaning::VolumeExists) && !report.predates_selection(case))
    }

    /// Whether the provisioner's latest result says so too, and so is renewed before it expires.
    pub(crate) fn keep_reporting_volume(&self) -> bool {
        self.results().next_back().is_some_and(|report| report.means(Meaning::VolumeExists))
    }

    /// Sidecars up to 5.1 have one rate limit for all of a claim's Events, which the starts use up.
    pub(crate) fn lack_results(&self) -> bool {
        let starts = self.0.iter().filter(|report| report.outcome == Outcome::Started);
        starts.map(Report::count).sum::<i64>() > self.results().map(Report::count).sum::<i64>() + 1
    }

    /// Whether calls were left open before the claim got its present node.
    pub(crate) fn began_on_earlier_node(&self, case: &Case) -> bool {
        self.0.iter().any(|report| report.outcome == UNSETTLED && Some(report.first) < case.history.freed_at)
    }

    /// Whether the latest result is one after which a provisioner from 6.0 skips the claim.
    pub(crate) fn are_put_off(&self) -> bool {
        self.results().next_back().is_some_and(|report| report.failure.is_infeasible())
    }

    pub(crate) fn hand_back(&self, case: &Case) -> Option<HandBack<'a>> {
        let position = self.0.iter().rposition(|report| report.means(Meaning::Exhausted))?;
        let Report { event, last, .. } = self.0[position];
        let is_latest = position + 1 == self.0.len() && self.unanswered_start().is_none();
        (Some(last) > case.history.freed_at).then_some(HandBack { event, at: last, is_latest })
    }

    fn results(&self) -> impl DoubleEndedIterator<Item = &Report<'a>> {
        self.0.iter().filter(|report| report.outcome != Outcome::Started)
    }

    /// A failure that did not reach the driver says nothing of the last call that did.
    fn open_call_before(&self, latest: &Report, case: &Case) -> Option<&Report<'a>> {
        let call = self.results().rfind(|report| !report.precedes_call()).filter(|_| latest.precedes_call())?;
        (call.outcome == UNSETTLED && !call.predates_selection(case)).then_some(call)
    }

    /// An open attempt that was reported last, though by a clock that is behind.
    fn overtaken(&self) -> Option<&Report<'a>> {
        let latest = self.0.last().filter(|latest| !latest.is_open())?;
        self.0.iter().rfind(|report| report.is_open() && report.arrival() > latest.arrival())
    }

    /// A start in the same second as the latest result, if fewer attempts have ended than started.
    ///
    /// That holds only until the result is repeated. A provisioner drops Events when many claims fail at once, and its
    /// counts then differ for ever.
    fn unanswered_start(&self) -> Option<&Report<'a>> {
        let latest = self.0.last().filter(|latest| latest.outcome != Outcome::Succeeded)?;
        let start = self.0.iter().rfind(|report| report.outcome == Outcome::Started)?;
        let results = self.results().filter(|report| report.last >= start.first);
        let is_tie = start.last.as_second() == latest.last.as_second();
        let is_repeated = time::created(&latest.event.metadata).is_some_and(|stored| stored < latest.last);
        (is_tie && !is_repeated && start.count() > results.map(Report::count).sum()).then_some(start)
    }

    fn failing_since(&self, latest: &Report, case: &Case) -> Timestamp {
        let is_alike = |report: &&Report| report.outcome == latest.outcome;
        let current = || self.0.iter().filter(is_alike).filter(|report| !report.predates_selection(case));
        let first = current().map(|report| report.first).min().unwrap_or(latest.first);
        let others = self.results().filter(|report| !is_alike(report) && !report.means(Meaning::Conflict));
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
    fn new(event: &'a Event, case: &Case) -> Self {
        let repeated = event.series.as_ref().map_or("", |series| &series.last_observed_time);
        let times = [&event.first_timestamp, &event.event_time, &event.last_timestamp, repeated].map(time::parse);
        let times = || times.into_iter().flatten();
        let created = time::created(&event.metadata).unwrap_or(case.seen.quiet_since);
        let (first, last) = (times().min().unwrap_or(created), times().max().unwrap_or(created));
        let failure = Failure::read(case.provisioner(), &event.message);
        let outcome = match event.reason.as_str() {
            Event::PROVISIONING => Outcome::Started,
            Event::PROVISIONING_SUCCEEDED => Outcome::Succeeded,
            _ => Outcome::Failed(failure.meaning),
        };
        Self { event, outcome, failure, first, last }
    }

    fn means(&self, meaning: Meaning) -> bool {
        self.outcome == Outcome::Failed(meaning)
    }

    fn precedes_call(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(meaning) if meaning.precedes_call())
    }

    /// Whether a volume may yet come of it.
    fn is_open(&self) -> bool {
        !matches!(self.outcome, Outcome::Failed(_)) || self.outcome == UNSETTLED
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

pub(crate) fn written_at(object: &Metadata) -> Option<Timestamp> {
    object.annotations.get(WRITTEN_AT).and_then(time::parse)
}
