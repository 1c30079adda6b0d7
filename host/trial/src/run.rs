//! The trial itself: a source, a snapshot of it, and copies of both at the source and away from it.

use berth_cluster::Typed;
use berth_live::{Api, block_on};
use berth_model::annotations::TEST_CLASS;
use berth_model::{Claim, Namespace, Node, Quantity, SNAPSHOT_GROUP, Snapshot, Volume, excerpt};
use futures::future::{OptionFuture, join, join3};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use crate::claims::{self, POLL, State};
use crate::{Conclusion, Error, Outcome, Plan, Progress, Tried, cleanup, typed};

pub(crate) const SOURCE: &str = "source";

#[derive(Default)]
pub struct Report {
    /// A node that reaches the source, and one that does not.
    pub nodes: (String, Option<String>),
    /// For `clone`, and for `restore` if a snapshot could be taken.
    pub copies: Vec<(&'static str, Tried, Conclusion)>,
    /// Why no restore was tried, if none was.
    pub no_restore: Option<String>,
}

impl Plan {
    /// Gives what was found, and a sentence for each thing that is left in the cluster.
    pub fn run(&self, say: Progress) -> Result<(Result<Report, Error>, Vec<String>), Error> {
        block_on(async {
            let listen = |kind| signal(kind).map_err(Error::Signal);
            let (mut interrupt, mut terminate, mut hang_up) =
                (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
            // A terminal that closes may hang up twice, which is no request to stop the cleanup.
            let second_signal = async {
                loop {
                    let is_request = tokio::select! {
                        _ = interrupt.recv() => true,
                        _ = terminate.recv() => true,
                        _ = hang_up.recv() => false,
                    };
                    if self.is_interrupted.replace(true) && is_request {
                        break;
                    }
                }
            };
            let api = Api::connect(&self.options.connection, true).await?;
            // The user may have taken long to answer.
            self.check_no_volume_fits(&api).await?;
            let metadata = json!({"name": self.namespace, "labels": {TEST_CLASS: "true"}});
            api.create(
                Namespace::KIND,
                "",
                &json!({"apiVersion": "v1", "kind": Namespace::KIND.name, "metadata": metadata}),
            )
            .await?;
            let all = |why: String| {
                vec![format!("The namespace {} is left, with its claims and their volumes: {why}.", self.namespace)]
            };
            let work = async {
                let report = self.try_copies(&api, say).await;
                say("Removing what was made.");
                (report, cleanup::run(&api, self, say).await.unwrap_or_else(|error| all(error.to_string())))
            };
            Ok(tokio::select! {
                outcome = work => outcome,
                () = second_signal => (Err(Error::Interrupted), all("the removal was interrupted".into())),
            })
        })
    }

    async fn try_copies(&self, api: &Api, say: Progress<'_>) -> Result<Report, Error> {
        let source = match self.make(api, SOURCE, &self.nodes[0], self.options.size, &Value::Null, say).await? {
            State::Made(volume) => volume,
            state => {
                return Err(Error::Refused(format!("the source volume was {}", Outcome::of(&state, &self.nodes[0]))));
            }
        };
        let reaches = |node: &&Node| source.is_reachable_from(&node.metadata.labels);
        let (here, away) =
            (self.nodes.iter().find(reaches).unwrap_or(&self.nodes[0]), self.nodes.iter().find(|node| !reaches(node)));
        let size = source.size().max(self.options.size);
        // Some drivers take no snapshot of a volume that is being cloned, so the snapshot comes first.
        let snapshot = self.take_snapshot(api, say).await?;

        let outcome = async |name: &str, node: &Node, size, from: &Value| {
            Ok::<_, Error>(Outcome::of(&self.make(api, name, node, size, from, say).await?, node))
        };
        let both = async |noun: &str, size, from: Value| {
            let (near, far) = (format!("{noun}-at-source"), format!("{noun}-away"));
            let (at_source, away) = join(
                outcome(&near, here, size, &from),
                OptionFuture::from(away.map(|node| outcome(&far, node, size, &from))),
            )
            .await;
            Ok::<_, Error>(Tried { at_source: at_source?, away: away.transpose()? })
        };
        let restore = |needed: &Quantity| {
            both(
                "restore",
                size.max(*needed),
                json!({"apiGroup": SNAPSHOT_GROUP, "kind": Snapshot::KIND.name, "name": SOURCE}),
            )
        };
        let (control, clone, restore) = join3(
            OptionFuture::from(away.map(|node| outcome("empty-away", node, self.options.size, &Value::Null))),
            both("clone", size, json!({"kind": Claim::KIND.name, "name": SOURCE})),
            OptionFuture::from(snapshot.as_ref().ok().map(restore)),
        )
        .await;
        let control = control.transpose()?;
        let tried = [("clone", Some(clone?)), ("restore", restore.transpose()?)]
            .into_iter()
            .filter_map(|(noun, tried)| Some((noun, tried?)));
        Ok(Report {
            nodes: (here.metadata.name.clone(), away.map(|node| node.metadata.name.clone())),
            copies: tried.map(|(noun, tried)| conclude(noun, tried, &source, control.as_ref())).collect(),
            no_restore: snapshot.err(),
        })
    }

    async fn make(
        &self,
        api: &Api,
        name: &str,
        node: &Node,
        size: Quantity,
        from: &Value,
        say: Progress<'_>,
    ) -> Result<State, Error> {
        say(&format!("Asking for the claim {name} on {}.", node.metadata.name));
        api.create(Claim::KIND, &self.namespace, &claims::manifest(self, name, node, size, from)).await?;
        let deadline = self.deadline();
        let state = claims::settle(api, self, name, || self.is_interrupted.get() || Instant::now() >= deadline).await?;
        self.check_not_interrupted()?;
        say(&format!("The claim {name} was {}.", Outcome::of(&state, node)));
        Ok(state)
    }

    /// Gives the size that a restore needs, or why there is no snapshot.
    async fn take_snapshot(&self, api: &Api, say: Progress<'_>) -> Result<Result<Quantity, String>, Error> {
        let Some(class) = &self.snapshot_class else { return Ok(Err("the driver has no VolumeSnapshotClass".into())) };
        say("Taking a snapshot of the source.");
        let spec = json!({"volumeSnapshotClassName": class, "source": {"persistentVolumeClaimName": SOURCE}});
        let manifest = json!({"apiVersion": Snapshot::KIND.api_version(), "kind": Snapshot::KIND.name, "metadata": {"name": SOURCE}, "spec": spec});
        api.create(Snapshot::KIND, &self.namespace, &manifest).await?;
        let deadline = self.deadline();
        loop {
            self.check_not_interrupted()?;
            let Snapshot { status, .. } = typed(&api.get(Snapshot::KIND, &self.namespace, SOURCE).await?)?;
            if status.ready_to_use {
                return Ok(Ok(status.restore_size.unwrap_or_default()));
            } else if Instant::now() >= deadline {
                return Ok(Err(format!(
                    "the snapshot did not turn ready in time. {}",
                    excerpt(&status.error.message, 300)
                )));
            }
            sleep(POLL).await;
        }
    }

    fn check_not_interrupted(&self) -> Result<(), Error> {
        if self.is_interrupted.get() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.options.timeout
    }
}

fn conclude(
    noun: &'static str,
    tried: Tried,
    source: &Volume,
    control: Option<&Outcome>,
) -> (&'static str, Tried, Conclusion) {
    let conclusion = tried.conclude(source, control);
    (noun, tried, conclusion)
}
