//! A queue of things that are due at some time, in which namespaces take turns.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use jiff::Timestamp;

/// Something that is queued on behalf of a namespace.
pub trait Namespaced: Clone + Ord + Hash {
    fn namespace(&self) -> &str;
}

impl<T: Clone + Ord + Hash> Namespaced for (String, T) {
    fn namespace(&self) -> &str {
        &self.0
    }
}

/// However much one namespace has waiting, another waits for at most one of its items.
#[derive(Debug)]
pub struct FairQueue<K> {
    due: HashMap<K, Timestamp>,
    lanes: HashMap<String, Lane<K>>,
    /// Each namespace that has an item, in the order in which they are served.
    turns: BTreeSet<(Turn, String)>,
    served: u64,
}

/// A time, and a count of the items served so far, which keeps the order while the clock stands still.
type Turn = (Timestamp, u64);

#[derive(Debug)]
struct Lane<K> {
    items: BTreeSet<(Timestamp, K)>,
    last_turn: Turn,
}

impl<K> Default for FairQueue<K> {
    fn default() -> Self {
        Self { due: HashMap::new(), lanes: HashMap::new(), turns: BTreeSet::new(), served: 0 }
    }
}

impl<K: Namespaced> FairQueue<K> {
    /// Makes the item due at `time`, unless it is due earlier already.
    pub fn schedule(&mut self, item: K, time: Timestamp) {
        let planned = self.due.get(&item).copied();
        if planned.is_none_or(|planned| time < planned) {
            self.edit(item.namespace(), |lane| {
                planned.map(|planned| lane.items.remove(&(planned, item.clone())));
                lane.items.insert((time, item.clone()));
            });
            self.due.insert(item, time);
        }
    }

    /// Returns when the item was due.
    pub fn remove(&mut self, item: &K) -> Option<Timestamp> {
        let planned = self.due.remove(item)?;
        self.edit(item.namespace(), |lane| _ = lane.items.remove(&(planned, item.clone())));
        Some(planned)
    }

    /// When the next item is due, among the namespaces that `is_open` takes.
    pub fn next_due(&self, is_open: impl Fn(&str) -> bool) -> Option<Timestamp> {
        self.turns.iter().find(|(_, namespace)| is_open(namespace)).map(|((time, _), _)| *time)
    }

    /// Takes the oldest due item of the namespace whose turn it is, among those that `is_open` takes.
    pub fn pop(&mut self, now: Timestamp, is_open: impl Fn(&str) -> bool) -> Option<K> {
        let mut due = self.turns.iter().take_while(|((time, _), _)| *time <= now);
        let namespace = due.find(|(_, namespace)| is_open(namespace))?.1.clone();
        self.served += 1;
        let (turn, mut first) = ((now, self.served), None);
        self.edit(&namespace, |lane| (first, lane.last_turn) = (lane.items.pop_first(), turn));
        let (_, item) = first?;
        self.due.remove(&item);
        Some(item)
    }

    pub fn len(&self) -> usize {
        self.due.len()
    }

    pub fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    fn edit(&mut self, namespace: &str, edit: impl FnOnce(&mut Lane<K>)) {
        let new = || Lane { items: BTreeSet::new(), last_turn: (Timestamp::MIN, 0) };
        let lane = self.lanes.entry(namespace.into()).or_insert_with(new);
        let place = |lane: &Lane<K>| {
            let (last_time, last_count) = lane.last_turn;
            lane.items.first().map(|(due, _)| ((last_time.max(*due), last_count), namespace.to_owned()))
        };
        place(lane).map(|old| self.turns.remove(&old));
        edit(lane);
        match place(lane) {
            Some(new) => _ = self.turns.insert(new),
            None => _ = self.lanes.remove(namespace),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_backlog_delays_another_namespace_by_one_item() {
        let mut queue = FairQueue::default();
        (0..1000).for_each(|number| queue.schedule(("big".to_owned(), number), at(0)));
        (0..2).for_each(|number| queue.schedule(("small".to_owned(), number), at(5)));
        let order = Vec::from_iter((0..5).map(|_| queue.pop(at(5), |_| true).unwrap().0));
        assert_eq!(order, ["big", "small", "big", "small", "big"]);
        assert_eq!(queue.pop(at(5), |namespace| namespace != "big"), None);
    }

    #[test]
    fn an_item_is_due_once_at_its_earliest_time() {
        let (mut queue, item) = (FairQueue::default(), ("a".to_owned(), 1));
        [7, 3, 9].into_iter().for_each(|second| queue.schedule(item.clone(), at(second)));
        assert_eq!((queue.next_due(|_| true), queue.pop(at(2), |_| true)), (Some(at(3)), None));
        assert_eq!(queue.pop(at(3), |_| true), Some(item));
        assert!(queue.is_empty() && queue.lanes.is_empty() && queue.turns.is_empty());
    }
}
