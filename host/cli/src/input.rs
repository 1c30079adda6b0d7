//! The cluster to answer about, from files or from an API server, and the guest to ask.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use berth_cluster::{Cluster, Object, Typed};
use berth_core::{Guest, Origin, Timestamp};
use berth_explain::Input;
use berth_live::{Connection, SharedCredential};
use berth_model::Node;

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
    /// Answer about every namespace, which is the default with -f
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Save what was read from the cluster in this file, which -f can read later
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    save: Option<PathBuf>,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Use the settings of the Berth installed in this namespace. If it has several, give NS/LEASE
    /// [default: the only installation]
    #[arg(long, value_name = "NS")]
    controller_namespace: Option<String>,
    #[command(flatten)]
    guest: GuestArgs,
    #[arg(skip)]
    credential: SharedCredential,
}

impl InputArgs {
    pub fn read(&self) -> Result<Input> {
        let input = self.read_any()?;
        if input.cluster.all::<Node>().next().is_none() && input.cluster.check_readable(&Node::KIND.resource).is_ok() {
            ensure!(!self.files.is_empty(), "the cluster has no node");
            bail!("the input has no node; add some, for instance from `kubectl get nodes -o yaml`");
        }
        Ok(input)
    }

    /// The cluster to ask, unless files stand in for it.
    pub fn live(&self) -> Option<Connection> {
        let (kubeconfig, context, credential) =
            (self.kubeconfig.clone(), self.context.clone(), self.credential.clone());
        self.files.is_empty().then(|| Connection { kubeconfig, context, credential, ..Default::default() })
    }

    /// As [`Self::read`], but an input without nodes will do.
    pub fn read_any(&self) -> Result<Input> {
        let (mut input, mut warnings) = self.read_for(Arc::new(self.guest.load()?))?;
        let installed = input.controller().filter(|_| self.guest.plugin_config.is_none());
        let config = installed.and_then(|installed| installed.guest_config.as_ref());
        if let Some(config) = config.filter(|config| *config != input.guest.config()) {
            match self.guest.load_with(config) {
                Ok(guest) => self.reconfigure(Arc::new(guest), &mut input, &mut warnings)?,
                Err(error) => {
                    warnings.push(format!("the controller's configuration does not suit this guest: {error:#}"))
                }
            }
        }
        for warning in self.idle_flags().iter().chain(&warnings).chain(&other_guest(&input)) {
            output::warning(warning);
        }
        Ok(input)
    }

    /// Does what `--save` asks. The dump keeps the node annotations that the `upcoming` pods' rules name too.
    pub fn save(&self, Input { cluster, guest, origin, .. }: &Input, upcoming: &[Object]) -> Result<()> {
        if let Some((path, origin)) = self.save.as_ref().zip(origin.as_ref()) {
            berth_live::save(path, cluster, &**guest, origin, upcoming)?
                .iter()
                .for_each(|warning| output::warning(warning));
        }
        Ok(())
    }

    /// Another configuration may declare other indexes, and resources that the first reading skipped.
    fn reconfigure(&self, guest: Arc<dyn Guest>, input: &mut Input, warnings: &mut Vec<String>) -> Result<()> {
        let declared = &guest.declarations().resources;
        let is_skipped = |resource: &&String| input.cluster.kinds().iter().all(|kind| kind.resource != **resource);
        let skipped = Vec::from_iter(declared.iter().map(|resource| &resource.name).filter(is_skipped));
        if !skipped.is_empty() && self.files.iter().all(|file| file.is_file() || file.is_dir()) {
            (*input, *warnings) = self.read_for(guest)?;
            return Ok(());
        } else if *declared != input.guest.declarations().resources {
            let mut cluster = input.cluster.redeclared(declared);
            for resource in skipped {
                let reason =
                    format!("{resource} were skipped, since a pipe can be read only once; give the dump as a file");
                cluster.set_unreadable(resource, Some(reason.clone()));
                warnings.push(reason);
            }
            input.cluster = Arc::new(cluster);
        }
        input.guest = guest;
        Ok(())
    }

    /// The warnings are returned, since another reading may follow.
    fn read_for(&self, guest: Arc<dyn Guest>) -> Result<(Input, Vec<String>)> {
        let (mut cluster, mut loaded) =
            (Cluster::new(&guest.declarations().resources), berth_manifest::Loaded::default());
        let origin = if let Some(connection) = self.live() {
            Some(read_live(self, &connection, &mut cluster)?)
        } else {
            loaded = berth_manifest::load(&self.files, &mut cluster, &manifest_options(self.namespace.as_deref()))?;
            berth_live::restore(&mut cluster)?
        };
        let namespace = self.scope(origin.as_ref());
        // An optional kind is reported only where an answer needs it.
        let is_needed =
            |resource: &str| cluster.kinds().iter().all(|kind| kind.resource != resource || !kind.is_optional());
        let unreadable =
            origin.iter().flat_map(|origin| &origin.unreadable).filter(|(resource, _)| is_needed(resource));
        loaded.warnings.extend(unreadable.map(|(_, reason)| reason.clone()));
        let time = origin.as_ref().map_or_else(Timestamp::now, |origin| origin.read_at);
        Ok((
            Input {
                cluster: Arc::new(cluster),
                guest,
                namespace,
                origin,
                time,
                stand_ins: loaded.stand_ins,
                unjudged: loaded.unjudged,
            },
            loaded.warnings,
        ))
    }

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
            (has_files && self.controller_namespace.is_some(), "--controller-namespace has no effect with -f"),
            (!has_files && self.all_namespaces && self.namespace.is_some(), "-n does not narrow the answer with -A"),
            (!is_fetched && registry.plain_http, "--plain-http has no effect unless --plugin is a URL"),
            (!is_fetched && registry.ca_file.is_some(), "--ca-file has no effect unless --plugin is a URL"),
        ];
        flags.into_iter().filter(|(is_idle, _)| *is_idle).map(|(_, warning)| warning.into()).collect()
    }
}

fn other_guest(input: &Input) -> Option<String> {
    let (installed, used) = (input.controller()?, input.guest.digest());
    if installed.guest != used {
        return Some(format!(
            "the controller runs the guest {}, but this answer is by {used}; see --plugin",
            installed.guest
        ));
    }
    (installed.guest_config.as_deref() != Some(input.guest.config()))
        .then(|| "the controller's guest has another configuration than this answer's; see --plugin-config".into())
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

fn read_live(args: &InputArgs, connection: &Connection, cluster: &mut Cluster) -> Result<Origin> {
    let progress = Progress::new("Reading the cluster");
    let namespace = args.namespace.as_deref().filter(|namespace| !namespace.is_empty());
    let mut origin =
        berth_live::read(connection, namespace, args.controller_namespace.as_deref(), cluster, &|_, objects| {
            progress.set(objects as u64, 0)
        })?;
    origin.namespace = args.scope(Some(&origin)).unwrap_or_default();
    Ok(origin)
}
