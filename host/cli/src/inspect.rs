//! `berth inspect`: what a guest is, and what it asks of a cluster.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use berth_builtin::EMBEDDED;
use berth_core::Guest;
use berth_distribution::{Fetched, is_registry_reference, redact, registry_by_default};
use berth_model::printable;
use berth_runtime::WasmGuest;
use serde::Serialize;

use crate::guest::{self, RegistryArgs};
use crate::output::{self, Format, HEADING};

#[derive(clap::Args)]
pub struct Args {
    /// A path, a file://, https:// or oci:// URL, or HOST/REPOSITORY:TAG [default: the embedded guest]
    #[arg(value_name = "REF")]
    reference: Option<String>,
    /// Print for programs
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::among(&[Format::Json, Format::Yaml]))]
    output: Option<Format>,
    /// The guest's configuration, in YAML or JSON. What a guest declares may depend on it
    #[arg(long, value_name = "FILE")]
    plugin_config: Option<PathBuf>,
    #[command(flatten)]
    registry: RegistryArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pinned: Option<String>,
    digest: &'a str,
    size: usize,
    interface_version: &'a str,
    /// `None` means all.
    pods: Option<Pods<'a>>,
    resources: Vec<Resource<'a>>,
    events: Vec<Event<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pods<'a> {
    claims: bool,
    annotation_prefixes: &'a [String],
}

#[derive(Serialize)]
struct Resource<'a> {
    name: &'a str,
    version: &'a str,
    kind: &'a str,
    namespaced: bool,
}

#[derive(Serialize)]
struct Event<'a> {
    resource: &'a str,
    actions: Vec<&'static str>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let reference = args.reference.map(|reference| {
        let in_registry = is_registry_reference(&reference) && !Path::new(&reference).exists();
        if in_registry { registry_by_default(&reference) } else { reference }
    });
    let fetched = match &reference {
        Some(reference) => berth_distribution::resolve(reference, &args.registry.options())?,
        None => Fetched { component: EMBEDDED.to_vec(), pinned: None },
    };
    let source = reference.as_deref().map_or_else(|| "embedded".into(), redact);
    let guest = guest::load(reference.as_deref(), &fetched.component, args.plugin_config.as_deref())?;
    let report = Report::new(source, fetched, &guest);
    match args.output {
        Some(Format::Json) => output::print_json(&report),
        Some(Format::Yaml) => output::print_yaml(&report),
        _ => output::print(&report.text()),
    }?;
    Ok(ExitCode::SUCCESS)
}

impl<'a> Report<'a> {
    fn new(source: String, fetched: Fetched, guest: &'a WasmGuest) -> Self {
        let pods = guest
            .declarations()
            .pods
            .as_ref()
            .map(|concerns| Pods { claims: concerns.claims, annotation_prefixes: &concerns.annotation_prefixes });
        let resources = guest.declarations().resources.iter().map(|declared| Resource {
            name: &declared.name,
            version: &declared.version,
            kind: &declared.kind,
            namespaced: declared.namespaced,
        });
        let events = guest.declarations().events.iter().map(|event| Event {
            resource: &event.resource,
            actions: event.actions.iter().map(|action| action.name()).collect(),
        });
        Self {
            source,
            pinned: fetched.pinned,
            digest: guest.digest(),
            size: fetched.component.len(),
            interface_version: guest.interface_version(),
            pods,
            resources: resources.collect(),
            events: events.collect(),
        }
    }

    fn text(&self) -> String {
        let field = |name: &str, value: &str| format!("{HEADING}{name:<11}{HEADING:#}{}\n", printable(value));
        let mut text = field("Source:", &self.source);
        text.extend(self.pinned.as_deref().map(|pinned| field("Pinned:", pinned)));
        text += &field("Digest:", self.digest);
        text += &field("Size:", &format!("{} bytes", self.size));
        text += &field("Interface:", &format!("berth:scheduler@{}", self.interface_version));
        text += &field("Pods:", &self.pods.as_ref().map_or_else(|| "all".into(), Pods::text));
        text += &table("Resources read:", self.resources.iter().map(|it| (it.name, it.version.into())).collect());
        text + &table("Events:", self.events.iter().map(|it| (it.resource, it.actions.join(", "))).collect())
    }
}

impl Pods<'_> {
    fn text(&self) -> String {
        let claims = self.claims.then(|| "a claim".to_owned());
        let annotations = self.annotation_prefixes.iter().map(|prefix| format!("an annotation {prefix}*"));
        let marks: Vec<_> = claims.into_iter().chain(annotations).collect();
        if marks.is_empty() { "none".into() } else { format!("those with {}", marks.join(" or ")) }
    }
}

fn table(heading: &str, rows: Vec<(&str, String)>) -> String {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let rows: String = rows.iter().map(|(name, detail)| format!("  {name:width$}  {detail}\n")).collect();
    format!("\n{HEADING}{heading}{HEADING:#}\n{}", if rows.is_empty() { "  none\n" } else { &rows })
}
