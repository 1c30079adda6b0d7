//! The flags that choose a cluster.

use std::path::PathBuf;

use berth_live::Connection;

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
