//! The service. It follows the cluster and makes the writes that `berth_repair` and `berth_gate` decide on.

mod clean_nodes;
mod collector;
mod endpoints;
mod events;
mod fresh;
mod gate_writer;
mod lease;
mod metrics;
mod node_writer;
mod pacing;
mod permissions;
mod recheck;
mod reconciler;
mod recorder;
mod releases;
mod state;
mod threads;
mod ungate;
mod watch;
mod webhook;
mod writer;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use berth_core::Settings;
use berth_core::{Guest, Installed};
use berth_gate::FailurePolicy;
use berth_live::{Api, Connection};
use futures::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::gate_writer::GateWriter;
pub use crate::lease::Election;
use crate::lease::{Elector, Leadership};
use crate::metrics::Metrics;
use crate::node_writer::NodeWriter;
use crate::reconciler::{Outputs, Reconciler};
use crate::recorder::Courier;
use crate::state::State;
pub use crate::ungate::Ungate;
use crate::webhook::Reviewer;
pub use crate::webhook::Webhook;
use crate::writer::{WRITE_TIMEOUT, Writer};

/// How many changes may wait for the reconciler before the watches do.
const BACKLOG: usize = 256;
/// How long the Events of the last writes may take when the service stops.
const FLUSH: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Options {
    pub connection: Connection,
    pub settings: Settings,
    /// Logs each write instead of making it, and takes no Lease.
    pub dry_run: bool,
    /// Without it, this replica always acts.
    pub election: Option<Election>,
    /// The endpoints are served on the first of these that can be bound.
    pub listen: Vec<SocketAddr>,
    /// The least time between two repairs, and between two of their warnings.
    pub write_interval: Duration,
    /// With it, gates are lifted.
    pub gate: Option<FailurePolicy>,
    pub webhook: Option<Webhook>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] berth_live::Error),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: std::io::Error },
    #[error("cannot start: {0}")]
    Start(std::io::Error),
    #[error("{0}")]
    Guest(String),
    #[error("the webhook's certificate: {0}")]
    Certificate(String),
    #[error("cannot lift the gate of {pod}: {cause}")]
    Ungate { pod: String, cause: berth_live::Error },
    #[error("cannot clean the node {node}: {cause}")]
    Clean { node: String, cause: berth_live::Error },
    #[error("Berth's marks or labels keep coming back; stop the controller first")]
    StillMarking,
    #[error("pods are still being gated; remove the webhook or the policy that does it first")]
    StillGating,
    #[error("a background task stopped unexpectedly")]
    TaskEnded,
}

/// Runs until SIGTERM or SIGINT. `load` may be slow: signals and health checks are answered meanwhile.
pub fn run(
    options: Options,
    load: impl FnOnce() -> Result<Arc<dyn Guest>, String> + Send + 'static,
) -> Result<(), Error> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "with an arena for each thread, what compiling the guest took is never used again")]
    // SAFETY: it takes two integers, and no thread of the controller's has started yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    // One thread is ample for the watches and the decisions, and keeps the heap compact.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
    let result = runtime.block_on(serve(options, load));
    runtime.shutdown_background();
    result
}

async fn serve(
    options: Options,
    load: impl FnOnce() -> Result<Arc<dyn Guest>, String> + Send + 'static,
) -> Result<(), Error> {
    let mut stop = std::pin::pin!(termination()?);
    let api = Api::connect(&options.connection, false).await?;
    let lister = Api::connect(&options.connection, true).await?;
    let metrics = Arc::new(Metrics::new());
    let mut tasks = JoinSet::new();
    metrics.lacks_certificate.set(options.webhook.is_some().into());
    // The probes, the Lease and Events have a thread and a connection of their own, so that no decision delays them.
    let (aside, listen, connection) =
        (threads::start("berth-aside")?, options.listen.clone(), options.connection.clone());
    let open = async move {
        Ok::<_, Error>((
            endpoints::bind(&listen, "/healthz, /readyz and /metrics").await?,
            Api::connect(&connection, false).await?,
        ))
    };
    let (listener, aside_api) = aside.spawn(open).await.map_err(|_| Error::TaskEnded)??;
    tasks.spawn_on(endpoints::serve(listener, metrics.clone()), &aside);

    if !options.dry_run {
        tasks.spawn_on(permissions::keep_checking(aside_api.clone(), options.gate.is_some(), metrics.clone()), &aside);
    }

    let guest = tokio::select! {
        loaded = tokio::task::spawn_blocking(load) => loaded.map_err(|_| Error::TaskEnded)?.map_err(Error::Guest)?,
        () = &mut stop => return Ok(()),
    };
    tracing::info!(server = api.server(), guest = guest.digest(), dry_run = options.dry_run, "starting");

    let state = State::new(guest.clone(), options.settings.clone(), options.gate, metrics.clone());
    let (updates, received) = mpsc::channel(BACKLOG);
    for kind in state.cache.cluster.kinds() {
        tasks.spawn(watch::follow(api.clone(), lister.clone(), kind.clone(), guest.clone(), updates.clone()));
    }

    let identity = identity();
    let elector = options.election.clone().filter(|_| !options.dry_run);
    let mut installed = Installed::new(&options.settings, options.gate.is_some(), guest.digest(), guest.config());
    installed.webhook = options.webhook.as_ref().map(|webhook| webhook.name.clone());
    let elector = elector.map(|election| Arc::new(Elector::new(&aside_api, election, identity.clone(), installed)));
    let (on_synced, synced) = oneshot::channel();
    let leadership = elector.as_deref().map_or_else(Leadership::permanent, Elector::leadership);
    if let Some(elector) = elector.clone() {
        let metrics = metrics.clone();
        let campaign = async move {
            // A replica that cannot read the cluster must not keep the Lease from one that can.
            if synced.await.is_ok() {
                elector.campaign(&metrics).await;
            }
        };
        tasks.spawn_on(campaign, &aside);
    }

    let courier = Courier {
        api: aside_api.with_timeout(WRITE_TIMEOUT),
        identity,
        leadership: leadership.clone(),
        metrics: metrics.clone(),
        dry_run: options.dry_run,
    };
    let ((events, delivery), (warnings, paced_delivery)) =
        (courier.clone().start(Duration::ZERO), courier.start(options.write_interval));
    let deliveries = aside.spawn(futures::future::join(delivery, paced_delivery));
    let (questions, asked) = mpsc::channel(BACKLOG);
    let reviewer =
        Reviewer { guest: guest.clone(), settings: options.settings.clone(), questions, metrics: metrics.clone() };
    let webhook = options.webhook.clone().map(|webhook| webhook::run(webhook, options.connection.clone(), reviewer));
    let outputs = Outputs {
        repairs: Writer::new(&api, leadership.clone(), metrics.clone()),
        gate: GateWriter::new(&api, events.clone(), metrics.clone(), options.dry_run),
        nodes: NodeWriter::new(&api, events.clone(), metrics.clone(), options.dry_run),
        events,
        warnings,
    };
    let reconciler = Reconciler::new(state, &options, outputs, metrics, on_synced);
    let result = tokio::select! {
        () = reconciler.run(received, asked, leadership, stop) => Ok(()),
        Some(error) = OptionFuture::from(webhook) => Err(error),
        _ = tasks.join_next() => Err(Error::TaskEnded),
    };
    tokio::time::timeout(FLUSH, deliveries).await.ok();
    tasks.shutdown().await;
    if let Some(elector) = elector {
        elector.resign().await;
    }
    tracing::info!("stopped");
    result
}

fn termination() -> Result<impl Future<Output = ()>, Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Start)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Start)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The pod's name, and a suffix that tells this process from an earlier one in the same pod.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "berth".into());
    format!("{}_{:016x}", host.chars().take(100).collect::<String>(), fastrand::u64(..))
}

/// A wait that doubles from `first` up to `most`, and is spread out so that replicas do not retry in step.
fn backoff(first: Duration, most: Duration, failures: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(failures)).min(most).mul_f64(0.8 + fastrand::f64() * 0.2)
}
