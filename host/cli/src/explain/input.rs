//! The cluster to explain, from files or from an API server, and which of its pods are meant.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use berth_cluster::{Cluster, Object, Typed};
use berth_live::{Connection, Origin};
use berth_model::{Metadata, Node, Pod};
use berth_repair::Timestamp;
use berth_runtime::Plugin;

use super::{Args, pinned};
use crate::output::{self, Progress};

pub struct Input {
    pub cluster: Arc<Cluster>,
    /// None for all of them.
    pub namespace: Option<String>,
    /// When the cluster was read.
    pub time: Timestamp,
    /// The workload that each made-up pod stands for, by the pod's namespace and name.
    pub stand_ins: BTreeMap<(String, String), String>,
}

impl Input {
    pub fn read(args: &Args, plugin: &Plugin) -> Result<Self> {
        let mut cluster = Cluster::new(plugin.resources());
        let (origin, stand_ins) = if args.files.is_empty() {
            (Some(read_live(args, &mut cluster)?), BTreeMap::new())
        } else {
            let stand_ins = read_files(args, &mut cluster)?;
            (berth_live::restore(&mut cluster)?, stand_ins)
        };
        for reason in origin.iter().flat_map(|origin| origin.unreadable.values()) {
            output::warning(reason);
        }
        if cluster.all::<Node>().next().is_none() {
            ensure!(!args.files.is_empty(), "the cluster has no node");
            bail!("the input has no node; add some, for instance from `kubectl get nodes -o yaml`");
        }
        Ok(Self {
            cluster: Arc::new(cluster),
            namespace: scope(args, origin.as_ref()),
            time: origin.map_or_else(Timestamp::now, |origin| origin.read_at),
            stand_ins,
        })
    }

    pub fn covers(&self, object: &Metadata) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
    }

    /// The pods of this name, or else all that wait for a node or, on their node, for a claim.
    pub fn pods(&self, name: Option<&str>) -> Result<Vec<&Object>> {
        let in_scope =
            self.cluster.objects(&Pod::KIND.resource).map(Arc::as_ref).filter(|pod| self.covers(pod.metadata()));
        let Some(name) = name.map(|name| name.trim_start_matches("pod/").trim_start_matches("pods/")) else {
            let waits = |pod: &Pod| pod.is_pending() || pinned::is_waiting(&self.cluster, pod);
            return Ok(in_scope.filter(|pod| pod.as_typed().is_some_and(waits)).collect());
        };
        let named: Vec<_> = in_scope.filter(|pod| pod.metadata().name == name).collect();
        let place =
            self.namespace.as_ref().map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
        ensure!(!named.is_empty(), "there is no pod {name} in {place}");
        Ok(named)
    }
}

/// A dump keeps the scope that it was saved with, in which no namespace means all.
fn scope(args: &Args, origin: Option<&Origin>) -> Option<String> {
    let namespace = args.namespace.as_ref().or(origin.map(|origin| &origin.namespace));
    namespace.filter(|namespace| !args.all_namespaces && !namespace.is_empty()).cloned()
}

fn read_files(args: &Args, cluster: &mut Cluster) -> Result<BTreeMap<(String, String), String>> {
    let progress = Progress::new("Reading");
    let progress = Arc::new(move |done, total| progress.set(done, total));
    let mut options = berth_manifest::Options { progress: Some(progress), ..Default::default() };
    if let Some(namespace) = args.namespace.as_ref().filter(|namespace| !namespace.is_empty()) {
        options.namespace.clone_from(namespace);
    }
    let loaded = berth_manifest::load(&args.files, cluster, &options)?;
    drop(options);
    loaded.warnings.iter().for_each(|warning| output::warning(warning));
    Ok(loaded.stand_ins)
}

fn read_live(args: &Args, cluster: &mut Cluster) -> Result<Origin> {
    let connection =
        Connection { kubeconfig: args.kubeconfig.clone(), context: args.context.clone(), ..Default::default() };
    let progress = Progress::new("Reading the cluster");
    let mut origin = berth_live::read(&connection, cluster, &|_, objects| progress.set(objects as u64, 0))?;
    origin.namespace = scope(args, Some(&origin)).unwrap_or_default();
    if let Some(path) = &args.save {
        berth_live::save(path, cluster, &origin)?;
    }
    Ok(origin)
}
