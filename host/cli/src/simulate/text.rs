//! Outcomes for a person: the timeline, or two outcomes side by side.

use std::collections::HashMap;

use anstyle::Style;
use berth_model::{excerpt, printable, qualified_name};
use berth_simulate::{Actor, Check, Entry, Outcome, PodOutcome, Tone};

use super::{Args, Format, Played};
use crate::output::{BAD, FAINT, GOOD, HEADING, NOTICE};

/// How often a line is shown between two steps before further ones are only counted.
const MAX_SHOWN: u32 = 2;
/// One long cell should not push its whole column aside.
const MAX_PADDED: usize = 64;
const PLAIN: Style = Style::new();

type Cell = (Style, String);

pub fn render(scenarios: &[Played], args: &Args) -> String {
    let mut text = String::new();
    for Played { outcome, stock } in scenarios.iter().filter(|played| !(args.quiet && played.outcome.passed)) {
        let place = format!("{}:{}", outcome.file, outcome.line);
        text += &format!("{}  {}\n\n", styled(HEADING, &outcome.name), styled(FAINT, &place));
        text += &match stock {
            Some(stock) => comparison(stock, outcome) + &checks(outcome, |check| !check.passed),
            None => timeline(&outcome.timeline, args.output == Some(Format::Wide)) + &checks(outcome, |_| true),
        };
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

fn timeline(entries: &[Entry], unfolded: bool) -> String {
    let mut rows = Vec::new();
    let mut shown = HashMap::<(Actor, &str, &str), u32>::new();
    let (mut folded, mut last_time) = (Vec::new(), None);
    for entry in entries {
        if entry.actor == Actor::Step {
            shown.clear();
        }
        let times = shown.entry((entry.actor, &entry.object, &entry.text)).or_default();
        *times += 1;
        if *times > MAX_SHOWN && !unfolded {
            folded.push(entry);
            continue;
        }
        rows.extend(fold(&std::mem::take(&mut folded)));
        rows.push(row(entry, last_time.replace(entry.time) != Some(entry.time)));
    }
    rows.extend(fold(&folded));
    table(&rows)
}

fn row(entry: &Entry, with_time: bool) -> [Cell; 4] {
    let style = match (entry.actor, entry.tone) {
        (Actor::Step, _) => HEADING,
        (_, Tone::Good) => GOOD,
        (_, Tone::Bad) => PLAIN.fg_color(NOTICE.get_fg_color()),
        (_, Tone::Plain) => PLAIN,
    };
    let time = if with_time { entry.time.to_string() } else { String::new() };
    [(PLAIN, time), (FAINT, <&str>::from(entry.actor).into()), (PLAIN, entry.object.clone()), (style, entry.sentence())]
}

fn fold(entries: &[&Entry]) -> Option<[Cell; 4]> {
    let last = entries.last()?;
    if entries.len() == 1 {
        return Some(row(last, true));
    }
    let attempts = match entries.iter().filter(|entry| entry.attempt.is_some()).count() {
        0 => String::new(),
        1 => ", with 1 attempt".into(),
        count => format!(", with {count} attempts"),
    };
    let text = format!("{} more lines like these until {}{attempts}", entries.len(), last.time);
    Some([(FAINT, "...".into()), (PLAIN, String::new()), (PLAIN, String::new()), (FAINT, text)])
}

fn checks(outcome: &Outcome, is_shown: fn(&Check) -> bool) -> String {
    let describe = |check: &Check| {
        let expected = printable(&check.expected);
        if check.passed {
            return format!("  {}    {expected}\n", styled(GOOD, "ok"));
        }
        let (line, finding) = (styled(FAINT, &format!("(line {})", check.line)), check.finding());
        format!("  {}  expected: {expected} {line}\n        actual:   {}\n", styled(BAD, "FAIL"), printable(&finding))
    };
    paragraph(outcome.expectations.iter().filter(|check| is_shown(check)).map(describe).collect())
}

fn comparison(stock: &Outcome, berth: &Outcome) -> String {
    let mut rows = vec![["", "stock", "Berth"].map(|title| (HEADING, title.to_owned()))];
    let mut names: Vec<_> = stock.pods.iter().chain(&berth.pods).map(|pod| (&pod.namespace, &pod.name)).collect();
    names.sort();
    names.dedup();
    for (namespace, name) in names {
        let end = |outcome: &Outcome| {
            let pod = outcome.pods.iter().find(|pod| (&pod.namespace, &pod.name) == (namespace, name));
            (PLAIN, pod.map(ending).unwrap_or_default())
        };
        let pod = format!("pod/{}", qualified_name(if namespace == "default" { "" } else { namespace }, name));
        rows.push([(PLAIN, pod), end(stock), end(berth)]);
    }
    let verdict = |check: &Check| if check.passed { (GOOD, "ok".into()) } else { (BAD, "FAIL".into()) };
    for (stock, berth) in stock.expectations.iter().zip(&berth.expectations) {
        rows.push([(PLAIN, excerpt(&berth.expected, MAX_PADDED - 3)), verdict(stock), verdict(berth)]);
    }
    table(&rows)
}

fn ending(pod: &PodOutcome) -> String {
    let attempts = if pod.attempts == 1 { "1 attempt".into() } else { format!("{} attempts", pod.attempts) };
    match pod.node.as_ref().zip(pod.started) {
        Some((node, started)) => format!("on {node} at {started}, {attempts}"),
        None => format!("not running, {attempts}"),
    }
}

fn table<const N: usize>(rows: &[[Cell; N]]) -> String {
    let width = |(_, text): &Cell| printable(text).chars().count();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0).min(MAX_PADDED));
    let line = |row: &[Cell; N]| {
        let padded = |(cell, column): (&Cell, usize)| {
            format!("  {}{}", styled(cell.0, &cell.1), " ".repeat(column.saturating_sub(width(cell))))
        };
        row.iter().zip(widths).map(padded).collect::<String>().trim_end().to_owned() + "\n"
    };
    paragraph(rows.iter().map(line).collect())
}

fn paragraph(lines: String) -> String {
    if lines.is_empty() { lines } else { lines + "\n" }
}

fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}
