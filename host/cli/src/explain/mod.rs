//! `berth explain`: where each pending pod can go, and why.

mod advice;
mod claims;
mod data;
mod gated;
mod input;
mod judge;
mod pinned;
mod report;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use berth_cluster::Object;
use berth_model::printable;

use crate::guest::GuestArgs;
use crate::output::{self, Format, Progress};
use crate::{EXIT_ERROR, EXIT_UNMET};
use input::Input;
use judge::Judge;
use report::{PodReport, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// The pod to explain [default: every pending one]
    pod: Option<String>,
    /// Read this file or folder, or - for standard input, in place of the cluster; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Leave the plugin out, to see what the stock scheduler does
    #[arg(long, conflicts_with_all = ["plugin", "plugin_config"])]
    stock: bool,
    /// Explain only this namespace's pods; with -f, it is also the namespace of objects that name none
    #[arg(short, long)]
    namespace: Option<String>,
    /// Explain the pods of every namespace, as is the default with -f
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Output format; `wide` lists every node
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::among(&[Format::Json, Format::Yaml, Format::Wide]))]
    output: Option<Format>,
    /// Write what was read from the cluster to this file, for -f
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    save: Option<PathBuf>,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    guest: GuestArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // Loaded even for --stock, so that a saved dump has everything that the plugin reads.
    let plugin = args.guest.load()?;
    let input = Input::read(&args, &plugin)?;
    let pods = input.pods(args.pod.as_deref())?;
    let judge = Judge::new(&input, Some(&plugin).filter(|_| !args.stock));
    let repairs = judge.repairs(args.pod.is_some().then_some(&pods));

    let verdicts = if let Some(format @ (Format::Json | Format::Yaml)) = args.output {
        let mut answer = data::Answer::new(&repairs, format == Format::Json);
        output::print(answer.opening())?;
        let verdicts = print_each(&judge, &pods, |report| answer.pod(report))?;
        output::print(&answer.closing()?)?;
        verdicts
    } else {
        let mut answer = text::Answer::new(&repairs, args.output == Some(Format::Wide));
        let verdicts = print_each(&judge, &pods, |report| Ok(answer.pod(report)))?;
        output::print(&answer.closing(&verdicts, input.namespace.as_deref()))?;
        verdicts
    };
    // The process is ending, so there is no point in freeing a large cluster object by object.
    std::mem::forget(input.cluster.clone());
    let code = verdicts.iter().map(|verdict| match verdict {
        Verdict::Placeable | Verdict::Placed => 0,
        Verdict::Unplaceable | Verdict::Stuck => EXIT_UNMET,
        Verdict::Unknown => EXIT_ERROR,
    });
    Ok(code.max().unwrap_or(0).into())
}

/// Prints each report as it comes, since together they would hold every node once for each pod.
fn print_each(
    judge: &Judge,
    pods: &[&Object],
    mut render: impl FnMut(&PodReport) -> Result<String>,
) -> Result<Vec<Verdict>> {
    let (mut verdicts, mut warned) = (Vec::new(), BTreeSet::new());
    let progress = Progress::new("Judging pods");
    for pod in pods {
        let report = judge.judge(pod);
        progress.suspend(|| {
            for warning in report.warnings.iter().filter(|&warning| warned.insert(warning.clone())) {
                output::warning(warning);
            }
            if report.verdict == Verdict::Unknown {
                output::error(&printable(&format!("{pod}: {}", report.message)));
            }
            output::print(&render(&report)?)
        })?;
        verdicts.push(report.verdict);
        progress.set(verdicts.len() as u64, pods.len() as u64);
    }
    Ok(verdicts)
}
