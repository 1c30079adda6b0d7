//! What came of a scenario. This is also the shape of `-o json`.
//!
//! Text is as the scenario and its objects gave it: pass it through `printable` before showing it.

use serde::Serialize;

use crate::Time;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub name: String,
    pub file: String,
    pub line: u64,
    pub passed: bool,
    pub duration: Time,
    pub expectations: Vec<Check>,
    /// How each pod that had to wait ended up.
    pub pods: Vec<PodOutcome>,
    pub timeline: Vec<Entry>,
    pub warnings: Vec<String>,
}

/// An expectation, and how it fared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub line: u64,
    pub passed: bool,
    pub expected: String,
    pub actual: String,
    /// When `actual` was seen.
    pub time: Time,
    /// When what was expected came about, if that was too late.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub met_late: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodOutcome {
    pub namespace: String,
    pub name: String,
    /// Where it runs, if it does.
    pub node: Option<String>,
    /// When it started.
    pub started: Option<Time>,
    /// Why it does not run. Empty if it does.
    pub message: String,
    pub attempts: u32,
}

/// One line of the timeline.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub time: Time,
    pub actor: Actor,
    /// Such as `pod/app`. Empty if the line is about the actor itself.
    pub object: String,
    /// Set on the result of an attempt to schedule a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    pub text: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "&str")]
pub enum Actor {
    Step,
    Queue,
    Scheduler,
    /// Kubernetes' volume controller.
    Binder,
    Provisioner,
    Kubelet,
    Controller,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Plain,
    Good,
    Bad,
}

impl From<Actor> for &str {
    fn from(actor: Actor) -> Self {
        match actor {
            Actor::Step => "step",
            Actor::Queue => "queue",
            Actor::Scheduler => "scheduler",
            Actor::Binder => "binder",
            Actor::Provisioner => "provisioner",
            Actor::Kubelet => "kubelet",
            Actor::Controller => "controller",
        }
    }
}

impl Check {
    /// What was seen instead, and when.
    pub fn finding(&self) -> String {
        let late = self.met_late.map(|time| format!("; as expected only from {time}")).unwrap_or_default();
        format!("at {}: {}{late}", self.time, self.actual)
    }
}

impl Entry {
    /// The text, with the attempt's number before it.
    pub fn sentence(&self) -> String {
        self.attempt.map_or_else(|| self.text.clone(), |number| format!("attempt {number}: {}", self.text))
    }
}
