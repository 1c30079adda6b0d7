//! The answer for programs, as JSON or YAML that is written a pod at a time.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::output;
use berth_explain::{ClaimReport, Input, PodReport};

/// A mapping of two lists, `pods` and `claims`. Each method returns the next piece of its text.
pub struct Answer<'a> {
    is_json: bool,
    claims: &'a [ClaimReport],
    /// In the list that is being written.
    items: usize,
}

impl<'a> Answer<'a> {
    pub fn new(claims: &'a [ClaimReport], is_json: bool) -> Self {
        Self { is_json, claims, items: 0 }
    }

    pub fn opening(&self) -> &'static str {
        if self.is_json { "{\n  \"pods\": [" } else { "pods:" }
    }

    pub fn pod(&mut self, report: &PodReport) -> Result<String> {
        self.item(report)
    }

    pub fn closing(&mut self, input: &Input) -> Result<String> {
        let mut text = self.end_list().to_owned();
        text += if self.is_json { ",\n  \"claims\": [" } else { "\nclaims:" };
        for claim in self.claims {
            text += &self.item(claim)?;
        }
        text += self.end_list();
        let unjudged = Some(json!(input.unjudged)).filter(|_| !input.unjudged.is_empty());
        for (key, value) in [("unjudged", unjudged), ("installation", input.installation().map(Into::into))] {
            if let Some(value) = value.as_ref().map(output::json_line).transpose()? {
                text += &if self.is_json { format!(",\n  \"{key}\": {value}") } else { format!("\n{key}: {value}") };
            }
        }
        Ok(text + if self.is_json { "\n}\n" } else { "\n" })
    }

    fn item(&mut self, value: &impl Serialize) -> Result<String> {
        self.items += 1;
        let (start, text, new_line) = match self.is_json {
            true => (if self.items == 1 { "\n    " } else { ",\n    " }, output::json(value)?, "\n    "),
            false => ("\n- ", output::yaml(value)?, "\n  "),
        };
        Ok(start.to_owned() + &text.strip_suffix('\n').unwrap_or(&text).replace('\n', new_line))
    }

    fn end_list(&mut self) -> &'static str {
        match (self.is_json, std::mem::take(&mut self.items)) {
            (true, 0) => "]",
            (true, _) => "\n  ]",
            (false, 0) => " []",
            (false, _) => "",
        }
    }
}
