//! Leader election by Lease. Only elapsed time on this machine counts, so clocks need not agree.

use std::time::Duration;

use berth_core::{Health, Installed, Timestamp};
use berth_live::{Api, Error, LEASE};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::metrics::Metrics;

#[derive(Clone, Debug)]
pub struct Election {
    /// The Lease's namespace. By default it is the pod's own, or the context's.
    pub namespace: Option<String>,
    pub name: String,
    /// How long other replicas wait for a leader that has stopped renewing.
    pub duration: Duration,
}

/// Whether this replica may write.
#[derive(Clone)]
pub(crate) struct Leadership {
    /// `None` without an election.
    term: Option<watch::Receiver<Term>>,
}

#[derive(Clone, Copy)]
struct Term {
    /// It goes up whenever the Lease is held again after a gap, however short.
    number: u64,
    until: Instant,
}

impl Leadership {
    pub(crate) fn permanent() -> Self {
        Self { term: None }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.term().is_some()
    }

    /// The number of the present term, if this replica leads.
    pub(crate) fn term(&self) -> Option<u64> {
        let Some(term) = self.term.as_ref().map(|term| *term.borrow()) else { return Some(0) };
        (Instant::now() < term.until).then_some(term.number)
    }
}

pub(crate) struct Elector {
    api: Api,
    namespace: String,
    name: String,
    duration: Duration,
    identity: String,
    installed: Installed,
    term: watch::Sender<Term>,
}

/// The Lease's spec as last seen, and since when it has been so.
type Observed = (Value, Instant);

impl Elector {
    pub(crate) fn new(
        api: &Api,
        Election { namespace, name, duration }: Election,
        identity: String,
        installed: Installed,
    ) -> Self {
        let namespace = namespace.unwrap_or_else(|| api.default_namespace().into());
        let api = api.with_timeout((duration / 3).min(Duration::from_secs(5)));
        Self {
            api,
            namespace,
            name,
            duration,
            identity,
            installed,
            term: watch::Sender::new(Term { number: 0, until: Instant::now() }),
        }
    }

    pub(crate) fn leadership(&self) -> Leadership {
        Leadership { term: Some(self.term.subscribe()) }
    }

    /// Takes the Lease whenever it is free, and renews it. A replica that loses it goes back to standing by.
    pub(crate) async fn campaign(&self, metrics: &Metrics) {
        let mut observed = (Value::Null, Instant::now());
        let mut reported = String::new();
        loop {
            while metrics.pulse.has_stalled() {
                sleep(self.duration / 8).await;
            }
            let began = Instant::now();
            let state = match self.try_to_hold(&mut observed, metrics.health()).await {
                Ok(None) => {
                    // The last third is the margin in which a write that is under way can land.
                    self.lead_until(began + self.duration * 2 / 3);
                    Ok(format!("leading as {}", self.identity))
                }
                Ok(Some(holder)) => {
                    self.lead_until(began);
                    Ok(format!("standing by while {} leads", berth_model::excerpt(&holder, 200)))
                }
                Err(error) if error.code() == Some(409) => Ok(reported.clone()),
                Err(error) => Err(format!("cannot take or renew the Lease {}/{}: {error}", self.namespace, self.name)),
            };
            match &state {
                Ok(text) | Err(text) if *text == reported => {}
                Ok(text) => tracing::info!("{text}"),
                Err(text) => tracing::warn!("{text}"),
            }
            reported = state.unwrap_or_else(|text| text);
            sleep(self.duration / 8).await;
        }
    }

    /// Lets another replica take over at once.
    pub(crate) async fn resign(&self) {
        self.lead_until(Instant::now());
        // A renewal that was cut off may still land between the read and the write.
        for _ in 0..2 {
            let Ok(mut lease) = self.api.get(LEASE, &self.namespace, &self.name).await else { return };
            if lease["spec"]["holderIdentity"] != self.identity {
                return;
            }
            lease["spec"]["holderIdentity"] = "".into();
            if self.api.update(LEASE, &self.namespace, &self.name, &lease).await.is_ok() {
                return;
            }
        }
    }

    fn lead_until(&self, until: Instant) {
        self.term
            .send_modify(|term| *term = Term { number: term.number + u64::from(term.until <= Instant::now()), until });
    }

    /// Gives the holder, if it is another replica.
    async fn try_to_hold(&self, observed: &mut Observed, health: Option<Health>) -> Result<Option<String>, Error> {
        let lease = match self.api.get(LEASE, &self.namespace, &self.name).await {
            Err(error) if error.code() == Some(404) => Value::Null,
            lease => lease?,
        };
        // Deleting the Lease does not end its holder's term.
        if lease["spec"] != observed.0 && !lease.is_null() {
            *observed = (lease["spec"].clone(), Instant::now());
        }
        let (spec, since) = &*observed;
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let term = spec["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
        if !holder.is_empty() && holder != self.identity && since.elapsed() < term {
            return Ok(Some(holder.into()));
        }

        let now = json!(Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string());
        let is_renewal = holder == self.identity;
        let transitions =
            spec["leaseTransitions"].as_i64().map_or(0, |count| count.saturating_add((!is_renewal).into()));
        let mut metadata = if lease.is_null() { json!({"name": self.name}) } else { lease["metadata"].clone() };
        let mut installed = self.installed.clone();
        installed.health = health;
        berth_live::publish(&installed, &mut metadata);
        let renewed = json!({
            "apiVersion": LEASE.api_version(),
            "kind": LEASE.name,
            "metadata": metadata,
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": self.duration.as_secs_f64().ceil() as u32,
                "acquireTime": if is_renewal { &spec["acquireTime"] } else { &now },
                "renewTime": now,
                "leaseTransitions": transitions.min(i32::MAX.into()),
            },
        });
        match lease.is_null() {
            true => self.api.create(LEASE, &self.namespace, &renewed).await?,
            false => self.api.update(LEASE, &self.namespace, &self.name, &renewed).await?,
        };
        Ok(None)
    }
}
