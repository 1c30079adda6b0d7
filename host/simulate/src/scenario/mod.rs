//! Scenarios: finding them, reading them, and the rules that their types cannot state.

mod find;
pub(crate) mod format;
mod time;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

pub use self::find::load;
use self::format::{Document, Expectation, Fault, FaultOutcome, Step, items};
pub use self::time::Time;
use crate::Error;

const VERSION: u64 = 1;
const MAX_REPEAT: u32 = 10_000;
/// Long enough to show a flush and a bind timeout.
const AFTERMATH: Time = Time::seconds(11 * 60);

#[derive(Debug)]
pub struct Scenario {
    pub(crate) name: String,
    pub(crate) file: PathBuf,
    pub(crate) line: u64,
    pub(crate) end: Time,
    pub(crate) document: Document,
}

/// What tells a scenario from a manifest, and one version from another.
#[derive(Deserialize)]
#[serde(expecting = "a scenario, which is a mapping")]
struct Header {
    version: Option<Spanned<Value>>,
    kind: Option<IgnoredAny>,
    steps: Option<IgnoredAny>,
    expect: Option<IgnoredAny>,
}

impl Scenario {
    /// Reads the scenarios in the text of `file`. A file of Kubernetes manifests has none.
    pub fn parse(file: &Path, text: &str) -> Result<Vec<Self>, Error> {
        let headers: Vec<Header> = documents(file, text)?;
        if headers.iter().all(|header| header.kind.is_some() && header.steps.is_none() && header.expect.is_none()) {
            return Ok(Vec::new());
        }
        if let Some(version) = headers.iter().flat_map(|header| &header.version).find(|given| given.value != VERSION) {
            let cause = format!("version {} is unknown; this berth reads version {VERSION}", version.value);
            return Err(Error::at(file, version.referenced.line(), cause));
        }
        let documents: Vec<Spanned<Document>> = documents(file, text)?;
        let (stem, several) = (file.file_stem().unwrap_or_default().to_string_lossy(), documents.len() > 1);
        let scenario = |(Spanned { value, referenced, .. }, number): (Spanned<Document>, u32)| {
            let unnamed = || if several { format!("{stem} #{number}") } else { stem.to_string() };
            let (name, line) = (value.name.clone().unwrap_or_else(unnamed), referenced.line());
            let end = check(&value, line).map_err(|(line, cause)| Error::at(file, line, cause))?;
            Ok(Self { name, file: file.into(), line, end, document: value })
        };
        documents.into_iter().zip(1..).map(scenario).collect()
    }

    /// The manifests that it starts from, each with the line that names it.
    pub(crate) fn files(&self) -> impl Iterator<Item = (u64, PathBuf)> {
        // Never a bare name, so that `-` cannot mean standard input.
        let folder = self.file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        items(&self.document.files).map(|(line, path)| (line, folder.join(path)))
    }
}

fn documents<T: DeserializeOwned>(file: &Path, text: &str) -> Result<Vec<T>, Error> {
    serde_saphyr::from_multiple_with_options(text, berth_manifest::yaml_options()).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        let Some(location) = error.location() else { return Error::at(file, 0, message) };
        let position = format!(" at line {}, column {}", location.line(), location.column());
        // It comes with text pasted from a web page, and looks like the space that YAML needs.
        let is_pasted =
            text.lines().zip(1..).any(|(line, number)| number == location.line() && line.contains('\u{a0}'));
        let hint = if is_pasted { "; this line has a no-break space" } else { "" };
        Error::at(file, location.line(), message.replace(&position, "") + hint)
    })
}

/// Gives the time at which the scenario ends, or a fault with its line.
fn check(document: &Document, line: u64) -> Result<Time, (u64, String)> {
    let steps = items(&document.steps).map(|(line, step)| (line, check_step(step)));
    let expectations = items(&document.expect).map(|(line, expectation)| (line, check_expectation(expectation)));
    let faults = items(&document.provisioner.faults).map(|(line, fault)| (line, check_fault(fault)));
    let limit = document.duration.unwrap_or(Time::LIMIT);
    let mut last = Time::ZERO;
    for (line, checked) in steps.chain(expectations).chain(faults) {
        let time = checked.map_err(|cause| (line, cause))?;
        if time > limit {
            return Err((line, format!("{time} is after the scenario's end at {limit}")));
        }
        last = last.max(time);
    }
    let has_objects = items(&document.files).count() + items(&document.objects).count() > 0;
    first_broken([
        (!has_objects, "a scenario needs `files` or `objects` to start from"),
        (document.scheduler.attempt_time == Time::ZERO, "scheduler.attemptTime must be at least 1ms"),
        (document.provisioner.delay == Time::ZERO, "provisioner.delay must be at least 1ms"),
    ])
    .map_err(|cause| (line, cause))?;
    Ok(document.duration.unwrap_or(last + AFTERMATH))
}

/// Gives the time of its last repeat.
fn check_step(step: &Step) -> Result<Time, String> {
    let repeat = step.repeat.unwrap_or(1);
    let actions = count([step.apply.is_some(), step.patch.is_some(), step.delete.is_some()]);
    first_broken([
        (actions != 1, "a step needs exactly one of `apply`, `patch` and `delete`"),
        (step.patch.is_some() != step.with.is_some(), "`patch` and `with` go together"),
        (step.every.is_some() && step.repeat.is_none(), "`every` needs `repeat`"),
        (!(1..=MAX_REPEAT).contains(&repeat), &format!("`repeat` must be from 1 to {MAX_REPEAT}")),
    ])?;
    Ok(step.at + step.every.unwrap_or_default().times(repeat - 1))
}

/// Gives the latest time that it names.
fn check_expectation(expectation: &Expectation) -> Result<Time, String> {
    let Expectation { pod, claim, object, at, by, from, until, .. } = expectation;
    let of_pod = expectation.node.is_some() || expectation.pending.is_some() || expectation.attempts.is_some();
    let of_claim = expectation.bound.is_some() || expectation.volume.is_some();
    let of_any = expectation.event.is_some() || expectation.annotations.as_ref().is_some_and(|map| !map.is_empty());
    let subjects = count([pod.is_some(), claim.is_some(), object.is_some()]);
    let times = count([at.is_some(), by.is_some(), from.or(*until).is_some()]);
    first_broken([
        (subjects != 1, "an expectation needs exactly one of `pod`, `claim` and `object`"),
        (times > 1, "an expectation takes `at`, or `by`, or `from` and `until`"),
        (until.is_some() && from > until, "`from` is after `until`"),
        (of_pod && pod.is_none(), "`node`, `pending` and `attempts` are for a `pod`"),
        (of_claim && claim.is_none(), "`bound` and `volume` are for a `claim`"),
        (
            !(of_pod || of_claim || of_any),
            "this expects nothing; add `node`, `pending`, `attempts`, `bound`, `volume`, `annotations` or `event`",
        ),
    ])?;
    Ok(at.or(*by).or(*until).or(*from).unwrap_or_default())
}

/// A fault's times do not make the scenario longer.
fn check_fault(fault: &Fault) -> Result<Time, String> {
    first_broken([
        (fault.code.is_some() && fault.outcome != FaultOutcome::Fail, "`code` is for the outcome `fail`"),
        (fault.message.is_some() && fault.outcome != FaultOutcome::Fail, "`message` is for the outcome `fail`"),
        (fault.message.is_some() && fault.code.is_some(), "give `code` or `message`, not both"),
        (fault.until.is_some_and(|until| fault.from > until), "`from` is after `until`"),
    ])?;
    Ok(Time::ZERO)
}

fn count(flags: [bool; 3]) -> usize {
    flags.into_iter().filter(|&flag| flag).count()
}

fn first_broken<const N: usize>(rules: [(bool, &str); N]) -> Result<(), String> {
    rules.into_iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, rule)| Err(rule.into()))
}
