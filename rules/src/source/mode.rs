//! How strongly a source's place binds, and by which rule.

use berth_model::annotations::SOURCE_TOPOLOGY;
use berth_model::{Claim, Labels, Snapshot, SnapshotClass, SnapshotContent, SourceKind, StorageClass};
use berth_sdk::{Cluster, Result};

use super::evidence::Basis;
use super::{Request, copy_noun};
use crate::config::{Config, Mode};
use crate::drivers::{Driver, Trait};
use crate::lookups::{Lookups, describe};
use crate::place::Place;

#[derive(Clone)]
pub struct Choice {
    pub mode: Mode,
    pub rule: String,
}

/// The mode that the user set, on the claim, on its class or in the configuration.
pub fn chosen_mode(
    claim: &Claim,
    class: &StorageClass,
    kind: SourceKind,
    cluster: &mut Cluster,
    config: &Config,
) -> Option<Choice> {
    let (mode, rule) = if let Some(mode) = cluster.annotation(claim, SOURCE_TOPOLOGY, str::parse) {
        (mode, format!("{SOURCE_TOPOLOGY} on the claim"))
    } else if let Some(mode) = cluster.annotation(class, SOURCE_TOPOLOGY, str::parse) {
        (mode, format!("{SOURCE_TOPOLOGY} on class {}", class.metadata.name))
    } else {
        let driver = &class.provisioner;
        (config.mode(driver, kind)?, format!("the guest's configuration, for a {} on {driver}", copy_noun(kind)))
    };
    Some(Choice { mode, rule })
}

/// The parameters that the driver table goes by. Few drivers need a snapshot's class, and without it they rule nothing
/// out, so a class that cannot be read is only a warning.
pub fn parameters(request: &Request, cluster: &mut Cluster, config: &Config) -> Result<Labels> {
    let Request { source, class, origin, .. } = request;
    if origin.copied == SourceKind::Claim {
        return Ok(class.parameters.clone());
    }
    if request.chosen.is_some()
        || source.kind == SourceKind::Claim
        || !config.table.find(&class.provisioner, None).is_some_and(Driver::reads_snapshot_class)
    {
        return Ok(Labels::default());
    }
    let Snapshot { spec, status, .. } = cluster.get(source.namespace, source.name)?.unwrap_or_default();
    let mut name = spec.volume_snapshot_class_name;
    if name.is_empty() {
        let content: Option<SnapshotContent> = cluster.get("", &status.bound_volume_snapshot_content_name)?;
        name = content.unwrap_or_default().spec.volume_snapshot_class_name;
    }
    if name.is_empty() {
        return Ok(Labels::default());
    }
    let snapshot_class = cluster.get::<SnapshotClass>("", &name).unwrap_or_else(|why| {
        cluster.warn_of(&describe::<SnapshotClass>("", &name), "its parameters", &why);
        None
    });
    Ok(snapshot_class.unwrap_or_default().parameters)
}

/// The wider place that a copy cannot leave, where the table only prefers the source's own.
pub fn boundary(request: &Request, place: &Place, config: &Config) -> Option<(Place, String)> {
    let driver = &request.class.provisioner;
    let key = config.table.find(driver, Some(place)).filter(|_| request.chosen.is_none())?.within.as_ref()?;
    Some((place.widened_to(key)?, format!("the driver table: {driver} copies only within one {key}")))
}

/// Whether it would change nothing to learn the source's place.
pub fn ignores_any_place(request: &Request, parameters: &Labels, config: &Config) -> bool {
    let row = config.table.find(&request.class.provisioner, None);
    let mode = row.and_then(|row| row.mode(request.origin.copied, parameters));
    request.chosen.is_none() && matches!(mode, Some((Mode::Ignored, _)))
}

pub fn choice(request: &Request, place: &Place, basis: Basis, parameters: &Labels, config: &Config) -> Choice {
    match (request.chosen.clone(), by_driver(request, place, basis, parameters, config), &request.origin.doubt) {
        (Some(chosen), ..) => chosen,
        (None, Choice { mode: Mode::Required, .. }, Some(doubt)) => {
            Choice { mode: Mode::Preferred, rule: format!("{doubt}, so the data may go over the network") }
        }
        (None, choice, _) => choice,
    }
}

fn by_driver(request: &Request, place: &Place, basis: Basis, parameters: &Labels, config: &Config) -> Choice {
    let choose = |mode, rule: &str| Choice { mode, rule: rule.into() };
    if basis == Basis::Declared {
        return choose(Mode::Required, "a content's own nodeAffinity binds for every driver");
    }

    let (driver, kind) = (&request.class.provisioner, request.origin.copied);
    let row = config.table.find(driver, Some(place));
    let from_table = row.and_then(|row| {
        let (mode, parameter) = row.mode(kind, parameters)?;
        let parameter = parameter.map(|parameter| format!(" with {parameter}")).unwrap_or_default();
        let inferred = if row.traits.contains(&Trait::Inferred) { " (inferred from its code)" } else { "" };
        Some(choose(mode, &format!("the driver table, for a {} on {driver}{parameter}{inferred}", copy_noun(kind))))
    });
    let choice = from_table.unwrap_or_else(|| match kind {
        SourceKind::Claim => {
            choose(Mode::Required, "the default for a clone on a driver that the table does not cover")
        }
        SourceKind::Snapshot if place.is_single_node() => {
            choose(Mode::Required, "the default for an unknown driver's snapshot that is on a single node")
        }
        SourceKind::Snapshot => {
            choose(Mode::Preferred, "the default for an unknown driver's snapshot that is not on a single node")
        }
    });

    if basis == Basis::ManagedBy
        && choice.mode == Mode::Required
        && !row.is_some_and(|row| row.traits.contains(&Trait::NodeLocal))
    {
        return choose(
            Mode::Preferred,
            &format!("the managed-by label is only a hint, as {driver} is not known to be node-local"),
        );
    }
    choice
}
