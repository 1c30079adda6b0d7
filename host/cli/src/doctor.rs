//! `berth doctor`: whether a cluster needs Berth, how to install it, and whether it works.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use berth_cluster::Typed;
use berth_core::Basis;
use berth_doctor::{ClassReport, CopyReport, Report, Status, Way};
use berth_model::{BindingMode, Node, StorageClass, first_few};

use crate::EXIT_UNMET;
use crate::input::InputArgs;
use crate::output::{self, BAD, Format, GOOD, PLAIN, WARNING};
use crate::page::Page;

#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.hide(true)), mut_arg("all_namespaces", |flag| flag.hide(true)))]
pub struct Args {
    /// Output format; `wide` names every class, and says why each has its modes
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::among(&[Format::Json, Format::Yaml, Format::Wide]))]
    output: Option<Format>,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.input.all_namespaces = true;
    let input = args.input.read_any()?;
    args.input.save(&input, &[])?;
    input.cluster.check_readable(&StorageClass::KIND.resource).map_err(|reason| anyhow!(reason))?;
    let is_empty = input.cluster.all::<Node>().next().is_none() && input.cluster.all::<StorageClass>().next().is_none();
    ensure!(input.origin.is_some() || !is_empty, "the input has no node and no StorageClass");
    let survey = args.input.live().map(|connection| berth_live::survey(&connection, input.controller())).transpose()?;
    let report = Report::new(&input.cluster, &*input.guest, input.origin.as_ref(), survey.as_ref())?;
    match args.output {
        Some(Format::Json) => output::print_json(&report)?,
        Some(Format::Yaml) => output::print_yaml(&report)?,
        wide => output::print(render(&report, wide.is_some()).trim_start_matches('\n'))?,
    }
    Ok(if report.has_failed() { EXIT_UNMET } else { 0 }.into())
}

fn render(report: &Report, is_wide: bool) -> String {
    let mut page = Page::default();
    page.heading("Storage classes");
    match report.classes.is_empty() {
        true => page.put(PLAIN, "    There is none.").end_line(),
        false => table(&mut page, &report.classes, is_wide),
    }
    page.list("Notes", &notes(&report.classes, is_wide));
    report.install.iter().for_each(|way| install(&mut page, way));
    page.heading("Checks");
    for check in &report.checks {
        let (style, status) = match check.status {
            Status::Ok => (GOOD, "ok     "),
            Status::Warning => (WARNING, "warning"),
            Status::Failed => (BAD, "failed "),
        };
        page.put(PLAIN, "    ")
            .put(style, status)
            .put(PLAIN, &format!("  {:12}  {}", check.name, check.message))
            .end_line();
    }
    page.0
}

/// Classes that are alike share a row.
fn table(page: &mut Page, classes: &[ClassReport], is_wide: bool) {
    let mode = |CopyReport { mode, basis, .. }: &CopyReport| match basis {
        Basis::Known => (*mode).to_owned(),
        Basis::Configured => format!("{mode} (set)"),
        Basis::Guess => format!("{mode} (a guess)"),
    };
    let cells = |class: &ClassReport| {
        let topology = class
            .topology_keys
            .as_ref()
            .map_or("unknown".into(), |keys| if keys.is_empty() { "none".into() } else { first_few(keys, 2) });
        let binding = if class.binding_mode == BindingMode::Immediate { "at once" } else { "for a pod" };
        Some(vec![class.driver.clone(), topology, binding.into(), mode(&class.clone), mode(&class.restore)])
    };
    let rows = grouped(classes, cells)
        .into_iter()
        .map(|(cells, names)| [vec![first_few(&names, if is_wide { usize::MAX } else { 2 })], cells].concat());
    page.columns(
        &["CLASS", "DRIVER", "TOPOLOGY", "BINDS", "A CLONE'S PLACE", "A RESTORE'S PLACE"],
        &Vec::from_iter(rows),
    );
    page.put(
        PLAIN,
        "    A copy must be made at its source (required), is best made there (preferred), or can be made anywhere \
         (ignored).",
    )
    .end_line();
}

fn notes(classes: &[ClassReport], is_wide: bool) -> Vec<String> {
    let few = |names: &[String]| first_few(names, if is_wide { usize::MAX } else { 3 });
    let mut notes = Vec::new();
    for (why, names) in grouped(classes, |class| class.no_gain) {
        notes.push(format!("Berth gains nothing for copies in {}: {why}.", few(&names)));
    }
    for (driver, names) in grouped(classes, |class| class.is_guessed().then_some(&class.driver)) {
        notes.push(format!("Berth guesses for {driver}. To find out, run `berth test-class {}`.", names[0]));
    }
    for ((driver, nodes), _) in grouped(classes, |class| {
        Some((&class.driver, &class.nodes_without_driver)).filter(|(_, nodes)| !nodes.is_empty())
    }) {
        notes.push(format!("The driver {driver} does not run on {}.", few(nodes)));
    }
    for ClassReport { name, available_volumes, binding_mode, .. } in
        classes.iter().filter(|class| !class.available_volumes.is_empty())
    {
        let cure = if *binding_mode == BindingMode::Immediate {
            "The class binds at once, so Berth can only report that"
        } else {
            "Berth prevents that"
        };
        notes.push(format!(
            "Kubernetes may bind a restore in {name} to an Available volume ({}), and start it without its data. {cure}.",
            few(available_volumes)
        ));
    }
    for ((noun, rule), names) in [
        grouped(classes, |class| is_wide.then_some(("clone", &class.clone.rule))),
        grouped(classes, |class| is_wide.then_some(("restore", &class.restore.rule))),
    ]
    .concat()
    {
        notes.push(format!("The mode of a {noun} in {} comes from {rule}.", few(&names)));
    }
    notes
}

/// The names of the classes, by what `key` gives for them.
fn grouped<'a, K: Ord>(
    classes: &'a [ClassReport],
    key: impl Fn(&'a ClassReport) -> Option<K>,
) -> Vec<(K, Vec<String>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (key, class) in classes.iter().filter_map(|class| Some((key(class)?, class))) {
        groups.entry(key).or_default().push(class.name.clone());
    }
    groups.into_iter().collect()
}

fn install(page: &mut Page, Way { version, platform, autoscaler, command, notes, .. }: &Way) {
    let facts = Vec::from_iter([version.as_deref(), *platform, *autoscaler].into_iter().flatten());
    page.list(
        &if facts.is_empty() { "How to install".into() } else { format!("How to install, on {}", facts.join(", ")) },
        notes,
    );
    if let Some(command) = command {
        page.end_line();
        for (position, part) in command.split(" --set ").enumerate() {
            page.put(PLAIN, if position == 0 { "    " } else { " \\" });
            if position > 0 {
                page.end_line();
                page.put(PLAIN, "      --set ");
            }
            page.put(PLAIN, part);
        }
        page.end_line();
        page.put(PLAIN, "    helm test berth --namespace berth-system --logs").end_line();
    }
}
