//! Reads manifests and dumps as people have them, and treats them as a cluster would.
//!
//! One thread turns text into a small tree per object (`text`, `json`, `yaml`, `split`), so that no file is ever held
//! whole. A second checks each tree against its kind (`check`) and keeps it as compact JSON (`batch`). What depends on
//! other objects, such as the default class, is settled at the end (`defaults`, `workload`).

mod batch;
mod check;
mod defaults;
mod error;
mod files;
mod json;
mod limits;
mod mistake;
mod read;
mod recognise;
mod scalar;
mod schema;
mod shape;
mod split;
mod template;
mod text;
mod tree;
mod warnings;
mod workload;
mod yaml;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use berth_cluster::{Cluster, Object, StandIn};

pub use error::Error;
pub use files::files_in;
pub use limits::yaml_options;
pub use text::read_text;

#[derive(Clone)]
pub struct Options {
    /// For objects that name none.
    pub namespace: String,
    /// Whether a Deployment or a Job makes a pod for each replica, rather than one that stands for all.
    pub all_replicas: bool,
    /// Whether templates make their pods and claims even if the cluster has some of those names.
    pub replaces: bool,
    /// Told the bytes read so far and the total, which is 0 when an input is a pipe.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { namespace: "default".into(), all_replicas: false, replaces: false, progress: None }
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    /// A file, a folder, or `-` for standard input.
    Path(PathBuf),
    /// An object or a list that is part of some other file. `line` is where it starts, or 0 if that is unknown.
    Inline { file: PathBuf, line: u32, value: serde_json::Value },
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Loaded {
    /// One line each, safe to print.
    pub warnings: Vec<String>,
    /// By a pod's namespace and name.
    pub stand_ins: BTreeMap<(String, String), StandIn>,
    /// The objects whose pods or claims only an operator can make, such as `VirtualMachine default/vm`.
    pub unjudged: Vec<String>,
}

/// Adds the objects in these files and folders to the cluster. After an error the cluster is as it was.
pub fn load(paths: &[PathBuf], cluster: &mut Cluster, options: &Options) -> Result<Loaded, Error> {
    let inputs: Vec<Input> = paths.iter().cloned().map(Input::Path).collect();
    let (objects, loaded) = admit(&inputs, cluster, options)?;
    for object in objects {
        cluster.insert(object);
    }
    Ok(loaded)
}

/// What applying the inputs would add to the cluster: their objects in order, then what controllers would make.
pub fn admit(inputs: &[Input], cluster: &Cluster, options: &Options) -> Result<(Vec<Object>, Loaded), Error> {
    let mut batch = batch::Batch::new(cluster, options);
    let sources = files::expand(inputs, &mut batch.warnings)?;
    let kinds = batch.kinds.clone();
    for text in read::read_all(&sources, options, &kinds, |file, item| batch.receive(file, &item))? {
        batch.warnings.add("broken file".into(), || text);
    }
    let stand_ins = workload::add_stand_ins(&mut batch, options.all_replicas)?;
    defaults::complete(&mut batch)?;
    let unjudged = batch.name_unjudged();
    let (objects, warnings) = batch.finish();
    Ok((objects, Loaded { warnings, stand_ins, unjudged }))
}
