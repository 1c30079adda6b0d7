//! Lists and watches one resource for ever.
//!
//! kube-runtime's watcher tells neither when a broken watch is back nor when a CRD has gone,
//! and the repairs must know at all times whether "not there" means "missing".

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::cache::{Id, trim};
use berth_cluster::{Kind, Object, Typed};
use berth_core::Guest;
use berth_live::{Api, Error, Scope};
use berth_model::Event;
use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use crate::backoff;

/// Every resource is listed at once, and a page is in memory several times over while it arrives.
const PAGE_SIZE: u32 = 100;
const WATCH_SECONDS: u32 = 240;
/// A watch that outlasts its own time limit by this much is on a dead connection.
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 30);
/// A watch has caught up once it has been quiet for the first of these, or open for the second.
const QUIET: Duration = Duration::from_millis(300);
const CATCH_UP: Duration = Duration::from_secs(5);
const RETRY_FIRST: Duration = Duration::from_millis(500);
const RETRY_MOST: Duration = Duration::from_secs(10);
const LOOK_FOR_CRD: Duration = Duration::from_secs(10);

pub(crate) enum Update {
    /// Nothing is kept of an object that was deleted.
    Set { namespace: String, name: String, kept: Option<Object> },
    /// A list has ended, and held only these objects.
    Listed { listed: HashSet<Id>, is_served: bool },
    /// From now on the cache is current, or for this reason is not.
    Health(Result<(), String>),
}

#[derive(Deserialize)]
struct Header {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    namespace: String,
    name: String,
    resource_version: String,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

struct Watcher {
    api: Api,
    /// Asks again for a page that is throttled, since a list that starts over might never end.
    lister: Api,
    kind: Arc<Kind>,
    guest: Arc<dyn Guest>,
    updates: Sender<(Arc<Kind>, Update)>,
    /// What to watch and from which resourceVersion. `None` if a list is needed first.
    position: Option<(Scope, String)>,
}

pub(crate) async fn follow(
    api: Api,
    lister: Api,
    kind: Kind,
    guest: Arc<dyn Guest>,
    updates: Sender<(Arc<Kind>, Update)>,
) {
    let lister = lister.with_page_size(PAGE_SIZE);
    let mut watcher = Watcher { api, lister, kind: Arc::new(kind), guest, updates, position: None };
    let mut failures = 0;
    loop {
        let began = Instant::now();
        if let Err(error) = watcher.step().await {
            let was_watching = watcher.position.take_if(|_| needs_new_list(&error)).is_some();
            // Positions in Events expire all the time, and a release reads its Events afresh anyway.
            if !(was_watching && error.code() == Some(410) && *watcher.kind == *Event::KIND) {
                watcher.send(Update::Health(Err(error.to_string()))).await;
            }
        }
        failures = if began.elapsed() > RETRY_MOST { 0 } else { failures + 1 };
        if failures > 0 {
            sleep(backoff(RETRY_FIRST, RETRY_MOST, failures - 1)).await;
        }
    }
}

fn needs_new_list(error: &Error) -> bool {
    // 404: the CRD or its version is gone. 410: the position is too old. 504: it is from before a restore of etcd.
    matches!(error.code(), Some(404 | 410 | 504)) || matches!(error, Error::Decode { .. })
}

impl Watcher {
    async fn step(&mut self) -> Result<(), Error> {
        if self.position.is_none() {
            self.position = self.list().await?;
        }
        if self.position.is_none() {
            self.send(Update::Health(Ok(()))).await;
            sleep(LOOK_FOR_CRD).await;
        }
        self.watch().await
    }

    async fn list(&self) -> Result<Option<(Scope, String)>, Error> {
        let (mut listed, mut page) = (HashSet::new(), Vec::new());
        let mut listing = self.lister.list(&Scope::all(&self.kind)).await?;
        if let Some(listing) = &mut listing {
            while listing.next_page(|json| page.push(self.decode(json))).await? {
                for decoded in page.drain(..) {
                    let (Identity { namespace, name, .. }, kept) = decoded?;
                    listed.insert(Id::new(&namespace, &name));
                    self.send(Update::Set { namespace, name, kept }).await;
                }
            }
        }
        self.send(Update::Listed { listed, is_served: listing.is_some() }).await;
        Ok(listing.map(berth_live::Listing::finish))
    }

    async fn watch(&mut self) -> Result<(), Error> {
        let Some((scope, version)) = &self.position else { return Ok(()) };
        let mut stream = std::pin::pin!(self.api.watch(scope, version, WATCH_SECONDS).await?);
        let (opened, mut is_current) = (Instant::now(), false);
        loop {
            if !is_current && (opened.elapsed() > CATCH_UP || timeout(QUIET, stream.fill_buf()).await.is_err()) {
                is_current = true;
                self.send(Update::Health(Ok(()))).await;
            }
            let mut line = String::new();
            let read = timeout(SILENCE, stream.read_line(&mut line)).await;
            read.map_err(|_| Error::Timeout { server: self.api.server().into(), timeout: SILENCE })?.ok();
            // If more than the stream's end is wrong, the next request will say what.
            if !line.ends_with('\n') {
                return Ok(());
            }
            let version = self.take(&line).await?;
            if let Some((_, position)) = &mut self.position {
                *position = version;
            }
        }
    }

    /// Passes on one change, and gives its resourceVersion.
    async fn take(&self, line: &str) -> Result<String, Error> {
        let invalid = |error| Error::decode(format!("a change of {}", self.kind.resource), error);
        let Line { r#type, object } = serde_json::from_str(line).map_err(invalid)?;
        if r#type == "ERROR" {
            let Status { code, message } = serde_json::from_str(object.get()).map_err(invalid)?;
            let message = berth_model::excerpt(&message, 300);
            return Err(Error::Refused { action: format!("watch {}", self.kind.resource), code, message });
        }
        let (Identity { namespace, name, resource_version }, kept) = match r#type {
            "ADDED" | "MODIFIED" => self.decode(object.get())?,
            "DELETED" => (self.identify(object.get())?, None),
            _ => return Ok(self.identify(object.get())?.resource_version),
        };
        self.send(Update::Set { namespace, name, kept }).await;
        Ok(resource_version)
    }

    fn decode(&self, json: &str) -> Result<(Identity, Option<Object>), Error> {
        let invalid = |error| Error::decode(format!("a {}", self.kind.name), error);
        Ok((self.identify(json)?, trim(&self.kind, Some(self.guest.declarations()), json).map_err(invalid)?))
    }

    fn identify(&self, json: &str) -> Result<Identity, Error> {
        let invalid = |error| Error::decode(format!("a {}", self.kind.name), error);
        Ok(serde_json::from_str::<Header>(json).map_err(invalid)?.metadata)
    }

    async fn send(&self, update: Update) {
        // The receiver goes only when the service stops.
        self.updates.send((self.kind.clone(), update)).await.ok();
    }
}
