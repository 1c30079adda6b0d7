//! `berth simulate`.

mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use berth_core::Guest;
use berth_simulate::{Outcome, junit, load, play};
use serde::Serialize;

use crate::EXIT_UNMET;
use crate::guest::GuestArgs;
use crate::output::{self, Format, Progress};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders to search for them
    #[arg(value_name = "PATH", required = true, value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// Play without Berth, against the same expectations
    #[arg(long, conflicts_with_all = ["compare", "plugin", "plugin_config"])]
    stock: bool,
    /// Play with and without Berth, and show the outcomes side by side
    #[arg(long)]
    compare: bool,
    /// Show only the scenarios that fail
    #[arg(short, long)]
    quiet: bool,
    /// The output format [default: a timeline, with repeated lines folded]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    guest: GuestArgs,
}

#[derive(Serialize)]
struct Report {
    passed: bool,
    scenarios: Vec<Played>,
}

#[derive(Serialize)]
struct Played {
    #[serde(flatten)]
    outcome: Outcome,
    /// With `--compare`. It has no bearing on the exit status.
    #[serde(skip_serializing_if = "Option::is_none")]
    stock: Option<Outcome>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let scenarios = play_all(&args)?;
    let mut warned = std::collections::HashSet::new();
    for warning in scenarios.iter().flat_map(|played| &played.outcome.warnings).filter(|text| warned.insert(*text)) {
        output::warning(warning);
    }
    let passed = scenarios.iter().all(|played| played.outcome.passed);
    match args.output {
        Some(Format::Json) => output::print_json(&Report { passed, scenarios })?,
        Some(Format::Yaml) => output::print_yaml(&Report { passed, scenarios })?,
        Some(Format::Junit) => {
            let outcomes: Vec<Outcome> = scenarios.into_iter().map(|played| played.outcome).collect();
            output::print(&junit(&outcomes)?)?;
        }
        Some(Format::Wide) | None => output::print(&text::render(&scenarios, &args))?,
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::from(EXIT_UNMET) })
}

fn play_all(args: &Args) -> Result<Vec<Played>> {
    let scenarios = load(&args.paths)?;
    let guest = (!args.stock).then(|| args.guest.load()).transpose()?;
    let guest = guest.as_ref().map(|guest| guest as &dyn Guest);
    let resources = guest.map_or(&[][..], |guest| &guest.declarations().resources);
    let progress = Progress::new("Playing scenarios");
    let mut all = Vec::new();
    for scenario in &scenarios {
        progress.set(all.len() as u64, scenarios.len() as u64);
        let outcome = play(scenario, guest, resources)?;
        all.push(Played { outcome, stock: args.compare.then(|| play(scenario, None, resources)).transpose()? });
    }
    Ok(all)
}
