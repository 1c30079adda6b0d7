//! The flags that choose a cluster, and objects in it.

use std::path::PathBuf;

use berth_live::Connection;
use berth_model::{LabelSelector, parse_selector};

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: as kubectl finds it, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl From<ClusterArgs> for Connection {
    fn from(ClusterArgs { kubeconfig, context }: ClusterArgs) -> Self {
        Self { kubeconfig, context, ..Self::default() }
    }
}

pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_part =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    text.split('.').all(is_part).then(|| text.into()).ok_or("expected lower-case letters, digits, '-' and '.'")
}

/// A label selector in kubectl's syntax.
pub fn parse_labels(text: &str) -> Result<LabelSelector, String> {
    let requirements = parse_selector(text)?;
    if requirements.is_empty() {
        return Err("the selector is empty".into());
    }
    match requirements.iter().find(|requirement| !requirement.is_valid()) {
        Some(bad) => Err(format!("`{bad}` needs a whole number")),
        None => Ok(LabelSelector { match_expressions: requirements.into(), ..LabelSelector::default() }),
    }
}
