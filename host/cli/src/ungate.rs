//! `berth ungate`.

use std::process::ExitCode;

use berth_controller::Ungate;

use crate::cluster::{ClusterArgs, parse_name};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The pods whose gate to lift [default: all in the namespace]
    #[arg(value_name = "POD", value_parser = parse_pod, conflicts_with = "all_namespaces")]
    names: Vec<String>,
    /// Only this namespace's pods [default: the context's]
    #[arg(short, long, value_parser = parse_name)]
    namespace: Option<String>,
    /// The pods of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// First delete this MutatingWebhookConfiguration, so that no more pods are gated
    #[arg(long, value_name = "NAME", value_parser = parse_name, requires = "all_namespaces")]
    delete_webhook: Option<String>,
    /// Also take Berth's marks off the nodes, and the labels that no unfinished pod needs; stop the controller first
    #[arg(long, requires = "all_namespaces")]
    clean_nodes: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn parse_pod(text: &str) -> Result<String, &'static str> {
    parse_name(text.strip_prefix("pod/").unwrap_or(text))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let namespace = args.all_namespaces.then(String::new).or(args.namespace);
    let ungate = Ungate {
        connection: args.cluster.into(),
        namespace,
        names: args.names,
        webhook: args.delete_webhook,
        cleans_nodes: args.clean_nodes,
    };
    // A closed pipe must not leave the other pods gated.
    ungate.run(|line| _ = output::print(&format!("{line}\n")))?;
    Ok(ExitCode::SUCCESS)
}
