//! `berth ungate`.

use std::process::ExitCode;

use berth_controller::Ungate;

use crate::cluster::{ClusterArgs, parse_name};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only this namespace's pods [default: the context's]
    #[arg(short, long, value_parser = parse_name)]
    namespace: Option<String>,
    /// The pods of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// First delete this MutatingWebhookConfiguration, so that no more pods are gated
    #[arg(long, value_name = "NAME", value_parser = parse_name, requires = "all_namespaces")]
    delete_webhook: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let namespace = args.all_namespaces.then(String::new).or(args.namespace);
    let mut count = 0;
    Ungate { connection: args.cluster.into(), namespace, webhook: args.delete_webhook }.run(|pod| {
        count += 1;
        // A closed pipe must not leave the other pods gated.
        output::print(&format!("Lifted the gate of {pod}\n")).ok();
    })?;
    if count == 0 {
        output::print("No pod has the gate.\n")?;
    }
    Ok(ExitCode::SUCCESS)
}
