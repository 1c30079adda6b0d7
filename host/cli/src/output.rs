//! What the command writes. Styles reach a terminal only.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use berth_model::{is_unprintable, printable};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// What `-o` may ask for.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Junit,
    Wide,
}

impl Format {
    /// Parses the `-o` of a command that has only these formats.
    pub fn among(formats: &[Self]) -> impl TypedValueParser<Value = Self> + use<> {
        let names = formats.iter().filter_map(Self::to_possible_value);
        PossibleValuesParser::new(names).try_map(|name| Self::from_str(&name, false))
    }
}

/// Writes to standard output. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text)
}

/// As [`print`], and much faster for text that has no styles to take out.
pub fn print_plain(text: &str) -> Result<()> {
    write(io::stdout().lock(), text)
}

fn write(mut stdout: impl Write, text: &str) -> Result<()> {
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&json(value)?)
}

pub fn print_yaml(value: &impl Serialize) -> Result<()> {
    print(&yaml(value)?)
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(escaped(serde_json::to_string_pretty(value)?) + "\n")
}

pub fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(escaped(serde_json::to_string(value)?))
}

/// JSON escapes ASCII's controls only. The rest can occur nowhere but inside its strings.
fn escaped(json: String) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut escaped = String::new();
    for character in json.chars() {
        if character >= '\x7f' && is_unprintable(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub fn yaml(value: &impl Serialize) -> Result<String> {
    let yaml = serde_saphyr::to_string(value)?;
    // The serializer leaves direction controls bare, where no escape can be put in. JSON is YAML too.
    if yaml.contains(|character| character != '\n' && is_unprintable(character)) { json(value) } else { Ok(yaml) }
}

/// Text in a style, and safe to print.
pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// A line on standard error about how the work is going.
pub fn tell(text: &str) {
    writeln!(io::stderr(), "{}", printable(text)).ok();
}

/// Always one line.
pub fn warning(text: &str) {
    complain(WARNING, "warning", &printable(text));
}

/// Lines after the first are indented.
pub fn error(text: &str) {
    complain(BAD, "error", &text.lines().map(printable).collect::<Vec<_>>().join("\n  "));
}

fn complain(style: Style, label: &str, text: &str) {
    // With standard error gone there is nowhere left to report to.
    writeln!(anstream::stderr(), "{style}{label}:{style:#} {text}").ok();
}

/// A bar on standard error that shows on a terminal only, once the work has proved long.
/// It clears itself when dropped.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    const PATIENCE: Duration = Duration::from_millis(300);

    pub fn new(work: &'static str) -> Self {
        Self(ProgressBar::hidden().with_message(work).with_finish(ProgressFinish::AndClear))
    }

    /// `total` is 0 if it is unknown.
    pub fn set(&self, done: u64, total: u64) {
        if self.0.is_hidden() && self.0.elapsed() > Self::PATIENCE {
            let template = if total == 0 { "{msg} {spinner} {human_pos}" } else { "{msg} [{bar:30}] {percent}%" };
            if let Ok(style) = ProgressStyle::with_template(template) {
                self.0.set_style(style.progress_chars("=> "));
            }
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_length(total);
        self.0.set_position(done);
    }

    /// Keeps the bar out of the way of other output.
    pub fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.suspend(write)
    }
}
