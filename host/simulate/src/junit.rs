//! Outcomes as JUnit XML: a suite for each file, and a case for each scenario.

use std::io;

use berth_model::printable;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::{Check, Entry, Outcome};

/// XML has no way to write most control characters, so all text is made printable first.
pub fn junit(outcomes: &[Outcome]) -> io::Result<String> {
    let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    group(&mut writer, "testsuites", "berth simulate", outcomes, |writer| {
        outcomes.chunk_by(|a, b| a.file == b.file).try_for_each(|suite| {
            let cases = |writer: &mut Writer<Vec<u8>>| suite.iter().try_for_each(|outcome| case(writer, outcome));
            group(writer, "testsuite", &suite[0].file, suite, cases)
        })
    })?;
    Ok(String::from_utf8_lossy(&writer.into_inner()).into_owned() + "\n")
}

fn group(
    writer: &mut Writer<Vec<u8>>,
    element: &str,
    name: &str,
    outcomes: &[Outcome],
    content: impl FnOnce(&mut Writer<Vec<u8>>) -> io::Result<()>,
) -> io::Result<()> {
    let (tests, failures) = (outcomes.len(), outcomes.iter().filter(|outcome| !outcome.passed).count());
    let (tests, failures) = (tests.to_string(), failures.to_string());
    let attributes = [("name", &*printable(name)), ("tests", &tests), ("failures", &failures), ("errors", "0")];
    writer.create_element(element).with_attributes(attributes).write_inner_content(content).map(drop)
}

fn case(writer: &mut Writer<Vec<u8>>, outcome: &Outcome) -> io::Result<()> {
    let (name, file, line) = (printable(&outcome.name), printable(&outcome.file), outcome.line.to_string());
    let attributes = [("name", &*name), ("classname", &file), ("file", &file), ("line", &line)];
    let failed: Vec<&Check> = outcome.expectations.iter().filter(|check| !check.passed).collect();
    let describe_check = |check: &&Check| {
        [format!("line {}, expected {}", check.line, check.expected), format!("  actual {}", check.finding())]
    };
    let describe_entry =
        |entry: &Entry| format!("{} {} {} {}", entry.time, <&str>::from(entry.actor), entry.object, entry.sentence());
    let element = writer.create_element("testcase").with_attributes(attributes);
    element.write_inner_content(|writer| {
        if let Some(first) = failed.first() {
            let message = format!("expected {}", printable(&first.expected));
            let failure = writer.create_element("failure").with_attribute(("message", message.as_str()));
            failure.write_text_content(BytesText::new(&lines(failed.iter().flat_map(describe_check))))?;
        }
        let timeline = lines(outcome.timeline.iter().map(describe_entry));
        writer.create_element("system-out").write_text_content(BytesText::new(&timeline)).map(drop)
    })?;
    Ok(())
}

fn lines(texts: impl Iterator<Item = String>) -> String {
    texts.map(|text| printable(&text).into_owned() + "\n").collect()
}
