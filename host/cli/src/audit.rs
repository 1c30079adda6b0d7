//! `berth audit`: which snapshots can be restored, and what would be lost with some nodes.

mod data;
mod text;

use std::collections::{HashMap, HashSet};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use berth_audit::{Audit, SnapshotState, Verdict};
use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, LabelSelector, Node, Snapshot, SnapshotContent, Volume, printable, qualified_name};

use crate::cluster::parse_labels;
use crate::input::{Input, InputArgs};
use crate::output::{self, Format, Progress};
use crate::{EXIT_ERROR, EXIT_UNMET};

#[derive(clap::Args)]
#[command(mut_arg("all_namespaces", |flag| flag.help("Answer about every namespace, as is the default")))]
pub struct Args {
    /// Answer as if this node were lost; may be repeated
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    without: Vec<String>,
    /// Answer as if the nodes with these labels were lost; may be repeated
    #[arg(long, value_name = "SELECTOR", value_parser = parse_labels)]
    without_selector: Vec<LabelSelector>,
    /// Output format; `wide` lists every snapshot and every place
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::among(&[Format::Json, Format::Yaml, Format::Wide]))]
    output: Option<Format>,
    #[command(flatten)]
    input: InputArgs,
}

struct Report<'a> {
    /// The nodes that are taken to be lost, in order.
    without: Vec<String>,
    snapshots: Vec<(&'a Snapshot, SnapshotState)>,
    claims: Vec<LostClaim<'a>>,
}

struct LostClaim<'a> {
    claim: &'a Claim,
    place: String,
    restorable_from: Vec<&'a str>,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    // A node's loss does not keep to the context's namespace.
    args.input.all_namespaces |= args.input.namespace.is_none();
    let input = Input::read(&args.input)?;
    let (cluster, namespace) = (&input.cluster, input.namespace.as_deref().unwrap_or_default());
    for kind in [Node::KIND, Volume::KIND, SnapshotContent::KIND, Claim::KIND, Snapshot::KIND] {
        cluster.check_readable_in(&kind.resource, namespace).map_err(|reason| anyhow!(reason))?;
    }
    let without = lost_nodes(cluster, &args)?;
    let mut audit = Audit::new(cluster, without.clone());

    let all: Vec<&Snapshot> = cluster.all().filter(|snapshot: &&Snapshot| input.covers(&snapshot.metadata)).collect();
    let (mut snapshots, mut failure, progress) = (Vec::new(), None, Progress::new("Judging snapshots"));
    for &snapshot in &all {
        let state = audit.snapshot(cluster, &input.plugin, snapshot).unwrap_or_else(|error| {
            let name = qualified_name(&snapshot.metadata.namespace, &snapshot.metadata.name);
            failure.get_or_insert(format!("VolumeSnapshot {name}: {error}"));
            SnapshotState::nowhere(Verdict::Unknown, error.to_string())
        });
        snapshots.push((snapshot, state));
        progress.set(snapshots.len() as u64, all.len() as u64);
    }
    drop(progress);
    let claims = lost_claims(&input, &mut audit, &snapshots, &mut failure);
    let mut report = Report { without: without.into_iter().collect(), snapshots, claims };
    report.without.sort();

    match args.output {
        Some(Format::Json) => data::print_json(&report)?,
        Some(Format::Yaml) => data::print_yaml(&report)?,
        wide => output::print(&text::render(&report, wide.is_some()))?,
    }
    let has_losses = report.count(Verdict::Unrestorable) > 0 || !report.claims.is_empty();
    // The process is ending, so there is no point in freeing a large cluster object by object.
    std::mem::forget(cluster.clone());
    failure.iter().for_each(|failure| output::error(&printable(failure)));
    Ok(if failure.is_some() {
        EXIT_ERROR
    } else if has_losses {
        EXIT_UNMET
    } else {
        0
    }
    .into())
}

impl Report<'_> {
    fn count(&self, verdict: Verdict) -> usize {
        self.snapshots.iter().filter(|(_, state)| state.verdict == verdict).count()
    }
}

fn lost_nodes(cluster: &Cluster, args: &Args) -> Result<HashSet<String>> {
    let mut lost = HashSet::new();
    for name in &args.without {
        ensure!(cluster.get::<Node>("", name).is_some(), "--without: there is no node {name}");
        lost.insert(name.clone());
    }
    for selector in &args.without_selector {
        let mut matching = cluster.all::<Node>().filter(|node| selector.matches(&node.metadata.labels)).peekable();
        ensure!(matching.peek().is_some(), "--without-selector: no node matches {selector}");
        lost.extend(matching.map(|node| node.metadata.name.clone()));
    }
    Ok(lost)
}

fn lost_claims<'a>(
    input: &'a Input,
    audit: &mut Audit,
    snapshots: &[(&'a Snapshot, SnapshotState)],
    failure: &mut Option<String>,
) -> Vec<LostClaim<'a>> {
    let (cluster, mut by_claim) = (&input.cluster, HashMap::<_, Vec<&Snapshot>>::new());
    for &(snapshot, _) in snapshots.iter().filter(|(_, state)| state.verdict == Verdict::Restorable) {
        let claim = (&snapshot.metadata.namespace, &snapshot.spec.source.persistent_volume_claim_name);
        by_claim.entry(claim).or_default().push(snapshot);
    }
    let lost = |claim: &'a Claim| {
        let place = audit.lost_place(cluster, &input.plugin, claim).unwrap_or_else(|error| {
            let name = qualified_name(&claim.metadata.namespace, &claim.metadata.name);
            failure.get_or_insert(format!("PersistentVolumeClaim {name}: {error}"));
            None
        })?;
        let named = by_claim.remove(&(&claim.metadata.namespace, &claim.metadata.name)).unwrap_or_default();
        let own = named.into_iter().filter(|snapshot| !is_of_another_volume(cluster, snapshot, claim));
        Some(LostClaim { claim, place, restorable_from: own.map(|snapshot| &*snapshot.metadata.name).collect() })
    };
    cluster.all::<Claim>().filter(|claim| input.covers(&claim.metadata)).filter_map(lost).collect()
}

/// A claim's name may have been reused since.
fn is_of_another_volume(cluster: &Cluster, snapshot: &Snapshot, claim: &Claim) -> bool {
    let content = cluster.get::<SnapshotContent>("", &snapshot.status.bound_volume_snapshot_content_name);
    let taken_of = content.map(|content| &content.spec.source.volume_handle).filter(|handle| !handle.is_empty());
    let csi = cluster.get::<Volume>("", &claim.spec.volume_name).and_then(|volume| volume.spec.csi.as_ref());
    taken_of.zip(csi).is_some_and(|(handle, csi)| *handle != csi.volume_handle)
}
