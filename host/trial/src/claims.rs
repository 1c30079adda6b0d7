//! The trial's claims. Each is given its node directly, so no pod is needed.

use std::time::Duration;

use berth_cluster::Typed;
use berth_live::{Api, Scope};
use berth_model::annotations::{BOUND_BY_CONTROLLER, SELECTED_NODE, TEST_CLASS};
use berth_model::{Claim, Event, Node, Quantity, Volume, excerpt};
use berth_repair::{Failure, Meaning};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{Error, Plan, typed};

pub(crate) const POLL: Duration = Duration::from_millis(500);

/// Where provisioning stands.
pub(crate) enum State {
    Made(Box<Volume>),
    /// Kubernetes has bound the claim to the volume of this name, which was there before.
    Foreign(String),
    /// No call is running. The flag says whether the driver itself has refused, and not for lack of room.
    Failed(String, bool),
    /// One call has ended with this error, which may be a passing one.
    FailedOnce(String),
    /// A call may be running. With the latest error, if there is one.
    Open(Option<String>),
    /// No provisioner has reported an attempt.
    Untouched,
}

pub(crate) fn manifest(plan: &Plan, name: &str, node: &Node, size: Quantity, source: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": Claim::KIND.name,
        "metadata": {"name": name, "annotations": {SELECTED_NODE: node.metadata.name, TEST_CLASS: "true"}},
        "spec": {
            "storageClassName": plan.class.metadata.name,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": size}},
            "dataSource": source,
        },
    })
}

/// Waits until the claim has a volume or has failed for good, or it is time to give up.
pub(crate) async fn settle(api: &Api, plan: &Plan, name: &str, gives_up: impl Fn() -> bool) -> Result<State, Error> {
    loop {
        let state = state(api, plan, name).await?;
        if !matches!(state, State::FailedOnce(_) | State::Open(_) | State::Untouched) || gives_up() {
            return Ok(state);
        }
        sleep(POLL).await;
    }
}

async fn state(api: &Api, plan: &Plan, name: &str) -> Result<State, Error> {
    let scope = Scope {
        namespace: plan.namespace.clone(),
        fields: format!("involvedObject.name={name}"),
        ..Scope::all(Event::KIND)
    };
    let mut events = api.list_all(&scope).await?.iter().flatten().map(typed).collect::<Result<Vec<Event>, _>>()?;
    let claim: Claim = typed(&api.get(Claim::KIND, &plan.namespace, name).await?)?;
    if !claim.spec.volume_name.is_empty() {
        let volume = typed(&api.get(Volume::KIND, "", &claim.spec.volume_name).await?)?;
        return Ok(if is_made_for(&volume, &claim) {
            State::Made(volume.into())
        } else {
            State::Foreign(claim.spec.volume_name)
        });
    }
    events.retain(Event::is_about_provisioning);
    events.sort_by_key(|event| event.metadata.resource_version.parse::<u64>().ok());
    let Some(latest) = events.last() else { return Ok(State::Untouched) };
    if [Event::PROVISIONING, Event::PROVISIONING_SUCCEEDED].contains(&latest.reason.as_str()) {
        return Ok(State::Open(None));
    }
    let failure = Failure::read(plan.driver(), &latest.message);
    // Errors whose words differ, as by a request's ID, are separate Events.
    let earlier = events.iter().filter(|event| event.reason == Event::PROVISIONING_FAILED).count() > 1;
    let (error, is_sure) = (excerpt(failure.error, 300), earlier || latest.count > 1 || failure.is_infeasible());
    Ok(match failure.meaning {
        Meaning::Final | Meaning::AboutClaim | Meaning::AboutNode if !is_sure => State::FailedOnce(error),
        Meaning::Final => State::Failed(error, true),
        Meaning::AboutClaim | Meaning::AboutNode | Meaning::Exhausted => State::Failed(error, false),
        _ => State::Open(Some(error)),
    })
}

/// Kubernetes marks a volume that it has matched, and a provisioner reserves its own for the claim from the start.
pub(crate) fn is_made_for(volume: &Volume, claim: &Claim) -> bool {
    let is_reserved = volume.spec.claim_ref.as_ref().is_some_and(|owner| owner.uid == claim.metadata.uid);
    is_reserved && volume.metadata.annotations.get(BOUND_BY_CONTROLLER).is_none()
}
