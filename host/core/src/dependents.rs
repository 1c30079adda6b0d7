//! Who waits on what, so that a change costs nothing for those who have not read it.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::{Attempt, ObjectChange, Read};

/// An index of [`Attempt::depends_on`], for attempts that get no hints: a hint reads more.
#[derive(Debug)]
pub struct Dependents<K> {
    reads: HashMap<K, Vec<Read>>,
    readers: HashMap<Read, HashSet<K>>,
}

impl<K> Default for Dependents<K> {
    fn default() -> Self {
        Self { reads: HashMap::new(), readers: HashMap::new() }
    }
}

impl<K: Clone + Eq + Hash> Dependents<K> {
    /// Makes `key` depend on what these attempts read, and on nothing else.
    pub fn set<'a>(&mut self, key: &K, attempts: impl IntoIterator<Item = &'a Attempt>) {
        for read in self.reads.remove(key).unwrap_or_default() {
            if self.readers.get_mut(&read).is_some_and(|readers| readers.remove(key) && readers.is_empty()) {
                self.readers.remove(&read);
            }
        }
        let reads: Vec<Read> = attempts.into_iter().flat_map(|attempt| attempt.reads().clone()).collect();
        for read in &reads {
            self.readers.entry(*read).or_default().insert(key.clone());
        }
        if !reads.is_empty() {
            self.reads.insert(key.clone(), reads);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.reads.is_empty()
    }

    /// The keys that read what changed, in no order and perhaps twice.
    pub fn of<'a>(&'a self, change: &'a ObjectChange) -> impl Iterator<Item = &'a K> {
        change.touches.iter().filter_map(|read| self.readers.get(read)).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Action, Budget, Verdict};

    fn reading(name: &str) -> Attempt {
        let (state, findings, warnings, limit) = Default::default();
        let reads = HashSet::from([Read::of_object("things", "", name)]).into();
        Attempt { verdict: Verdict::Skip, state, findings, warnings, budget: Budget::new(limit), reads }
    }

    #[test]
    fn only_the_latest_reads_count_and_nothing_is_left_behind() {
        let mut dependents = Dependents::default();
        dependents.set(&1, &[reading("a"), reading("a"), reading("b")]);
        dependents.set(&2, &[reading("a")]);
        dependents.set(&1, &[reading("c")]);
        for (name, expected) in [("a", vec![&2]), ("b", vec![]), ("c", vec![&1])] {
            let change = ObjectChange::new("things", Action::Update, "", name);
            assert_eq!(dependents.of(&change).collect::<Vec<_>>(), expected, "{name}");
        }
        dependents.set(&1, &[]);
        dependents.set(&2, &[]);
        assert!(dependents.is_empty() && dependents.readers.is_empty());
    }
}
