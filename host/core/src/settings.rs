//! What the operator can choose.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use berth_model::Pod;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repair {
    /// Gives the claims of a pod with `nodeName` that node, or a volume on it.
    Pin,
    /// Lists, for a while, a node on which provisioning was given up.
    Reject,
    /// Deletes a wrong `selected-node`.
    Release,
    /// Touches the pending claims of a class that changed.
    Retry,
    /// Records on a snapshot's content where its source volume is.
    Remember,
    /// Touches a claim that lost its node, if the scheduler missed that.
    Wake,
    /// Has a copy made in a zone whose nodes are all full.
    Provision,
    /// Moves a copy that no Berth scheduler will see to a node that reaches its source.
    Redirect,
    /// Marks a node that cannot be done without, so that autoscalers keep it.
    Protect,
}

impl Repair {
    pub const ALL: [Self; 9] = [
        Self::Pin,
        Self::Reject,
        Self::Release,
        Self::Retry,
        Self::Remember,
        Self::Wake,
        Self::Provision,
        Self::Redirect,
        Self::Protect,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pin => "pin",
            Self::Reject => "reject",
            Self::Release => "release",
            Self::Retry => "retry",
            Self::Remember => "remember",
            Self::Wake => "wake",
            Self::Provision => "provision",
            Self::Redirect => "redirect",
            Self::Protect => "protect",
        }
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Repair {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|repair| repair.name() == name);
        known
            .ok_or_else(|| format!("unknown repair {name:?}; expected one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How long a claim and its node must have been seen unchanged before a release.
    pub grace: Duration,
    /// The schedulers that run Berth. If the list is empty, the controller assumes that all of them do, unless
    /// `redirect` is on: then it assumes that none does.
    pub scheduler_names: Vec<String>,
    pub disabled: Vec<Repair>,
    /// Switches on the one repair that is off by default.
    pub redirect: bool,
    /// Makes `protect` also mark a node that alone holds a snapshot.
    pub protects_snapshots: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            grace: Duration::from_secs(30),
            scheduler_names: Vec::new(),
            disabled: Vec::new(),
            redirect: false,
            protects_snapshots: false,
        }
    }
}

impl Settings {
    pub fn allows(&self, repair: Repair) -> bool {
        !self.disabled.contains(&repair) && (repair != Repair::Redirect || self.redirect)
    }

    /// Whether the pod's scheduler runs Berth.
    pub fn serves(&self, pod: &Pod) -> bool {
        self.scheduler_names.is_empty() && !self.redirect
            || self.scheduler_names.iter().any(|name| name == pod.scheduler_name())
    }
}
