use std::fs;

use berth_cluster::{Cluster, Object, Typed};
use berth_manifest::{Input, Loaded, Options, admit};
use serde_json::Value;

pub const NODE: &str = "apiVersion: v1\nkind: Node\nmetadata: {name: n1}\n";
pub const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: app}\n";
/// What marks an object as one that a server has admitted.
pub const SERVED: &str = "uid: u1, resourceVersion: '7'";

#[derive(Debug)]
pub struct Outcome {
    pub objects: Vec<Object>,
    pub loaded: Loaded,
}

/// Reads a file of this name. Messages show the name without its folder.
pub fn read_as(name: &str, content: impl AsRef<[u8]>, cluster: &Cluster, options: &Options) -> Result<Outcome, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    let shorten = |text: &String| text.replace(&format!("{}/", folder.path().display()), "");
    let (objects, mut loaded) =
        admit(&[Input::Path(path)], cluster, options).map_err(|error| shorten(&error.to_string()))?;
    loaded.warnings = loaded.warnings.iter().map(shorten).collect();
    Ok(Outcome { objects, loaded })
}

pub fn try_read(content: impl AsRef<[u8]>) -> Result<Outcome, String> {
    read_as("in", content, &Cluster::new(&[]), &Options::default())
}

#[track_caller]
pub fn read(content: impl AsRef<[u8]>) -> Outcome {
    try_read(content).unwrap()
}

/// Reads input that must give no warning.
#[track_caller]
pub fn read_quietly(content: impl AsRef<[u8]>) -> Outcome {
    let outcome = read(content);
    assert_eq!(outcome.loaded.warnings, [""; 0]);
    outcome
}

#[track_caller]
pub fn error(content: impl AsRef<[u8]>) -> String {
    try_read(content).map(|outcome| outcome.names()).unwrap_err()
}

impl Outcome {
    /// Such as `Pod default/app`.
    pub fn names(&self) -> Vec<String> {
        self.objects.iter().map(Object::to_string).collect()
    }

    pub fn values(&self) -> Vec<Value> {
        self.objects.iter().map(Object::to_value).collect()
    }

    #[track_caller]
    pub fn get<T: Typed>(&self, name: &str) -> &T {
        self.objects.iter().filter(|object| object.metadata().name == name).find_map(Object::as_typed).unwrap()
    }

    pub fn into_cluster(self) -> Cluster {
        let mut cluster = Cluster::new(&[]);
        for object in self.objects {
            cluster.insert(object);
        }
        cluster
    }
}
