//! How strongly a source's topology binds, and by which rule.

use berth_model::annotations::SOURCE_TOPOLOGY;
use berth_model::{Claim, Labels, NodeSet, Snapshot, SnapshotClass, SnapshotContent, SourceKind, StorageClass};
use berth_sdk::{Basis, Cluster, Result};

use super::evidence::Witness;
use super::{Request, copy_noun};
use crate::config::{Config, Mode};
use crate::drivers::{Circumstances, Driver, Trait};
use crate::lookups::{Lookups, describe};
use crate::topology;

#[derive(Clone)]
pub struct Choice {
    pub mode: Mode,
    pub rule: String,
    pub basis: Basis,
}

impl Choice {
    fn known(mode: Mode, rule: impl Into<String>) -> Self {
        Self { mode, rule: rule.into(), basis: Basis::Known }
    }

    fn guessed(mode: Mode, rule: impl Into<String>) -> Self {
        Self { mode, rule: rule.into(), basis: Basis::Guess }
    }
}

/// The mode that the user set, on the claim, on its class or in the configuration.
pub fn chosen_mode(
    claim: Option<&Claim>,
    class: &StorageClass,
    kind: SourceKind,
    cluster: &mut Cluster,
    config: &Config,
) -> Option<Choice> {
    let (mode, rule) =
        if let Some(mode) = claim.and_then(|claim| cluster.annotation(claim, SOURCE_TOPOLOGY, str::parse)) {
            (mode, format!("{SOURCE_TOPOLOGY} on the claim"))
        } else if let Some(mode) = cluster.annotation(class, SOURCE_TOPOLOGY, str::parse) {
            (mode, format!("{SOURCE_TOPOLOGY} on class {}", class.metadata.name))
        } else {
            let driver = &class.provisioner;
            (config.mode(driver, kind)?, format!("the guest's configuration, for a {} on {driver}", copy_noun(kind)))
        };
    Some(Choice { mode, rule, basis: Basis::Configured })
}

/// The parameters of the snapshot's class. Few drivers' rows need them, so a class that cannot be read is only a warning.
pub fn snapshot_parameters(request: &Request, cluster: &mut Cluster, config: &Config) -> Result<Labels> {
    let (source, class) = (request.source(), request.class);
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

/// The wider domain that a copy cannot leave, where the table only prefers the source's own.
pub fn boundary(request: &Request, nodes: &NodeSet, config: &Config) -> Option<(NodeSet, Choice)> {
    let driver = &request.class.provisioner;
    let key = config.table.find(driver, Some(nodes)).filter(|_| request.chosen.is_none())?.within.as_ref()?;
    let rule = format!("the driver table: {driver} copies only within one {key}");
    Some((topology::widened(nodes, key)?, Choice::known(Mode::Required, rule)))
}

pub fn choice(
    request: &Request,
    nodes: &NodeSet,
    witness: Witness,
    circumstances: &Circumstances,
    config: &Config,
) -> Choice {
    match (
        request.chosen.clone(),
        by_driver(request.class, nodes, witness, circumstances, config),
        &request.origin.doubt,
    ) {
        (Some(chosen), ..) => chosen,
        (None, Choice { mode: Mode::Required, .. }, Some(doubt)) => {
            Choice::guessed(Mode::Preferred, format!("{doubt}, so the data may go over the network"))
        }
        (None, choice, _) if choice.basis == Basis::Guess => {
            let class = Some(request.class.metadata.name.as_str()).filter(|name| !name.is_empty()).unwrap_or("CLASS");
            Choice { rule: format!("{}; `berth test-class {class}` finds out", choice.rule), ..choice }
        }
        (None, choice, _) => choice,
    }
}

/// The mode that the driver's row in the table gives, or else the default.
pub fn by_driver(
    class: &StorageClass,
    nodes: &NodeSet,
    witness: Witness,
    circumstances: &Circumstances,
    config: &Config,
) -> Choice {
    if witness == Witness::Declared {
        return Choice::known(
            Mode::Required,
            "a VolumeSnapshotContent's own nodeAffinity is required for every driver",
        );
    }

    let (driver, kind) = (&class.provisioner, circumstances.kind);
    let row = config.table.find(driver, Some(nodes));
    let from_table = row.and_then(|row| {
        let (mode, parameter) = row.mode(circumstances)?;
        let parameter = parameter.map(|parameter| format!(" with {parameter}")).unwrap_or_default();
        let inferred = if row.traits.contains(&Trait::Inferred) { " (inferred from its code)" } else { "" };
        Some(Choice::known(
            mode,
            format!("the driver table, for a {} on {driver}{parameter}{inferred}", copy_noun(kind)),
        ))
    });
    let choice = from_table.unwrap_or_else(|| match kind {
        SourceKind::Claim => {
            Choice::guessed(Mode::Required, "the default for a clone on a driver that the table does not cover")
        }
        SourceKind::Snapshot if circumstances.source_nodes == Some(1) => {
            Choice::guessed(Mode::Required, "the default for an unknown driver's snapshot that is on a single node")
        }
        SourceKind::Snapshot => Choice::guessed(
            Mode::Preferred,
            "the default for an unknown driver's snapshot that is not on a single node",
        ),
    });

    let is_node_local = row.is_some_and(|row| row.traits.contains(&Trait::NodeLocal));
    if witness == Witness::ManagedBy && choice.mode == Mode::Required && !is_node_local {
        let rule = format!("the managed-by label is only a hint, as {driver} is not known to be node-local");
        return Choice::guessed(Mode::Preferred, rule);
    }
    choice
}
