//! `berth explain`: where each pending pod can go, and why a pod or claim is stuck.

mod advice;
mod applied;
mod claims;
mod data;
mod gated;
mod judge;
mod observed;
mod obstacles;
mod pinned;
mod report;
mod subjects;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use berth_cluster::Object;
use berth_model::{LabelSelector, printable, qualified_name};

use crate::cluster::parse_labels;
use crate::input::{Input, InputArgs};
use crate::output::{self, Format, Progress};
use crate::{EXIT_ERROR, EXIT_UNMET};
use judge::Judge;
use report::{ClaimVerdict, PodReport, Verdict};
use subjects::{Name, Subjects};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, or KIND/NAME of a pod, claim or workload [default: every pod that waits, and every stuck claim]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// Explain only the pods and claims with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = parse_labels)]
    selector: Option<LabelSelector>,
    /// Explain only what applying this file or folder would add; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Leave the guest out, to see what the stock scheduler does
    #[arg(long, conflicts_with_all = ["plugin", "plugin_config"])]
    stock: bool,
    /// Output format; `wide` lists every node
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::among(&[Format::Json, Format::Yaml, Format::Wide]))]
    output: Option<Format>,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // The guest is loaded even for --stock, so that a saved dump has everything that it reads.
    let mut input = Input::read(&args.input)?;
    let added = (!args.with.is_empty()).then(|| applied::add(&mut input, &args)).transpose()?;
    let bound = applied::bind_manifests(&mut input)?;
    let subjects = Subjects::choose(&input, &args, added.as_ref())?;
    let judge = Judge::new(&input, !args.stock, bound);
    let claims = judge.claims(&subjects);

    let verdicts = if let Some(format @ (Format::Json | Format::Yaml)) = args.output {
        let mut answer = data::Answer::new(&claims, format == Format::Json);
        output::print(answer.opening())?;
        let verdicts = print_each(&judge, &subjects.pods, |report| answer.pod(report))?;
        output::print(&answer.closing()?)?;
        verdicts
    } else {
        let answer = text::Answer::new(&claims, args.output == Some(Format::Wide));
        let verdicts = print_each(&judge, &subjects.pods, |report| Ok(answer.pod(report)))?;
        output::print(&answer.closing(&verdicts, input.namespace.as_deref()))?;
        verdicts
    };
    // The process is ending, so there is no point in freeing a large cluster object by object.
    std::mem::forget(input.cluster.clone());
    let of_pods = verdicts.iter().map(|verdict| match verdict {
        Verdict::Placeable | Verdict::Placed => 0,
        Verdict::Unplaceable | Verdict::Stuck => EXIT_UNMET,
        Verdict::Unknown => EXIT_ERROR,
    });
    let of_claims = claims.iter().filter(|claim| claim.stands_alone).map(|claim| match claim.verdict {
        ClaimVerdict::Bound | ClaimVerdict::Pending => 0,
        ClaimVerdict::Stuck => EXIT_UNMET,
        ClaimVerdict::Unknown => {
            let name = qualified_name(&claim.namespace, &claim.name);
            output::error(&printable(&format!("PersistentVolumeClaim {name}: {}", claim.message)));
            EXIT_ERROR
        }
    });
    Ok(of_pods.chain(of_claims).max().unwrap_or(0).into())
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
