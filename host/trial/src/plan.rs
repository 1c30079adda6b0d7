//! What a trial will make, and on which nodes.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::Duration;

use berth_cluster::{Kind, Typed};
use berth_live::{Api, Connection, Scope, block_on};
use berth_model::{Claim, CsiNode, Node, Quantity, StorageClass, Volume, topology_allows};
use serde_json::Value;

use crate::{Error, claims, typed};

const SNAPSHOT_CLASS: &Kind = &Kind {
    resource: Cow::Borrowed("volumesnapshotclasses.snapshot.storage.k8s.io"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("VolumeSnapshotClass"),
    namespaced: false,
};

pub struct Options {
    pub connection: Connection,
    pub class: String,
    /// By default it is the driver's default class, or else its first.
    pub snapshot_class: Option<String>,
    pub size: Quantity,
    /// How long to wait for each volume or snapshot to be made, and to be deleted.
    pub timeout: Duration,
}

pub struct Plan {
    pub(crate) options: Options,
    pub(crate) class: StorageClass,
    /// The nodes that run the driver and that the class allows. Those that take pods come first.
    pub(crate) nodes: Vec<Node>,
    pub(crate) snapshot_class: Option<String>,
    pub namespace: String,
    /// The trial ends at its next wait. A request that was dropped could still create something after the cleanup.
    pub(crate) is_interrupted: Cell<bool>,
}

impl Plan {
    pub fn new(options: Options) -> Result<Self, Error> {
        block_on(async {
            let api = Api::connect(&options.connection, true).await?;
            let class: StorageClass = typed(&api.get(StorageClass::KIND, "", &options.class).await?)?;
            let (name, driver) = (&class.metadata.name, &class.provisioner);
            if !class.can_provision() {
                return Err(Error::Refused(format!("class {name} has no provisioner, so it makes no copies")));
            }
            let registered: Vec<CsiNode> = list(&api).await?;
            let has_driver = |node: &Node| {
                registered.iter().any(|it| it.metadata.name == node.metadata.name && it.has_driver(driver))
            };
            let mut nodes: Vec<Node> = list(&api).await?;
            nodes.retain(|node| {
                !node.is_unreachable()
                    && topology_allows(&class.allowed_topologies, &node.metadata.labels)
                    && has_driver(node)
            });
            nodes.sort_by_key(|node| (node.spec.unschedulable, !node.spec.taints.is_empty()));
            if nodes.is_empty() {
                return Err(Error::Refused(format!(
                    "no node that class {name} allows runs a CSI driver called {driver}"
                )));
            }
            let snapshot_class = snapshot_class(&api, driver, options.snapshot_class.as_deref()).await?;
            let plan = Self {
                options,
                class,
                nodes,
                snapshot_class,
                namespace: format!("berth-test-{:08x}", fastrand::u32(..)),
                is_interrupted: Cell::new(false),
            };
            plan.check_no_volume_fits(&api).await?;
            Ok(plan)
        })
    }

    pub fn driver(&self) -> &str {
        &self.class.provisioner
    }

    /// What it will create, in a sentence.
    pub fn describe(&self) -> String {
        let (class, size) = (&self.class.metadata.name, self.options.size);
        let what = match &self.snapshot_class {
            Some(name) => format!("up to six volumes of {size} in class {class}, and a snapshot in class {name}"),
            None => format!("up to four volumes of {size} in class {class}"),
        };
        format!("This creates the namespace {} with {what}, and then deletes them.", self.namespace)
    }

    /// Kubernetes binds an `Immediate` claim to any Available volume that fits, which may hold someone's data.
    pub(crate) async fn check_no_volume_fits(&self, api: &Api) -> Result<(), Error> {
        if self.class.waits_for_first_consumer() {
            return Ok(());
        }
        let claim: Claim = typed(&claims::manifest(self, "source", &self.nodes[0], self.options.size, &Value::Null))?;
        match list(api)
            .await?
            .iter()
            .find(|volume: &&Volume| volume.spec.claim_ref.is_none() && volume.mismatch(&claim).is_none())
        {
            None => Ok(()),
            Some(volume) => Err(Error::Refused(format!(
                "class {} binds at once, and would bind the test's claim to the Available volume {}. Test a copy of the class \
                 under another name",
                self.class.metadata.name, volume.metadata.name
            ))),
        }
    }
}

pub(crate) async fn list<T: Typed>(api: &Api) -> Result<Vec<T>, Error> {
    api.list_all(&Scope::all(T::KIND)).await?.iter().flatten().map(typed).collect()
}

async fn snapshot_class(api: &Api, driver: &str, wanted: Option<&str>) -> Result<Option<String>, Error> {
    let mut classes = api.list_all(&Scope::all(SNAPSHOT_CLASS)).await?.unwrap_or_default();
    classes.retain(|class| class["driver"] == driver && wanted.is_none_or(|name| class["metadata"]["name"] == name));
    let is_default =
        |class: &&Value| class["metadata"]["annotations"]["snapshot.storage.kubernetes.io/is-default-class"] == "true";
    match (classes.iter().find(is_default).or(classes.first()), wanted) {
        (None, Some(name)) => {
            Err(Error::Refused(format!("the driver {driver} has no VolumeSnapshotClass called {name}")))
        }
        (class, _) => Ok(class.and_then(|class| class["metadata"]["name"].as_str()).map(String::from)),
    }
}
