//! `berth controller`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use berth_controller::{Election, Options};
use berth_live::Connection;
use berth_repair::{Repair, Settings};
use clap::ArgAction;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};

use crate::guest::GuestArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Log what would be done, and write nothing: no repair, no Event and no Lease
    #[arg(long)]
    dry_run: bool,
    /// How long a claim and its node must be seen unchanged before a release
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// Release a node that still exists only for this scheduler's pods; may be repeated [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    scheduler_name: Vec<String>,
    /// Switch a repair off; may be repeated
    #[arg(long, value_name = "REPAIR", value_delimiter = ',', value_parser = repair_parser())]
    disable: Vec<Repair>,
    /// The most repairs and warnings in a second
    #[arg(long, value_name = "RATE", default_value = "5", value_parser = parse_rate)]
    writes_per_second: f64,
    /// Where to serve /healthz, /readyz and /metrics; `:PORT` means every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = parse_listen)]
    listen: Addresses,
    /// The kubeconfig file [default: as kubectl finds it, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    election: ElectionArgs,
    #[command(flatten)]
    guest: GuestArgs,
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
    let Args { election, guest, .. } = args;
    let options = Options {
        connection: Connection { kubeconfig: args.kubeconfig, context: args.context, ..Connection::default() },
        settings: Settings { grace: args.grace, scheduler_names: args.scheduler_name, disabled: args.disable },
        dry_run: args.dry_run,
        election: election.leader_elect.then_some(Election {
            namespace: election.leader_elect_namespace,
            name: election.leader_elect_name,
            duration: election.leader_elect_lease_duration,
        }),
        listen: args.listen.0,
        write_interval: Duration::from_secs(1).div_f64(args.writes_per_second),
    };
    berth_controller::run(options, move || guest.load().map_err(|error| format!("{error:#}")))?;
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

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_part =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    text.split('.').all(is_part).then(|| text.into()).ok_or("expected lower-case letters, digits, '-' and '.'")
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
