//! Removes what a trial made. It goes by what is in the trial's namespace, so it works from wherever the trial stopped.

use std::time::Duration;

use berth_cluster::{Kind, Typed};
use berth_live::{Api, Scope};
use berth_model::{Claim, Namespace, Snapshot, SnapshotContent, Volume};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::claims::{self, POLL, State};
use crate::plan::list;
use crate::run::SOURCE;
use crate::{Error, Plan, Progress, typed};

/// How much longer a call that is still running is waited for.
const PATIENCE: Duration = Duration::from_secs(30);

/// Gives a sentence for each thing that is left.
pub(crate) async fn run(api: &Api, plan: &Plan, say: Progress<'_>) -> Result<Vec<String>, Error> {
    let namespace = &plan.namespace;
    let scope = Scope { namespace: namespace.clone(), ..Scope::all(Claim::KIND) };
    let all = api.list_all(&scope).await?.iter().flatten().map(typed).collect::<Result<Vec<Claim>, _>>()?;
    let (source, others): (Vec<_>, Vec<_>) = all.iter().partition(|claim| claim.metadata.name == SOURCE);
    // A copy that is still being made needs its source, and a snapshot holds on to its claim.
    let mut left = remove_claims(api, plan, &others).await?;
    if left.is_empty() {
        left.extend(remove_snapshot(api, plan).await?);
    }
    if left.is_empty() {
        left = remove_claims(api, plan, &source).await?;
    }
    // A provisioner may have finished a call just as its claim was deleted.
    let is_late = |volume: &Volume| all.iter().any(|claim| claims::is_made_for(volume, claim));
    for volume in if left.is_empty() { list(api).await? } else { Vec::new() }.iter().filter(|volume| is_late(volume)) {
        make_deletable(api, volume).await?;
        left.extend(await_deletion(api, plan, Volume::KIND, "", &volume.metadata.name).await?);
    }
    if left.is_empty() {
        api.delete(Namespace::KIND, "", namespace).await?;
        say(&format!("Deleted the volumes, the snapshot and the namespace {namespace}."));
    } else {
        left.push(format!(
            "So the namespace {namespace} is left, with whatever is still in it. Once the above is settled, set \
             persistentVolumeReclaimPolicy: Delete on the test's own volumes and deletionPolicy: Delete on its \
             VolumeSnapshotContent, and delete the namespace."
        ));
    }
    Ok(left)
}

async fn remove_claims(api: &Api, plan: &Plan, claims: &[&Claim]) -> Result<Vec<String>, Error> {
    Ok(try_join_all(claims.iter().map(|claim| remove_claim(api, plan, &claim.metadata.name)))
        .await?
        .into_iter()
        .flatten()
        .collect())
}

async fn remove_claim(api: &Api, plan: &Plan, name: &str) -> Result<Option<String>, Error> {
    let deadline = Instant::now() + PATIENCE.min(plan.options.timeout);
    let volume = match claims::settle(api, plan, name, || Instant::now() >= deadline).await? {
        State::Made(volume) => Some(volume),
        State::Failed(..) | State::FailedOnce(_) | State::Untouched => None,
        State::Open(_) => {
            return Ok(Some(format!(
                "The claim {name} is left: its driver may still be making the volume, which would leak without the claim."
            )));
        }
        State::Foreign(volume) => {
            return Ok(Some(format!(
                "The claim {name} is left: Kubernetes bound it to the volume {volume}, which is not the test's, and which \
                 deleting the claim could destroy. Set persistentVolumeReclaimPolicy: Retain on that volume first."
            )));
        }
    };
    if let Some(volume) = &volume {
        make_deletable(api, volume).await?;
    }
    api.delete(Claim::KIND, &plan.namespace, name).await?;
    match volume {
        Some(volume) => await_deletion(api, plan, Volume::KIND, "", &volume.metadata.name).await,
        None => await_deletion(api, plan, Claim::KIND, &plan.namespace, name).await,
    }
}

/// The UID is the precondition, since the volume's controllers keep updating it.
async fn make_deletable(api: &Api, Volume { metadata, .. }: &Volume) -> Result<(), Error> {
    let patch = json!({"metadata": {"uid": metadata.uid}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    unless_gone(api.patch(Volume::KIND, "", &metadata.name, &patch).await).map(drop)
}

async fn remove_snapshot(api: &Api, plan: &Plan) -> Result<Option<String>, Error> {
    let deadline = Instant::now() + PATIENCE.min(plan.options.timeout);
    // Its content may be on the way, and would be retained if it came only after the snapshot had gone.
    let snapshot = loop {
        let Some(found) = unless_gone(api.get(Snapshot::KIND, &plan.namespace, SOURCE).await)? else { return Ok(None) };
        let snapshot: Snapshot = typed(&found)?;
        if snapshot.status.ready_to_use || Instant::now() >= deadline {
            break snapshot;
        }
        sleep(POLL).await;
    };
    let mut contents: Vec<SnapshotContent> = list(api).await?;
    contents.retain(|content| content.spec.volume_snapshot_ref.uid == snapshot.metadata.uid);
    for content in &contents {
        let patch = json!({"metadata": {"uid": content.metadata.uid}, "spec": {"deletionPolicy": "Delete"}});
        api.patch(SnapshotContent::KIND, "", &content.metadata.name, &patch).await?;
    }
    api.delete(Snapshot::KIND, &plan.namespace, SOURCE).await?;
    match contents.first() {
        Some(content) => await_deletion(api, plan, SnapshotContent::KIND, "", &content.metadata.name).await,
        None => await_deletion(api, plan, Snapshot::KIND, &plan.namespace, SOURCE).await,
    }
}

async fn await_deletion(
    api: &Api,
    plan: &Plan,
    kind: &Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<String>, Error> {
    let deadline = plan.deadline();
    while unless_gone(api.get(kind, namespace, name).await)?.is_some() {
        if Instant::now() >= deadline {
            return Ok(Some(format!(
                "The {} {name} is left: it was not deleted in time. Its Events say why.",
                kind.name
            )));
        }
        sleep(POLL).await;
    }
    Ok(None)
}

fn unless_gone<T>(answer: Result<T, berth_live::Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.code() == Some(404) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}
