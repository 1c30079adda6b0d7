//! The requests that the repairs of claims and snapshots make.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, Patch};
use berth_live::{Api, Error};
use berth_repair::{Recheck, Subject, Write};

use crate::lease::Leadership;
use crate::metrics::Metrics;
use crate::recheck::{Preconditions, read_fresh};

/// A write that is held up for longer is better decided afresh.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) enum Job {
    Recheck(Subject, Preconditions),
    Patch(Subject, Write),
}

pub(crate) enum Outcome {
    Confirmed(Subject, Preconditions),
    Written(Subject, Write),
    /// The cache was behind, or the Lease has run out.
    Outdated(Subject, Patch),
    /// With the patch, if it came to one.
    Failed(Subject, Option<Patch>),
}

#[derive(Clone)]
pub(crate) struct Writer {
    reads: Api,
    writes: Api,
    leadership: Leadership,
    metrics: Arc<Metrics>,
}

impl Writer {
    pub(crate) fn new(api: &Api, leadership: Leadership, metrics: Arc<Metrics>) -> Self {
        Self { reads: api.clone(), writes: api.with_timeout(WRITE_TIMEOUT), leadership, metrics }
    }

    pub(crate) async fn perform(self, job: Job) -> Outcome {
        match job {
            Job::Recheck(subject, preconditions) => {
                let fresh = read_fresh(&self.reads, vec![&preconditions]).await;
                self.judge(subject, preconditions, &fresh)
            }
            Job::Patch(subject, write) => self.patch(subject, write).await,
        }
    }

    /// As [`Job::Recheck`] for each, with shared reads.
    pub(crate) async fn recheck_all(self, batch: Vec<(Subject, Preconditions)>) -> Vec<Outcome> {
        let fresh = read_fresh(&self.reads, batch.iter().map(|(_, each)| each).collect()).await;
        batch.into_iter().map(|(subject, each)| self.judge(subject, each, &fresh)).collect()
    }

    fn judge(&self, subject: Subject, preconditions: Preconditions, fresh: &Result<Cluster, Error>) -> Outcome {
        let (done, withheld) = match preconditions.recheck {
            Recheck::Pin(_) => ("pinned", &self.metrics.pins_withheld),
            _ => ("released", &self.metrics.releases_withheld),
        };
        match fresh.as_ref().map(|fresh| preconditions.hold_in(fresh)) {
            Ok(true) => return Outcome::Confirmed(subject, preconditions),
            Ok(false) => tracing::info!("{subject}: not {done}, since the API server knows more than the cache"),
            Err(error) => tracing::warn!("{subject}: not {done}, since it cannot be checked: {error}"),
        }
        withheld.inc();
        Outcome::Failed(subject, None)
    }

    async fn patch(&self, subject: Subject, write: Write) -> Outcome {
        if !self.leadership.is_held() {
            return Outcome::Outdated(subject, write.patch);
        }
        let Patch { kind, namespace, name, body, .. } = &write.patch;
        match self.writes.patch(kind, namespace, name, body).await {
            Ok(_) => {
                tracing::info!(repair = %write.repair, "{subject}: {}", write.event.message);
                self.metrics.count_write(write.repair, "done");
                Outcome::Written(subject, write)
            }
            Err(error) if matches!(error.code(), Some(404 | 409)) => {
                tracing::debug!(repair = %write.repair, "{subject}: {error}");
                self.metrics.count_write(write.repair, "conflict");
                Outcome::Outdated(subject, write.patch)
            }
            Err(error) => {
                tracing::warn!(repair = %write.repair, "{subject}: {error}");
                self.metrics.count_write(write.repair, "error");
                Outcome::Failed(subject, Some(write.patch))
            }
        }
    }
}
