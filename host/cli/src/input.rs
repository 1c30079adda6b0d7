//! The cluster to answer about, from files or from an API server, and the guest to ask.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use berth_cluster::{Cluster, Typed};
use berth_live::{Connection, Installed, Origin};
use berth_model::{Metadata, Node};
use berth_repair::Timestamp;
use berth_runtime::Plugin;

use crate::guest::GuestArgs;
use crate::output::{self, Progress};

#[derive(clap::Args)]
pub struct InputArgs {
    /// Read this file or folder, or - for standard input, in place of the cluster; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Answer about this namespace alone; with -f, it is also the namespace of objects that name none
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Answer about every namespace, as is the default with -f
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Write what was read from the cluster to this file, for -f
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    save: Option<PathBuf>,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    guest: GuestArgs,
}

pub struct Input {
    pub cluster: Arc<Cluster>,
    pub plugin: Plugin,
    /// None for all of them.
    pub namespace: Option<String>,
    /// Set for a live cluster, and for a dump that was saved from one.
    pub origin: Option<Origin>,
    /// When the cluster was read, or else the present.
    pub time: Timestamp,
    /// The workload that each made-up pod stands for, by the pod's namespace and name.
    pub stand_ins: BTreeMap<(String, String), String>,
    /// Printed once it is clear that this reading is the last.
    warnings: Vec<String>,
}

impl Input {
    pub fn read(args: &InputArgs) -> Result<Self> {
        let mut input = Self::read_for(args, args.guest.load()?)?;
        if let Some(plugin) = input.configured_as_installed(args) {
            // Rows of the configuration may name more resources, and standard input can be read only once.
            if plugin.resources().len() == input.plugin.resources().len() {
                input.plugin = plugin;
            } else if args.files.iter().all(|file| file.is_file() || file.is_dir()) {
                input = Self::read_for(args, plugin)?;
            }
        }
        if let Some((path, origin)) = args.save.as_ref().zip(input.origin.as_ref()) {
            berth_live::save(path, &input.cluster, origin)?;
        }
        for warning in args.idle_flags().iter().chain(&input.warnings).chain(&input.other_guest()) {
            output::warning(warning);
        }
        if input.cluster.all::<Node>().next().is_none() && input.cluster.check_readable(&Node::KIND.resource).is_ok() {
            ensure!(!args.files.is_empty(), "the cluster has no node");
            bail!("the input has no node; add some, for instance from `kubectl get nodes -o yaml`");
        }
        Ok(input)
    }

    pub fn covers(&self, object: &Metadata) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
    }

    pub fn controller(&self) -> Option<&Installed> {
        self.origin.as_ref()?.controller.as_ref()
    }

    /// Whole seconds from the object's creation to the reading, if the time of both is known.
    pub fn age(&self, object: &Metadata) -> Option<i64> {
        let created: Timestamp = object.creation_timestamp.as_deref()?.parse().ok()?;
        Some(self.origin.as_ref()?.read_at.duration_since(created).as_secs())
    }

    fn read_for(args: &InputArgs, plugin: Plugin) -> Result<Self> {
        let (mut cluster, mut loaded) = (Cluster::new(plugin.resources()), berth_manifest::Loaded::default());
        let origin = if args.files.is_empty() {
            Some(read_live(args, &mut cluster)?)
        } else {
            loaded = berth_manifest::load(&args.files, &mut cluster, &manifest_options(args.namespace.as_deref()))?;
            berth_live::restore(&mut cluster)?
        };
        let namespace = args.scope(origin.as_ref());
        // These kinds are reported under "Not modelled", only for the pods that need them.
        let is_needed =
            |resource: &str| cluster.kinds().iter().all(|kind| kind.resource != resource || !kind.is_for_pod_filters());
        let unreadable =
            origin.iter().flat_map(|origin| &origin.unreadable).filter(|(resource, _)| is_needed(resource));
        loaded.warnings.extend(unreadable.map(|(_, reason)| reason.clone()));
        let time = origin.as_ref().map_or_else(Timestamp::now, |origin| origin.read_at);
        let (stand_ins, warnings) = (loaded.stand_ins, loaded.warnings);
        Ok(Self { cluster: Arc::new(cluster), plugin, namespace, origin, time, stand_ins, warnings })
    }

    /// The guest with the installed controller's configuration, unless the user gave one.
    fn configured_as_installed(&self, args: &InputArgs) -> Option<Plugin> {
        let config = self.controller()?.plugin_config.as_ref().filter(|config| *config != self.plugin.config())?;
        args.guest.plugin_config.is_none().then(|| args.guest.load_with(config).ok())?
    }

    fn other_guest(&self) -> Option<String> {
        let (installed, used) = (self.controller()?, self.plugin.digest());
        if installed.plugin != used {
            let theirs = &installed.plugin;
            return Some(format!("the controller runs the guest {theirs}, but this answer is by {used}; see --plugin"));
        }
        (installed.plugin_config.as_deref() != Some(self.plugin.config()))
            .then(|| "the controller's guest has another configuration than this answer's; see --plugin-config".into())
    }
}

impl InputArgs {
    /// A dump keeps the scope that it was saved with, in which no namespace means all.
    fn scope(&self, origin: Option<&Origin>) -> Option<String> {
        let namespace = self.namespace.as_ref().or(origin.map(|origin| &origin.namespace));
        namespace.filter(|namespace| !self.all_namespaces && !namespace.is_empty()).cloned()
    }

    fn idle_flags(&self) -> Vec<String> {
        let (has_files, registry) = (!self.files.is_empty(), &self.guest.registry);
        let is_fetched = self.guest.plugin.as_ref().is_some_and(|reference| reference.contains("://"));
        let flags = [
            (has_files && self.kubeconfig.is_some(), "--kubeconfig has no effect with -f"),
            (has_files && self.context.is_some(), "--context has no effect with -f"),
            (!has_files && self.all_namespaces && self.namespace.is_some(), "-n does not narrow the answer with -A"),
            (!is_fetched && registry.plain_http, "--plain-http has no effect unless --plugin is a URL"),
            (!is_fetched && registry.ca_file.is_some(), "--ca-file has no effect unless --plugin is a URL"),
        ];
        flags.into_iter().filter(|(is_idle, _)| *is_idle).map(|(_, warning)| warning.into()).collect()
    }
}

/// Its progress bar clears when it is dropped.
pub fn manifest_options(namespace: Option<&str>) -> berth_manifest::Options {
    let progress = Progress::new("Reading");
    let progress = Arc::new(move |done, total| progress.set(done, total));
    let mut options = berth_manifest::Options { progress: Some(progress), ..Default::default() };
    if let Some(namespace) = namespace.filter(|namespace| !namespace.is_empty()) {
        options.namespace = namespace.into();
    }
    options
}

fn read_live(args: &InputArgs, cluster: &mut Cluster) -> Result<Origin> {
    let connection =
        Connection { kubeconfig: args.kubeconfig.clone(), context: args.context.clone(), ..Default::default() };
    let progress = Progress::new("Reading the cluster");
    let namespace = args.namespace.as_deref().filter(|namespace| !namespace.is_empty());
    let mut origin = berth_live::read(&connection, namespace, cluster, &|_, objects| progress.set(objects as u64, 0))?;
    origin.namespace = args.scope(Some(&origin)).unwrap_or_default();
    Ok(origin)
}
