//! A class's Available volumes. There may be thousands, which differ mostly in their node.

use std::mem::take;

use berth_model::annotations::BETA_STORAGE_CLASS;
use berth_model::{AVAILABLE, Claim, Metadata, NodeSelector, Operator, Volume, is_node_label};
use berth_sdk::group::{self, Group, Split};
use berth_sdk::{Cluster, Object, Result};
use serde::{Deserialize, Serialize};

use crate::resources::{BY_CLASS, GROUPED_BY_CLASS};
use crate::words::SEPARATOR;

/// Splitting leaves what matching it to a claim without a selector needs. Its own part is [its place](place_in).
#[derive(Deserialize, Serialize)]
#[serde(transparent)]
pub struct FreeVolume(pub Volume);

impl Split for FreeVolume {
    fn split(&mut self) -> String {
        let Volume { metadata, spec, .. } = &mut self.0;
        *metadata = Metadata {
            deletion_timestamp: metadata.is_being_deleted().then(Box::default),
            annotations: metadata.annotations.iter().filter(|(key, _)| *key == BETA_STORAGE_CLASS).collect(),
            ..Metadata::default()
        };
        spec.csi = None;
        self.take_place()
    }
}

impl FreeVolume {
    /// Empty if its affinity is left whole.
    fn take_place(&mut self) -> String {
        let Some(affinity) = &mut self.0.spec.node_affinity.required else { return String::new() };
        let Some(position) = place_in(affinity) else { return String::new() };
        let values = &mut affinity.node_selector_terms[0].match_expressions[position].values;
        match &**values {
            [value] if !value.is_empty() && !value.contains(['\0', SEPARATOR]) => take(values).into_vec().remove(0),
            _ => String::new(),
        }
    }
}

/// The position of the requirement that tells a volume's place from others, in an affinity of one term.
pub fn place_in(affinity: &NodeSelector) -> Option<usize> {
    let [term] = &*affinity.node_selector_terms else { return None };
    let requirements = &term.match_expressions;
    let position = requirements.iter().position(|requirement| is_node_label(&requirement.key)).unwrap_or(0);
    (requirements.get(position)?.operator == Some(Operator::In) && term.match_fields.is_empty()).then_some(position)
}

pub type Found = Box<dyn Iterator<Item = Result<Group<FreeVolume>>>>;

/// Those that these claims may bind, in any order and any grouping.
pub fn find(class: &str, claims: &[&Claim], cluster: &Cluster) -> Result<Found> {
    let key = [class, AVAILABLE, ""];
    if claims.iter().all(|claim| claim.spec.selector.is_none()) {
        return Ok(Box::new(group::find(cluster, Volume::RESOURCE, GROUPED_BY_CLASS, &key)?));
    }
    let with_labels = cluster.find_in::<FreeVolume>(Volume::RESOURCE, BY_CLASS, &key)?;
    Ok(Box::new(with_labels.map(|volume| volume.map(|mut common| Group { own: common.take_place(), common }))))
}
