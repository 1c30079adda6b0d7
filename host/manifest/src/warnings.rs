//! Collects warnings, so that a fault in 50,000 objects takes one line.

use std::collections::HashMap;

/// The most warnings shown about manifests, and again about objects from a server.
const SHOWN: usize = 30;

#[derive(Default)]
pub(crate) struct Warnings {
    manifests: Groups,
    /// Kept apart, so that the fields of a newer cluster cannot crowd out a typo.
    served: Groups,
}

#[derive(Default)]
struct Groups {
    /// The first warning of each group, and how many followed it.
    first: Vec<(String, usize)>,
    positions: HashMap<String, usize>,
    left_out: usize,
}

impl Warnings {
    /// Of the warnings in one group, only the first is spelled out.
    pub fn add(&mut self, group: String, text: impl FnOnce() -> String) {
        self.add_about(false, group, text);
    }

    pub fn add_about(&mut self, from_server: bool, group: String, text: impl FnOnce() -> String) {
        let groups = if from_server { &mut self.served } else { &mut self.manifests };
        if let Some(&position) = groups.positions.get(&group) {
            groups.first[position].1 += 1;
        } else if groups.first.len() < SHOWN {
            groups.positions.insert(group, groups.first.len());
            groups.first.push((text(), 0));
        } else {
            groups.left_out += 1;
        }
    }

    pub fn into_lines(self) -> Vec<String> {
        let left_out = self.manifests.left_out + self.served.left_out;
        let line = |(text, more)| if more == 0 { text } else { format!("{text} (and {more} more like it)") };
        let lines = self.manifests.first.into_iter().chain(self.served.first).map(line);
        lines.chain((left_out > 0).then(|| format!("{left_out} more warnings about the input are not shown"))).collect()
    }
}
