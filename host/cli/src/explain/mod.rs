//! `berth explain`: where each pending pod can go, and why a pod or claim is stuck.

mod data;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use berth_cluster::Object;
use berth_explain::{ClaimVerdict, Judge, Name, PodReport, PodVerdict, Subjects};
use berth_model::{LabelSelector, printable, qualified_name};

use crate::cluster::parse_labels;
use crate::input::{InputArgs, manifest_options};
use crate::output::{self, Format, Progress};
use crate::{EXIT_ERROR, EXIT_UNMET};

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
    /// With --with, judge as if the existing claims of those names were deleted first, as for a restore in place
    #[arg(long, requires = "with")]
    replace: bool,
    /// Leave Berth's rules out, to see what the stock scheduler does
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
    let mut input = args.input.read()?;
    let paths: Vec<_> = args.with.iter().cloned().map(berth_manifest::Input::Path).collect();
    let home = args.input.namespace.as_ref().or(input.origin.as_ref().map(|origin| &origin.home)).map(String::as_str);
    let options = || berth_manifest::Options { replaces: args.replace, ..manifest_options(home) };
    let admit = || berth_manifest::admit(&paths, &input.cluster, &options());
    let (mut objects, loaded) = (!paths.is_empty()).then(admit).transpose()?.unwrap_or_default();
    loaded.warnings.iter().for_each(|warning| output::warning(warning));
    args.input.save(&input, &objects)?;
    input.stand_ins.extend(loaded.stand_ins);
    input.unjudged.extend(loaded.unjudged);
    if args.replace {
        berth_explain::replace_claims(&mut input, &mut objects)?.iter().for_each(|warning| output::warning(warning));
    }
    let added = (!paths.is_empty()).then(|| berth_explain::apply(&mut input, objects, output::warning));
    let bound = berth_explain::bind_manifests(&mut input)?;
    let subjects = Subjects::choose(&input, &args.names, args.selector.as_ref(), added.as_ref())?;
    let judge = Judge::new(&input, !args.stock, bound);
    let claims = judge.claims(&subjects);

    let (verdicts, lacks_data) = if let Some(format @ (Format::Json | Format::Yaml)) = args.output {
        let mut answer = data::Answer::new(&claims, format == Format::Json);
        output::print(answer.opening())?;
        let verdicts = print_each(&judge, &subjects.pods, |report| answer.pod(report))?;
        output::print(&answer.closing(&input)?)?;
        verdicts
    } else {
        let answer = text::Answer::new(&claims, args.output == Some(Format::Wide));
        let verdicts = print_each(&judge, &subjects.pods, |report| Ok(answer.pod(report)))?;
        output::print(&answer.closing(&verdicts.0, &input))?;
        verdicts
    };
    // The process is ending, so there is no point in freeing a large cluster object by object.
    std::mem::forget(input.cluster.clone());
    let of_pods = verdicts.iter().map(|verdict| match verdict {
        PodVerdict::Placeable | PodVerdict::Placed => 0,
        PodVerdict::Unplaceable | PodVerdict::Stuck => EXIT_UNMET,
        PodVerdict::Unknown => EXIT_ERROR,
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
    let lacks_data = lacks_data || claims.iter().any(|claim| !claim.warnings.is_empty());
    Ok(of_pods.chain(of_claims).chain(lacks_data.then_some(EXIT_UNMET)).max().unwrap_or(0).into())
}

/// Prints each report as it comes, since together they would hold every node once for each pod.
/// Returns the verdicts, and whether any pod's claim lacks its source's data.
fn print_each(
    judge: &Judge,
    pods: &[&Object],
    mut render: impl FnMut(&PodReport) -> Result<String>,
) -> Result<(Vec<PodVerdict>, bool)> {
    let (mut verdicts, mut lacks_data, mut warned) = (Vec::new(), false, BTreeSet::new());
    let progress = Progress::new("Judging pods");
    for pod in pods {
        let report = judge.judge(pod);
        progress.suspend(|| {
            for warning in report.warnings.iter().filter(|&warning| warned.insert(warning.clone())) {
                output::warning(warning);
            }
            if report.verdict == PodVerdict::Unknown {
                output::error(&printable(&format!("{pod}: {}", report.message)));
            }
            output::print(&render(&report)?)
        })?;
        lacks_data |= report.lacks_data;
        verdicts.push(report.verdict);
        progress.set(verdicts.len() as u64, pods.len() as u64);
    }
    Ok((verdicts, lacks_data))
}
