//! A set of label values as one string, so that thousands are read and compared without a step for each.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

/// JSON needs no escape for it.
pub const SEPARATOR: char = ' ';

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Words(String, usize);

impl Words {
    /// They must be sorted, and none may be empty or have the separator.
    pub fn new(words: &[&str]) -> Self {
        Self(words.join(SEPARATOR.encode_utf8(&mut [0; 4])), words.len())
    }

    pub fn len(&self) -> usize {
        self.1
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(SEPARATOR)
    }

    pub fn contains(&self, wanted: &str) -> bool {
        let is_separator = |byte: &u8| char::from(*byte) == SEPARATOR;
        let mut rest = self.0.as_bytes();
        while !rest.is_empty() {
            let start = rest[..rest.len() / 2].iter().rposition(is_separator).map_or(0, |at| at + 1);
            let end = rest[start..].iter().position(is_separator).map_or(rest.len(), |at| start + at);
            rest = match wanted.as_bytes().cmp(&rest[start..end]) {
                Ordering::Equal => return true,
                Ordering::Less => &rest[..start.saturating_sub(1)],
                Ordering::Greater => rest.get(end + 1..).unwrap_or_default(),
            };
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subset_holds_just_its_own_words() {
        let all = ["a", "a-long-name-that-spans-the-middle", "aa", "ab", "b", "n1", "n10", "n2", "ü"];
        for chosen in 0..1 << all.len() {
            let subset: Vec<_> = (0..all.len()).filter(|at| chosen >> at & 1 == 1).map(|at| all[at]).collect();
            let words = Words::new(&subset);
            assert_eq!(Vec::from_iter(words.iter()), subset);
            for word in all.iter().chain(&["", " ", "aa ab", "n"]) {
                assert_eq!(words.contains(word), subset.contains(word), "{word:?} in {subset:?}");
            }
        }
    }
}
