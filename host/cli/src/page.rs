//! Text for a person, in parts with headings.

use anstyle::Style;

use crate::output::{FAINT, HEADING, PLAIN, styled};

/// Every piece of text enters through [`Page::put`], which is what keeps a cluster's text inert.
#[derive(Default)]
pub struct Page(pub String);

impl Page {
    pub fn put(&mut self, style: Style, text: &str) -> &mut Self {
        self.0 += &styled(style, text);
        self
    }

    pub fn end_line(&mut self) {
        self.0.push('\n');
    }

    pub fn heading(&mut self, title: &str) {
        self.end_line();
        self.put(PLAIN, "  ").put(HEADING, title).end_line();
    }

    /// Says whose settings an answer is by.
    pub fn installation(&mut self, lease: Option<&str>) {
        if let Some(lease) = lease {
            self.put(FAINT, &format!("This uses the settings of the controller with the Lease {lease}.")).end_line();
        }
    }

    pub fn list(&mut self, title: &str, items: &[String]) {
        if !items.is_empty() {
            self.heading(title);
        }
        for item in items {
            self.put(PLAIN, &format!("    - {item}")).end_line();
        }
    }

    /// Aligned columns under a header.
    pub fn columns(&mut self, header: &[&str], rows: &[Vec<String>]) {
        let header: Vec<String> = header.iter().map(ToString::to_string).collect();
        let all = || [&header].into_iter().chain(rows);
        let widths: Vec<_> = (0..header.len()).map(|column| width(all().map(|row| &row[column]))).collect();
        for (position, row) in all().enumerate() {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            self.put(if position == 0 { FAINT } else { PLAIN }, format!("    {}", cells.join("  ")).trim_end())
                .end_line();
        }
    }

    /// Two aligned columns.
    pub fn table(&mut self, rows: &[(String, String)], right_style: Style) {
        let width = width(rows.iter().map(|(left, _)| left));
        for (left, right) in rows {
            match right.is_empty() {
                true => self.put(PLAIN, &format!("    {left}")).end_line(),
                false => self.put(PLAIN, &format!("    {left:width$}  ")).put(right_style, right).end_line(),
            }
        }
    }
}

/// One very long cell does not widen the rest.
fn width<'a>(cells: impl Iterator<Item = &'a String>) -> usize {
    cells.map(|cell| cell.chars().count()).filter(|&width| width <= 80).max().unwrap_or(0)
}
