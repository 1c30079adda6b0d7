//! Outcomes for a person: the timeline, or two outcomes side by side.

use std::collections::{BTreeMap, HashMap};

use anstyle::Style;
use berth_model::{printable, qualified_name};
use berth_simulate::{Actor, Check, Entry, Outcome, PodOutcome, Tone};

use super::{Args, Played};
use crate::output::{BAD, FAINT, Format, GOOD, HEADING, PLAIN, WARNING, styled};

/// How often a line is shown between two steps before further ones are only counted.
const MAX_SHOWN: u32 = 2;
/// Fewer lines than this read better as they are.
const MIN_FOLDED: usize = 7;
/// One long cell should not push its whole column aside.
const MAX_PADDED: usize = 40;
const LINE_WIDTH: usize = 120;

type Cell = (Style, String);

pub fn render(scenarios: &[Played], args: &Args) -> String {
    let (mut text, wide) = (String::new(), args.output == Some(Format::Wide));
    for Played { outcome, stock } in scenarios.iter().filter(|played| !(args.quiet && played.outcome.passed)) {
        let place = format!("{}:{}", outcome.file, outcome.line);
        text += &format!("{}  {}\n\n", styled(HEADING, &outcome.name), styled(FAINT, &place));
        text += &match stock {
            Some(stock) => comparison(stock, outcome, wide),
            None => timeline(&outcome.timeline, wide),
        };
        text += &checks(outcome.expectations.iter().filter(|check| stock.is_none() || !check.passed), wide);
    }
    let tally = |outcomes: Vec<&Outcome>| {
        let (all, failed) = (outcomes.len(), outcomes.iter().filter(|outcome| !outcome.passed).count());
        let noun = if all == 1 { "scenario" } else { "scenarios" };
        match failed {
            0 => styled(GOOD, &format!("{all} {noun} passed")),
            _ => styled(BAD, &format!("{failed} of {all} {noun} failed")),
        }
    };
    text += &tally(scenarios.iter().map(|played| &played.outcome).collect());
    if args.compare {
        text += &format!(" with Berth; {}", tally(scenarios.iter().flat_map(|played| &played.stock).collect()));
    }
    text + if args.compare || args.stock { " with the stock scheduler\n" } else { "\n" }
}

fn timeline(entries: &[Entry], wide: bool) -> String {
    let mut seen = HashMap::<(Actor, &str, &str), u32>::new();
    let mut marked = Vec::new();
    for entry in entries {
        if entry.actor == Actor::Step {
            seen.clear();
        }
        // What follows a semicolon, such as a growing backoff, does not make a line new.
        let gist = entry.text.split(';').next().unwrap_or_default();
        let times = seen.entry((entry.actor, &entry.object, gist)).or_default();
        *times += 1;
        marked.push((entry, *times > MAX_SHOWN && !wide));
    }
    let (mut rows, mut last_time) = (Vec::new(), None);
    for run in marked.chunk_by(|a, b| a.1 == b.1) {
        if let [.., (last, true)] = run
            && run.len() >= MIN_FOLDED
        {
            rows.push(fold(run.iter().map(|(entry, _)| *entry), last));
        } else {
            rows.extend(run.iter().map(|(entry, _)| row(entry, last_time.replace(entry.time) != Some(entry.time))));
        }
    }
    table(&rows, wide)
}

fn row(entry: &Entry, with_time: bool) -> [Cell; 4] {
    let style = match (entry.actor, entry.tone) {
        (Actor::Step, _) => HEADING,
        (_, Tone::Good) => GOOD,
        (_, Tone::Bad) => PLAIN.fg_color(WARNING.get_fg_color()),
        (_, Tone::Plain) => PLAIN,
    };
    let time = if with_time { entry.time.to_string() } else { String::new() };
    [(PLAIN, time), (FAINT, <&str>::from(entry.actor).into()), (PLAIN, entry.object.clone()), (style, entry.sentence())]
}

fn fold<'a>(entries: impl ExactSizeIterator<Item = &'a Entry>, last: &Entry) -> [Cell; 4] {
    let mut text = format!("{} more lines like these until {}", entries.len(), last.time);
    if let count @ 1.. = entries.filter(|entry| entry.attempt.is_some()).count() {
        text += &format!(", with {}", attempts(count as u64));
    }
    [(FAINT, "...".into()), (PLAIN, String::new()), (PLAIN, String::new()), (FAINT, text)]
}

fn checks<'a>(checks: impl Iterator<Item = &'a Check>, wide: bool) -> String {
    let mut rows = Vec::new();
    for check in checks {
        if check.passed {
            rows.push([verdict(check), (PLAIN, check.expected.clone())]);
        } else {
            rows.push([verdict(check), (HEADING, format!("expected {} (line {})", check.expected, check.line))]);
            rows.push([(PLAIN, String::new()), (PLAIN, format!("actual   {}", check.finding()))]);
        }
    }
    table(&rows, wide)
}

fn verdict(check: &Check) -> Cell {
    if check.passed { (GOOD, "ok".into()) } else { (BAD, "FAIL".into()) }
}

fn attempts(count: u64) -> String {
    if count == 1 { "1 attempt".into() } else { format!("{count} attempts") }
}

fn comparison(stock: &Outcome, berth: &Outcome, wide: bool) -> String {
    let mut rows = vec![["stock", "Berth", ""].map(|title| (HEADING, title.to_owned()))];
    let mut endings = BTreeMap::<_, [String; 2]>::new();
    for (column, outcome) in [stock, berth].into_iter().enumerate() {
        for pod in &outcome.pods {
            endings.entry((&pod.namespace, &pod.name)).or_default()[column] = ending(pod);
        }
    }
    for ((namespace, name), [stock, berth]) in endings {
        let pod = format!("pod/{}", qualified_name(if namespace == "default" { "" } else { namespace }, name));
        rows.push([stock, berth, pod].map(|text| (PLAIN, text)));
    }
    for (stock, berth) in stock.expectations.iter().zip(&berth.expectations) {
        rows.push([verdict(stock), verdict(berth), (PLAIN, berth.expected.clone())]);
    }
    table(&rows, wide)
}

fn ending(pod: &PodOutcome) -> String {
    let attempts = attempts(pod.attempts.into());
    match pod.node.as_ref().zip(pod.started) {
        Some((node, started)) => format!("on {node} at {started}, {attempts}"),
        None => format!("not running, {attempts}"),
    }
}

/// Unless `wide`, the last column wraps under itself.
fn table<const N: usize>(rows: &[[Cell; N]], wide: bool) -> String {
    let width = |(_, text): &Cell| printable(text).chars().count();
    let widest = |column: usize| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0).min(MAX_PADDED);
    let widths: Vec<usize> = (0..N - 1).map(widest).collect();
    let indent = widths.iter().sum::<usize>() + 2 * N;
    let room = if wide { usize::MAX } else { LINE_WIDTH.saturating_sub(indent).max(LINE_WIDTH / 2) };
    let line = |row: &[Cell; N]| {
        let padded = |(cell, column): (&Cell, &usize)| {
            format!("{}{}  ", styled(cell.0, &cell.1), " ".repeat(column.saturating_sub(width(cell))))
        };
        let (style, last) = &row[N - 1];
        let last: Vec<String> = wrapped(&printable(last), room).iter().map(|part| styled(*style, part)).collect();
        let start: String = row.iter().zip(&widths).map(padded).collect();
        format!("  {start}{}", last.join(&format!("\n{:indent$}", ""))).trim_end().to_owned() + "\n"
    };
    paragraph(rows.iter().map(line).collect())
}

fn wrapped(text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_terminator(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < room => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
}

fn paragraph(lines: String) -> String {
    if lines.is_empty() { lines } else { lines + "\n" }
}
