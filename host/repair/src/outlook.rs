//! Advice that rests on the controller. It asks the repairs first, so that it promises nothing that they would not do.
//! `running` are the settings of the controller that is known to run.

use std::time::Duration;

use crate::case::Case;
use crate::{Decision, Repair, Settings, release};

const LEAVE_IT: &str = "Removing its selected-node by hand while provisioning runs can leak a volume";

/// For a claim whose selected node is a wrong one.
pub(crate) fn on_release(case: &Case, running: Option<&Settings>) -> String {
    let refusal = |settings: &Settings| {
        let (settings, mut decision) = (Settings { grace: Duration::ZERO, ..settings.clone() }, Decision::default());
        release::decide(&case.under(&settings), &mut decision);
        decision.refusal
    };
    let plain = Settings { disabled: Vec::new(), ..running.cloned().unwrap_or_default() };
    let redirects =
        || case.claim.source().is_some() && refusal(&Settings { redirect: true, ..plain.clone() }).is_none();
    let what = match (running.map(refusal), refusal(&plain)) {
        (Some(None), _) => "The controller is going to take the claim off that node".into(),
        (Some(Some(_)), None) => {
            "The controller keeps that node, since its --disable rules out a release. Change that flag".into()
        }
        (Some(Some(why)), Some(_)) if redirects() => {
            format!("The controller keeps that node: {why}. Give it the flag --redirect")
        }
        // That works whichever scheduler has the pod.
        (None, _) if redirects() => "Run `berth controller --redirect`, which takes the claim off that node".into(),
        (None, None) => "Run `berth controller`, which takes the claim off that node".into(),
        (_, Some(why)) => format!("As things stand, the controller would keep that node: {why}"),
    };
    format!("{what}. {LEAVE_IT}")
}

/// For a claim that could be made on the node that its pod names.
pub(crate) fn on_pin(running: Option<&Settings>) -> String {
    let first = match running {
        None => "Run `berth controller`",
        Some(settings) if settings.allows(Repair::Pin) => {
            "The controller selects that node within its grace period; if not, see its log"
        }
        Some(_) => "Remove --disable=pin from the controller's flags",
    };
    format!("{first}. Or recreate the pod with a node affinity in place of nodeName")
}

/// For a copy whose provisioner chooses a node blindly.
pub fn advice_on_blind_copy(running: Option<&Settings>) -> &'static str {
    match running {
        None => "`berth controller --redirect` selects the right node for it",
        Some(settings) if settings.allows(Repair::Redirect) => {
            "the controller selects the right node after the first failure"
        }
        Some(_) => "the controller selects the right node only if you give it the flag --redirect",
    }
}
