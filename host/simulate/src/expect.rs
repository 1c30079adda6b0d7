//! Holds a run against what the scenario expects of it.

use berth_cluster::{Cluster, Object, Typed};
use berth_model::{Claim, Pod, excerpt};

use crate::actors::kubelet::{RUNNING, obstacle};
use crate::actors::scheduler::Scheduler;
use crate::describe::counted;
use crate::scenario::format::{Expectation, ExpectedEvent, Pending};
use crate::world::{Key, World};
use crate::{Check, Time};

#[derive(Clone, Copy)]
enum When {
    At(Time),
    By(Time),
    Throughout(Time, Time),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    No,
    /// The object is not there yet, or the pod has had no attempt to give it a reason.
    TooEarly,
    Yes,
}

/// One thing that an expectation asks.
enum Condition<'a> {
    RunsOn(Option<&'a [String]>),
    Pending(&'a str),
    Attempts(u32),
    Bound(bool),
    BoundTo(&'a str),
    Annotation(&'a str, Option<&'a str>),
    Event(&'a ExpectedEvent),
}

pub(crate) struct Watch<'a> {
    pub subject: Key,
    conditions: Vec<Condition<'a>>,
    when: When,
    decided: bool,
    pub check: Check,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(cluster: &Cluster, line: u64, given: &'a Expectation, end: Time) -> Result<Self, String> {
        let subject = match (&given.pod, &given.claim) {
            (Some(name), _) => Key::named(Pod::KIND, name),
            (_, Some(name)) => Key::named(Claim::KIND, name),
            _ => Key::parse(cluster, given.object.as_deref().unwrap_or_default())?,
        };
        let (when, time) = match (given.at, given.by, given.from, given.until) {
            (Some(at), ..) => (When::At(at), format!("at {at}")),
            (_, Some(by), ..) => (When::By(by), format!("by {by}")),
            (.., Some(from), Some(until)) => (When::Throughout(from, until), format!("from {from} until {until}")),
            (.., Some(from), None) => (When::Throughout(from, end), format!("from {from} on")),
            (.., Some(until)) => (When::Throughout(Time::ZERO, until), format!("until {until}")),
            _ => (When::At(end), "at the end".into()),
        };
        let conditions = conditions(given);
        let wanted: Vec<String> = conditions.iter().map(Condition::describe).collect();
        let expected = format!("{time}: {subject} {}", wanted.join(" and "));
        let check = Check { line, passed: false, expected, actual: String::new(), time: end, met_late: None };
        Ok(Self { subject, conditions, when, decided: false, check })
    }

    /// Looks at a world that has settled, and stays as it is until just before `next`.
    pub(crate) fn look(&mut self, world: &World, scheduler: &Scheduler, next: Time) {
        let now = world.now;
        let (from, until) = match self.when {
            When::At(time) => (time, time),
            When::By(time) => (Time::ZERO, time),
            When::Throughout(from, until) => (from, until),
        };
        let may_be_late =
            !self.check.passed && self.check.met_late.is_none() && !matches!(self.when, When::Throughout(..));
        if next <= from || self.decided && !may_be_late {
            return;
        }
        let (holds, actual) = self.judge(world, scheduler);
        if self.decided {
            self.check.met_late = (holds == Holds::Yes).then_some(now);
            return;
        }
        let is_settled_early = match self.when {
            When::By(_) => holds == Holds::Yes,
            When::At(_) | When::Throughout(..) => holds == Holds::No,
        };
        if is_settled_early || until < next {
            let time = if is_settled_early { now.max(from) } else { until };
            (self.decided, self.check.passed, self.check.actual, self.check.time) =
                (true, holds == Holds::Yes, actual, time);
        }
    }

    fn judge(&self, world: &World, scheduler: &Scheduler) -> (Holds, String) {
        let Some(object) = world.object(&self.subject) else {
            let existed = world.known.contains(&self.subject);
            return (if existed { Holds::No } else { Holds::TooEarly }, "it does not exist".into());
        };
        let (holds, mut found): (Vec<Holds>, Vec<String>) =
            self.conditions.iter().map(|condition| condition.judge(world, scheduler, &self.subject, object)).unzip();
        found.dedup();
        (holds.into_iter().min().unwrap_or(Holds::Yes), found.join("; "))
    }
}

/// The node that a pod runs on, or why it does not. The reason is empty before the first attempt ends.
pub(crate) fn pod_state<'a>(world: &World, scheduler: &Scheduler, key: &Key, pod: &'a Pod) -> Result<&'a str, String> {
    match pod.spec.node_name.as_str() {
        _ if pod.is_finished() => Err(format!("its phase is {}", pod.status.phase)),
        "" => Err(scheduler.record(key).map(|record| record.message.clone()).unwrap_or_default()),
        node if pod.status.phase == RUNNING => Ok(node),
        _ => Err(obstacle(&world.cluster, pod).unwrap_or_default()),
    }
}

fn conditions(given: &Expectation) -> Vec<Condition<'_>> {
    let pending = given.pending.as_ref().map(|pending| match pending {
        Pending::Is(false) => Condition::RunsOn(None),
        Pending::Is(true) => Condition::Pending(""),
        Pending::Because(reason) => Condition::Pending(reason),
    });
    let single = [
        given.node.as_ref().map(|nodes| Condition::RunsOn(nodes.names())),
        pending,
        given.attempts.map(Condition::Attempts),
        given.bound.map(Condition::Bound),
        given.volume.as_deref().map(Condition::BoundTo),
        given.event.as_ref().map(Condition::Event),
    ];
    let annotations =
        given.annotations.iter().flatten().map(|(key, value)| Condition::Annotation(key, value.as_deref()));
    single.into_iter().flatten().chain(annotations).collect()
}

impl Condition<'_> {
    fn describe(&self) -> String {
        let saying = |text: &str| if text.is_empty() { String::new() } else { format!(" with {text:?}") };
        match *self {
            Self::RunsOn(None) => "runs".into(),
            Self::RunsOn(Some(nodes)) => format!("runs on {}", nodes.join(" or ")),
            Self::Pending(reason) => format!("is pending{}", saying(reason)),
            Self::Attempts(count) => format!("has had {}", counted(count, "attempt")),
            Self::Bound(true) => "is bound".into(),
            Self::Bound(false) => "is not bound".into(),
            Self::BoundTo(volume) => format!("is bound to pv/{volume}"),
            Self::Annotation(key, None) => format!("has no {key}"),
            Self::Annotation(key, Some("*")) => format!("has {key}"),
            Self::Annotation(key, Some(pattern)) => format!("has {key} = {pattern}"),
            Self::Event(ExpectedEvent { reason, message, count }) => match count {
                None => format!("has the Event {reason}{}", saying(message)),
                Some(0) => format!("has no Event {reason}{}", saying(message)),
                Some(count) => format!("has had the Event {reason}{} {}", saying(message), counted(*count, "time")),
            },
        }
    }

    fn judge(&self, world: &World, scheduler: &Scheduler, key: &Key, object: &Object) -> (Holds, String) {
        let state = || object.as_typed().map_or(Err(String::new()), |pod| pod_state(world, scheduler, key, pod));
        let volume = object.as_typed::<Claim>().filter(|claim| claim.is_bound()).map(|claim| &claim.spec.volume_name);
        let binding = || volume.map_or_else(|| "not bound".into(), |name| format!("bound to pv/{name}"));
        let (holds, actual) = match *self {
            Self::RunsOn(nodes) => {
                let state = state();
                let is_listed = |node: &&str| nodes.is_none_or(|nodes| nodes.iter().any(|listed| listed == node));
                (state.as_ref().is_ok_and(is_listed), describe_state(state))
            }
            Self::Pending(wanted) => match state() {
                Err(reason) if reason.is_empty() && !wanted.is_empty() => {
                    return (Holds::TooEarly, describe_state(Err(reason)));
                }
                state => (state.as_ref().is_err_and(|reason| reason.contains(wanted)), describe_state(state)),
            },
            Self::Attempts(wanted) => {
                let attempts = scheduler.record(key).map_or(0, |record| record.attempts);
                (attempts == wanted, counted(attempts, "attempt"))
            }
            Self::Bound(wanted) => (volume.is_some() == wanted, binding()),
            Self::BoundTo(wanted) => (volume.is_some_and(|name| name == wanted), binding()),
            Self::Annotation(name, pattern) => match object.metadata().annotations.get(name) {
                Some(value) => {
                    (pattern.is_some_and(|pattern| fits(pattern, value)), format!("{name} = {}", excerpt(value, 200)))
                }
                None => (pattern.is_none(), format!("no {name}")),
            },
            Self::Event(wanted) => judge_events(world, object, wanted),
        };
        (if holds { Holds::Yes } else { Holds::No }, actual)
    }
}

fn describe_state(state: Result<&str, String>) -> String {
    match state {
        Ok(node) => format!("running on {node}"),
        Err(reason) if reason.is_empty() => "pending, with no attempt finished".into(),
        Err(reason) => format!("pending ({reason})"),
    }
}

fn judge_events(world: &World, object: &Object, wanted: &ExpectedEvent) -> (bool, String) {
    let events = || world.cluster.events_about(&object.kind().name, object.metadata());
    let of_reason = || events().filter(|event| event.reason == wanted.reason);
    let matching = of_reason().filter(|event| event.message.contains(&wanted.message));
    let count: u64 = matching.map(|event| u64::from(event.count.max(1).unsigned_abs())).sum();
    let actual = match of_reason().next() {
        Some(_) if count > 0 => format!("the Event {} {}", wanted.reason, counted(count, "time")),
        Some(other) => format!("the Event {} says {:?}", wanted.reason, other.message),
        None => format!("no Event {}", wanted.reason),
    };
    (wanted.count.map_or(count > 0, |wanted| count == u64::from(wanted)), actual)
}

/// In a pattern, `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text) in [("", ""), ("*", ""), ("n1", "n1"), ("*n1*", "[n1]"), ("a*b*c", "abxc")] {
            assert!(fits(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("n1", "n10"), ("*n1", "n10"), ("ab*ba", "aba"), ("*b*a*", "ab")] {
            assert!(!fits(pattern, text), "{pattern} {text}");
        }
    }
}
