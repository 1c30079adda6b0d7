//! The `berth` command.

mod audit;
mod cluster;
mod controller;
mod doctor;
mod explain;
mod guest;
mod input;
mod inspect;
mod output;
mod page;
mod pull;
mod push;
mod simulate;
mod test_class;
mod ungate;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// A pod or claim is stuck, data is out of reach, or a check or an expectation failed.
const EXIT_UNMET: u8 = 1;
const EXIT_ERROR: u8 = 2;

/// Puts a pod where its data can be reached, and frees claims that are stuck.
#[derive(Parser)]
#[command(
    name = "berth",
    version,
    after_help = "Exit status: 0 all is well; 1 something is stuck or out of reach, or a check or an expectation failed; 2 any error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log more, and still more if repeated. For a finer choice, set BERTH_LOG to a filter such as `kube=debug`
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 100)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Say whether this cluster needs Berth, how to install it, and whether it works
    Doctor(doctor::Args),
    /// Find out where a StorageClass can make a clone and a restore, by making small ones
    TestClass(test_class::Args),
    /// Say where each pending pod can go, and why a pod or claim is stuck
    Explain(explain::Args),
    /// Say which snapshots can be restored, and what would be lost with a node or zone
    Audit(audit::Args),
    /// Rehearse scenarios in a simulated cluster, and check what they expect
    Simulate(simulate::Args),
    /// Repair stuck claims in a cluster, and place gated pods
    Controller(Box<controller::Args>),
    /// Lift Berth's scheduling gate from pods. A restore may then land on a wrong node, or start without its data
    Ungate(ungate::Args),
    /// Publish a guest, which is a WebAssembly component with placement rules, to an OCI registry
    Push(push::Args),
    /// Fetch a guest from an OCI registry
    Pull(pull::Args),
    /// Show a guest's digest, interface version, resources and events
    Inspect(inspect::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(&cli).and_then(|()| run(cli.command)).unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        ExitCode::from(EXIT_ERROR)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Doctor(args) => doctor::run(args),
        Command::TestClass(args) => test_class::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Controller(args) => controller::run(*args),
        Command::Ungate(args) => ungate::run(args),
        Command::Push(args) => push::run(args),
        Command::Pull(args) => pull::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn start_logging(cli: &Cli) -> anyhow::Result<()> {
    let is_service = matches!(cli.command, Command::Controller(_));
    let level = match cli.verbose {
        0 if is_service => Level::INFO,
        0 => Level::WARN,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let filter = match std::env::var("BERTH_LOG") {
        Ok(text) if !text.is_empty() => text.parse().map_err(|error| anyhow::anyhow!("BERTH_LOG: {error}"))?,
        // kube logs each failed request without its cause, and Berth logs the same failure with it.
        _ => Targets::new()
            .with_target("berth", level)
            .with_target("kube_client::client::builder", LevelFilter::OFF)
            .with_default(is_service.then_some(Level::WARN)),
    };
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(colour).with_target(false);
    let format = if is_service { format.boxed() } else { format.without_time().boxed() };
    Ok(tracing_subscriber::registry().with(format.with_filter(filter)).try_init()?)
}
