//! `berth controller`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use berth_controller::{Election, Options, Webhook};
use berth_core::{Repair, Settings};
use berth_gate::FailurePolicy;
use clap::ArgAction;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};

use crate::cluster::{ClusterArgs, parse_name};
use crate::guest::GuestArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Log what would be done, and write nothing: no repair, no Event and no Lease
    #[arg(long)]
    dry_run: bool,
    /// How long a claim and its node must be seen unchanged before a release
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// A scheduler that runs Berth; may be repeated [default: none with --gate or --redirect, and otherwise all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    scheduler_name: Vec<String>,
    /// Select the source's node for a clone or restore that a scheduler without Berth has misplaced
    #[arg(long)]
    redirect: bool,
    /// Also keep autoscalers from removing a node that alone holds a snapshot
    #[arg(long)]
    protect_snapshots: bool,
    /// Switch a repair off; may be repeated
    #[arg(long, value_name = "REPAIR", value_delimiter = ',', value_parser = repair_parser())]
    disable: Vec<Repair>,
    /// How many repairs may start in a second, and how many Warnings about them may be written
    #[arg(long, value_name = "RATE", default_value = "5", value_parser = parse_rate)]
    writes_per_second: f64,
    /// Where to serve /healthz, /readyz and /metrics; `:PORT` means every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = parse_listen)]
    listen: Addresses,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    election: ElectionArgs,
    #[command(flatten)]
    guest: GuestArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Scheduling gate")]
struct GateArgs {
    /// Place gated pods for any scheduler, and then lift their gate; implies --redirect
    #[arg(long)]
    gate: bool,
    /// When the guest fails or the update is refused: Fail keeps the gate, Ignore lifts it and adds no affinity
    #[arg(long, value_name = "POLICY", default_value = "Fail", requires = "gate")]
    gate_failure_policy: FailurePolicy,
    /// Serve the webhook that gates pods, at /mutate
    #[arg(long, value_name = "ADDR", value_parser = parse_listen, requires = "gate", conflicts_with = "dry_run")]
    webhook_listen: Option<Addresses>,
    /// Read the webhook's certificate from tls.crt and tls.key in this folder [default: make a certificate]
    #[arg(long, value_name = "DIR", requires = "webhook_listen")]
    webhook_cert_dir: Option<PathBuf>,
    /// The name of the MutatingWebhookConfiguration, and of the Secret for the certificate that the controller makes
    #[arg(long, value_name = "NAME", default_value = "berth-webhook", value_parser = parse_name)]
    webhook_name: String,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Leader election")]
struct ElectionArgs {
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(
        long,
        value_name = "BOOL",
        action = ArgAction::Set,
        default_value_t = true,
        default_missing_value = "true",
        num_args = 0..=1
    )]
    leader_elect: bool,
    /// The Lease's namespace [default: the pod's own, or the context's]
    #[arg(long, value_name = "NAMESPACE", value_parser = parse_name)]
    leader_elect_namespace: Option<String>,
    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = "berth-controller", value_parser = parse_name)]
    leader_elect_name: String,
    /// How long other replicas wait for a leader that has gone silent
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_lease_duration)]
    leader_elect_lease_duration: Duration,
}

#[derive(Clone)]
struct Addresses(Vec<SocketAddr>);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { election, guest, gate, .. } = args;
    let webhook = gate.webhook_listen.map(|Addresses(listen)| Webhook {
        listen,
        cert_dir: gate.webhook_cert_dir,
        name: gate.webhook_name,
        namespace: election.leader_elect_namespace.clone(),
    });
    let options = Options {
        connection: args.cluster.into(),
        settings: Settings {
            grace: args.grace,
            scheduler_names: args.scheduler_name,
            disabled: args.disable,
            redirect: args.redirect || gate.gate,
            protects_snapshots: args.protect_snapshots,
        },
        dry_run: args.dry_run,
        election: election.leader_elect.then_some(Election {
            namespace: election.leader_elect_namespace,
            name: election.leader_elect_name,
            duration: election.leader_elect_lease_duration,
        }),
        listen: args.listen.0,
        write_interval: Duration::from_secs(1).div_f64(args.writes_per_second),
        gate: gate.gate.then_some(gate.gate_failure_policy),
        webhook,
    };
    berth_controller::run(options, move || {
        guest.load().map(|loaded| Arc::new(loaded) as _).map_err(|error| format!("{error:#}"))
    })?;
    Ok(ExitCode::SUCCESS)
}

fn repair_parser() -> impl TypedValueParser<Value = Repair> {
    PossibleValuesParser::new(Repair::ALL.map(Repair::name)).try_map(|name| name.parse::<Repair>())
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.01..=1000.0).contains(rate)).ok_or("expected a number from 0.01 to 1000")
}

fn parse_lease_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (1..=3600).contains(&duration.as_secs()).then_some(duration).ok_or_else(|| "expected from 1s to 1h".into())
}

fn parse_listen(text: &str) -> Result<Addresses, String> {
    match text.strip_prefix(':').map(str::parse::<u16>) {
        // The first also takes IPv4 connections. The second is for hosts without IPv6.
        Some(Ok(port)) => Ok(vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]),
        _ => text
            .to_socket_addrs()
            .map(Iterator::collect)
            .map_err(|error| format!("expected HOST:PORT or :PORT ({error})")),
    }
    .map(Addresses)
}
