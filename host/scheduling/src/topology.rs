//! Finds the volumes near a node without trying them all, which with local disks would be quadratic.

use std::collections::HashMap;

use berth_model::{Labels, Operator, Requirement, Volume};

type Label<'a> = (&'a str, &'a str);

/// A node needs one of these labels.
type Need<'a> = Vec<Label<'a>>;

/// The ways to reach a volume, each with some of what a node needs for that way.
fn routes(volume: &Volume) -> Vec<Vec<Need<'_>>> {
    let Some(selector) = &volume.spec.node_affinity.required else { return vec![Vec::new()] };
    selector.node_selector_terms.iter().map(|term| needs(&term.match_expressions).collect()).collect()
}

fn needs(requirements: &[Requirement]) -> impl Iterator<Item = Need<'_>> {
    let listing = requirements.iter().filter(|requirement| requirement.operator() == Operator::In);
    listing.map(|Requirement { key, values, .. }| values.iter().map(|value| (key.as_str(), value.as_str())).collect())
}

/// Volumes in order of preference, each filed under the rarest label that reaching it takes.
pub(crate) struct ByTopology<'a> {
    items: Vec<&'a Volume>,
    by_label: HashMap<Label<'a>, Vec<usize>>,
    unfiled: Vec<usize>,
}

impl<'a> ByTopology<'a> {
    pub(crate) fn new(items: Vec<&'a Volume>) -> Self {
        let routes: Vec<_> = items.iter().map(|&item| routes(item)).collect();
        let mut mentions = HashMap::<Label, usize>::new();
        for &label in routes.iter().flatten().flatten().flatten() {
            *mentions.entry(label).or_default() += 1;
        }
        let (mut by_label, mut unfiled) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (position, routes) in routes.iter().enumerate() {
            for needs in routes {
                match needs.iter().min_by_key(|need| need.iter().map(|label| mentions[label]).sum::<usize>()) {
                    Some(rarest) => rarest.iter().for_each(|&label| by_label.entry(label).or_default().push(position)),
                    None => unfiled.push(position),
                }
            }
        }
        Self { items, by_label, unfiled }
    }

    /// The first item that `accept` takes. It must refuse those that these labels do not reach.
    pub(crate) fn first(&self, labels: &Labels, accept: impl Fn(&Volume) -> bool) -> Option<&'a Volume> {
        let filed = labels.iter().filter_map(|label| self.by_label.get(&label));
        let firsts = filed.chain([&self.unfiled]).filter_map(|list| list.iter().find(|&&at| accept(self.items[at])));
        firsts.min().map(|&position| self.items[position])
    }
}
