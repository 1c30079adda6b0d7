//! Small string maps.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// Each current topology label with the one that it replaced.
pub const RENAMED_LABELS: [(&str, &str); 2] = [
    ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
];

/// The legacy name of a zone or region label, or the current name of a legacy one.
pub fn label_alias(key: &str) -> Option<&'static str> {
    RENAMED_LABELS.iter().find_map(|&(current, legacy)| match key {
        _ if key == current => Some(legacy),
        _ if key == legacy => Some(current),
        _ => None,
    })
}

/// Whether each value of a label stands for one node, to judge by its key.
pub fn is_node_label(key: &str) -> bool {
    let last_part = key.rsplit('/').next().unwrap_or_default();
    ["node", "nodename", "nodeid", "hostname"].iter().any(|word| last_part.eq_ignore_ascii_case(word))
}

/// A map as a sorted slice: a cluster has very many, and a tree's first node alone takes 500 bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SmallMap<V>(Box<[(Box<str>, V)]>);

/// Labels, annotations or parameters.
pub type Labels = SmallMap<Box<str>>;

impl<V> SmallMap<V> {
    pub fn value(&self, key: &str) -> Option<&V> {
        let found = self.0.binary_search_by(|(other, _)| (**other).cmp(key));
        found.ok().map(|position| &self.0[position].1)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.value(key).map(|value| &**value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries().map(|(key, value)| (key, &**value))
    }
}

impl<V> Default for SmallMap<V> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<K: Into<Box<str>>, T: Into<V>, V> FromIterator<(K, T)> for SmallMap<V> {
    /// Of equal keys, the last wins.
    fn from_iter<I: IntoIterator<Item = (K, T)>>(entries: I) -> Self {
        let mut entries: Vec<(Box<str>, V)> =
            entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Self(entries.into())
    }
}

impl<V: Serialize> Serialize for SmallMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.entries())
    }
}

impl<'de, V: Deserialize<'de> + Default> Deserialize<'de> for SmallMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<V>(std::marker::PhantomData<V>);

        impl<'de, V: Deserialize<'de> + Default> Visitor<'de> for Entries<V> {
            type Value = SmallMap<V>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a mapping")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::new();
                while let Some((key, value)) = map.next_entry::<Box<str>, Option<V>>()? {
                    entries.push((key, value.unwrap_or_default()));
                }
                Ok(entries.into_iter().collect())
            }
        }

        deserializer.deserialize_map(Entries(std::marker::PhantomData))
    }
}
