//! A fixed class: any update of a claim makes the provisioner retry, but a change of its class does not.

use berth_model::StorageClass;
use serde_json::json;

use crate::case::Case;
use crate::{Decision, Repair, time};

/// Differs whenever the class has been replaced or changed.
pub(crate) fn revision(class: &StorageClass) -> String {
    format!("{}/{}", class.metadata.uid, class.metadata.resource_version)
}

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    let Some(class) = case.class().filter(|class| class.can_provision() && case.settings.allows(Repair::Retry)) else {
        return;
    };
    let created = time::created(&class.metadata).zip(time::created(&case.claim.metadata));
    let is_newer = created.is_some_and(|(class, claim)| class > claim);
    let revision = revision(class);
    let is_due = match &case.history.retried_for {
        Some(earlier) => *earlier != revision,
        None => case.seen.class_changed || is_newer,
    };
    if is_due {
        let mut history = case.history.clone();
        history.retried_for = Some(revision);
        let why = format!(
            "so that the provisioner retries at once: the StorageClass {} is new or has changed",
            class.metadata.name
        );
        let event = case.event("ProvisioningRetried", &format!("Touched the claim {why}"));
        decision
            .propose(case.write(Repair::Retry, json!({}), &history, event), &format!("would touch the claim {why}"));
    }
}
