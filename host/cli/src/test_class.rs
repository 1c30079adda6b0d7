//! `berth test-class`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_model::Quantity;
use berth_model::annotations::SOURCE_TOPOLOGY;
use berth_trial::{Conclusion, Options, Plan, Report};

use crate::EXIT_UNMET;
use crate::cluster::{ClusterArgs, parse_name};
use crate::output::{self, PLAIN};
use crate::page::Page;

#[derive(clap::Args)]
pub struct Args {
    /// The StorageClass to test
    #[arg(value_parser = parse_name)]
    class: String,
    /// Do not ask before creating anything
    #[arg(short, long)]
    yes: bool,
    /// The size of each volume
    #[arg(long, default_value = "1Gi", value_parser = parse_size)]
    size: Quantity,
    /// The VolumeSnapshotClass to use [default: the driver's default one, or else its first]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    snapshot_class: Option<String>,
    /// How long to wait for each volume or snapshot
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(Args { class, yes, size, snapshot_class, timeout, cluster }: Args) -> Result<ExitCode> {
    let plan = Plan::new(Options { connection: cluster.into(), class, snapshot_class, size, timeout })?;
    output::tell(&plan.describe());
    if !yes {
        output::tell("Go on? [y/N]");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was created. Answer y, or give --yes");
    }
    let (report, left) = plan.run(&output::tell)?;
    left.iter().for_each(|sentence| output::warning(sentence));
    let report = report?;
    output::print(&render(plan.driver(), &report))?;
    let is_settled = report.copies.iter().all(|(.., conclusion)| !matches!(conclusion, Conclusion::Unknown(_)));
    Ok(if is_settled && left.is_empty() { 0 } else { EXIT_UNMET }.into())
}

fn render(driver: &str, Report { nodes: (here, away), copies, no_restore }: &Report) -> String {
    let (mut page, mut modes) = (Page::default(), Vec::new());
    for (noun, tried, conclusion) in copies {
        let mut lines = vec![format!("At the source, on {here}: {}", tried.at_source)];
        lines.extend(
            away.as_ref().zip(tried.away.as_ref()).map(|(node, outcome)| format!("Away from it, on {node}: {outcome}")),
        );
        let (mode, why) = match conclusion {
            Conclusion::Required => (Some("required"), format!("So a {noun} must be made where its source is.")),
            Conclusion::Preferred => (
                Some("preferred"),
                format!(
                    "So a {noun} can be made elsewhere. Its data was not read; if you have checked that, you may set ignored."
                ),
            ),
            Conclusion::Unneeded => {
                (None, "The volumes can be reached from every node, so there is nothing to set.".into())
            }
            Conclusion::Unknown(why) => (None, format!("No conclusion: {why}.")),
        };
        lines.push(why);
        modes.extend(mode.map(|mode| format!("{noun}: {mode}")));
        page.list(&format!("A {noun}"), &lines);
    }
    page.list("A restore", &Vec::from_iter(no_restore.iter().map(|why| format!("Not tried: {why}"))));
    if !modes.is_empty() {
        page.heading("Put this into the guest's configuration, which is guest.config in the chart");
        page.end_line();
        page.put(PLAIN, "drivers:").end_line();
        page.put(PLAIN, &format!("  {driver}: {{{}}}", modes.join(", "))).end_line();
        page.end_line();
        page.put(
            PLAIN,
            &format!(
                "  That applies to every class of the driver. For one class alone, annotate it with {SOURCE_TOPOLOGY}."
            ),
        )
        .end_line();
    }
    page.0
}

fn parse_size(text: &str) -> Result<Quantity, &'static str> {
    text.parse().ok().filter(|size| *size > Quantity::default()).ok_or("expected a size such as 1Gi")
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| (1..=86_400).contains(&time.as_secs()))
        .ok_or("expected from 1s to 24h")
}
