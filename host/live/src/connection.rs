//! Finds the cluster as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use kube::Config;
use kube::config::{Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::error::with_causes;
use crate::{Error, SharedCredential};

#[derive(Clone, Debug)]
pub struct Connection {
    /// Without it: the files in `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// For each request, and so for each page of a list.
    pub timeout: Duration,
    pub credential: SharedCredential,
}

impl Default for Connection {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            context: None,
            timeout: Duration::from_secs(60),
            credential: SharedCredential::default(),
        }
    }
}

impl Connection {
    pub(crate) async fn config(&self) -> Result<Config, Error> {
        let files = self.files();
        if files.is_empty() {
            // A context that was asked for must never fall back to whichever cluster this runs in.
            return self.context.is_none().then(Config::incluster).and_then(Result::ok).ok_or(Error::NoConfig);
        }
        let invalid = |error| match error {
            // The parser's own words quote the file, with any token in it.
            KubeconfigError::Parse(error) => Error::Config(match error.location() {
                Some(place) => {
                    format!("its YAML is malformed, or has a value of a wrong type, at line {}", place.line())
                }
                None => "its YAML is malformed".into(),
            }),
            error => Error::Config(with_causes(&error)),
        };
        let merge = |merged: Kubeconfig, file| merged.merge(Kubeconfig::read_from(file)?);
        let kubeconfig = files.iter().try_fold(Kubeconfig::default(), merge).map_err(invalid)?;
        if let Some(name) = &self.context
            && kubeconfig.contexts.iter().all(|context| context.name != *name)
        {
            return Err(Error::Config(format!("it has no context {name:?}")));
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let names_proxy = self.cluster(&kubeconfig).is_some_and(|cluster| cluster.proxy_url.is_some());
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(invalid)?;
        // Unlike kubectl, kube applies HTTPS_PROXY to loopback addresses too.
        if !names_proxy && config.cluster_url.host().is_some_and(berth_model::is_loopback) {
            config.proxy_url = None;
        }
        // kubectl takes a proxy without a scheme for an HTTP one.
        if let Some(proxy) = config.proxy_url.as_ref().filter(|proxy| proxy.scheme().is_none()) {
            config.proxy_url =
                Some(format!("http://{proxy}").parse().map_err(|error| Error::Config(format!("its proxy: {error}")))?);
        }
        Ok(config)
    }

    fn cluster<'a>(&self, kubeconfig: &'a Kubeconfig) -> Option<&'a Cluster> {
        let name = self.context.as_ref().or(kubeconfig.current_context.as_ref())?;
        let context = kubeconfig.contexts.iter().find(|context| context.name == *name)?.context.as_ref()?;
        kubeconfig.clusters.iter().find(|cluster| cluster.name == context.cluster)?.cluster.as_ref()
    }

    /// Only a file that was given explicitly has to exist.
    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let mut files: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        files.retain(|file| file.exists());
        files
    }
}
