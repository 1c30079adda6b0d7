//! `berth audit`: which snapshots can be restored, and what would be lost with some nodes.

mod data;
mod text;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use berth_audit::Report;
use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, GroupContent, LabelSelector, Node, Snapshot, SnapshotContent, Volume, printable};

use crate::cluster::parse_labels;
use crate::input::InputArgs;
use crate::output::{self, Format, Progress};
use crate::{EXIT_ERROR, EXIT_UNMET};

#[derive(clap::Args)]
#[command(mut_arg("all_namespaces", |flag| flag.help("Answer about every namespace, which is the default")))]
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

pub fn run(mut args: Args) -> Result<ExitCode> {
    // A node's loss does not keep to the context's namespace.
    args.input.all_namespaces |= args.input.namespace.is_none();
    let input = args.input.read()?;
    args.input.save(&input, &[])?;
    let (cluster, namespace) = (&input.cluster, input.namespace.as_deref().unwrap_or_default());
    for kind in [Node::KIND, Volume::KIND, SnapshotContent::KIND, Claim::KIND, Snapshot::KIND] {
        cluster.check_readable_in(&kind.resource, namespace).map_err(|reason| anyhow!(reason))?;
    }
    if let Err(reason) = cluster.check_readable(&GroupContent::KIND.resource) {
        output::warning(&format!("{reason}; so a member that was deleted from a group snapshot goes unseen"));
    }
    let (without, progress) = (lost_nodes(cluster, &args)?, Progress::new("Judging snapshots"));
    let report = Report::new(
        cluster,
        &*input.guest,
        without,
        |object| input.covers(object),
        |done, all| progress.set(done, all),
    );
    drop(progress);
    report.warnings.iter().for_each(|warning| output::warning(warning));
    match args.output {
        Some(Format::Json) => data::print_json(&report, input.installation())?,
        Some(Format::Yaml) => data::print_yaml(&report, input.installation())?,
        wide => output::print(&text::render(&report, input.installation(), wide.is_some()))?,
    }
    // The process is ending, so there is no point in freeing a large cluster object by object.
    std::mem::forget(cluster.clone());
    if let Some(failure) = &report.failure {
        output::error(&printable(failure));
        return Ok(EXIT_ERROR.into());
    }
    Ok(if report.has_losses() { EXIT_UNMET } else { 0 }.into())
}

fn lost_nodes(cluster: &Cluster, args: &Args) -> Result<BTreeSet<String>> {
    let mut lost = BTreeSet::new();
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
