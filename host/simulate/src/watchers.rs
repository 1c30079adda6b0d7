//! Which objects each pod is waiting on, so that a change need not be put to every pod.

use std::collections::{BTreeMap, BTreeSet};

use crate::world::Key;

#[derive(Default)]
pub(crate) struct Watchers {
    by_pod: BTreeMap<Key, Vec<Key>>,
    by_object: BTreeMap<Key, BTreeSet<Key>>,
}

impl Watchers {
    /// Replaces what the pod waits on.
    pub(crate) fn set(&mut self, pod: &Key, objects: Vec<Key>) {
        self.remove(pod);
        for object in &objects {
            self.by_object.entry(object.clone()).or_default().insert(pod.clone());
        }
        self.by_pod.insert(pod.clone(), objects);
    }

    pub(crate) fn remove(&mut self, pod: &Key) {
        for object in self.by_pod.remove(pod).unwrap_or_default() {
            self.by_object.entry(object).or_default().remove(pod);
        }
    }

    pub(crate) fn of(&self, object: &Key) -> impl Iterator<Item = &Key> {
        self.by_object.get(object).into_iter().flatten()
    }
}
