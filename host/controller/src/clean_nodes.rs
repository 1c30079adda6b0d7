//! Takes Berth's marks and labels off the nodes, for when the controller is gone for good.

use berth_cluster::{Cluster, Patch, Typed};
use berth_live::Api;
use berth_model::{Node, Pod};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::Error;
use crate::fresh::read_all;
use crate::ungate::{MAX_IN_FLIGHT, MAX_PASSES};

/// Calls `say` with a line for each node that it changes, and for each label that it has to leave.
pub(crate) async fn run(api: &Api, say: &mut impl FnMut(String)) -> Result<(), Error> {
    for _ in 0..MAX_PASSES {
        // Nodes are read first, so that a pod which has come to need a label since is not missed.
        let mut cluster = Cluster::new(&[]);
        read_all(api, Node::KIND, &mut cluster).await?;
        read_all(api, Pod::KIND, &mut cluster).await?;
        let (mut patches, mut left) = (Vec::new(), Vec::new());
        for node in cluster.all::<Node>() {
            let ((labels, kept), marks) = (berth_gate::leftover_labels(&cluster, node), berth_repair::unmarking(node));
            left.extend(kept.into_iter().map(|key| {
                format!("Left the label {key} on node {}, since unfinished pods need it", node.metadata.name)
            }));
            if marks.is_some() || labels != json!({}) {
                patches.push(Patch::new::<Node>(
                    &node.metadata,
                    json!({"metadata": {"labels": labels, "annotations": marks.unwrap_or(json!({}))}}),
                ));
            }
        }
        if patches.is_empty() {
            left.into_iter().for_each(say);
            return Ok(());
        }
        let write = async |Patch { name, body, .. }| (api.patch(Node::KIND, "", &name, &body).await, name);
        let (mut answers, mut failure) = (stream::iter(patches).map(write).buffered(MAX_IN_FLIGHT), None);
        while let Some((answer, node)) = answers.next().await {
            match answer {
                Ok(_) => say(format!("Cleaned node {node}")),
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                Err(cause) => failure = Some(Error::Clean { node, cause }),
            }
        }
        failure.map_or(Ok(()), Err)?;
    }
    Err(Error::StillMarking)
}
