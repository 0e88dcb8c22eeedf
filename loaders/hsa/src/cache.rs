//! Remembers results by their whole input, within a budget of bytes.

use hotswap_boundary::{copy, lock};
use lru::LruCache;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

/// What the cache's own records take for one entry, roughly.
const OVERHEAD: usize = 256;

pub trait Cached: Clone {
    /// The bytes that it holds, or `None` if it must not be remembered.
    fn weight(&self) -> Option<usize>;
}

pub struct Cache<K, V> {
    budget: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    entries: LruCache<K, Entry<V>>,
    weight: usize,
}

struct Entry<V> {
    /// The input, if there was memory for it, and the result. Whoever comes first fills it,
    /// outside the cache's lock, and the others wait here.
    slot: Arc<Slot<V>>,
    weight: usize,
}

type Slot<V> = OnceLock<(Option<Vec<u8>>, V)>;

impl<K: Hash + Eq + Copy, V: Cached> Cache<K, V> {
    pub fn new(budget: usize) -> Self {
        Cache { budget, state: Mutex::new(State { entries: LruCache::unbounded(), weight: 0 }) }
    }

    /// `key` holds a hash of `input`, and only finds a candidate.
    pub fn get_or_make(&self, key: K, input: &[u8], make: impl Fn() -> V) -> V {
        let empty = || Entry { slot: Arc::default(), weight: 0 };
        let slot = lock(&self.state).entries.get_or_insert(key, empty).slot.clone();
        let mut is_ours = false;
        let (known, value) = slot.get_or_init(|| {
            is_ours = true;
            let value = make();
            (copy(input).ok(), value)
        });
        if is_ours {
            let weights = known.as_ref().zip(value.weight());
            self.settle(key, &slot, weights.map(|(input, value)| input.len() + value + OVERHEAD));
        }
        if is_ours || known.as_deref() == Some(input) { value.clone() } else { make() }
    }

    /// Counts a slot that was just filled, or forgets it.
    fn settle(&self, key: K, slot: &Arc<Slot<V>>, weight: Option<usize>) {
        let state = &mut *lock(&self.state);
        // It may have been evicted while it was being filled.
        let is_this = |entry: &&mut Entry<V>| Arc::ptr_eq(&entry.slot, slot);
        let Some(entry) = state.entries.get_mut(&key).filter(is_this) else { return };
        let Some(weight) = weight else {
            state.entries.pop(&key);
            return;
        };
        entry.weight = weight;
        state.weight += weight;
        // The newest stays even if it is over budget alone: the next GPU is about to ask for it.
        while state.weight > self.budget.max(weight)
            && let Some((_, oldest)) = state.entries.pop_lru()
        {
            state.weight -= oldest.weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;
    use std::sync::mpsc::channel;
    use std::time::Duration;

    /// A result that is its own weight.
    impl Cached for Option<usize> {
        fn weight(&self) -> Option<usize> {
            *self
        }
    }

    type TestCache = Cache<u8, Option<usize>>;

    fn is_hit(cache: &TestCache, key: u8, weight: Option<usize>) -> bool {
        let is_hit = Cell::new(true);
        cache.get_or_make(key, &[key], || {
            is_hit.set(false);
            weight
        });
        is_hit.get()
    }

    #[test]
    fn inputs_with_one_hash_get_their_own_results() {
        let cache = TestCache::new(1 << 20);
        assert_eq!(cache.get_or_make(0, b"same but for a", || Some(1)), Some(1));
        assert_eq!(cache.get_or_make(0, b"same but for b", || Some(2)), Some(2));
        assert_eq!(cache.get_or_make(0, b"same but for a", || Some(3)), Some(1));
    }

    #[test]
    fn the_least_recently_used_goes_first() {
        let cache = TestCache::new(25_000);
        let hits = [1, 2, 1, 3, 1, 2].map(|key| is_hit(&cache, key, Some(10_000)));
        assert_eq!(hits, [false, false, true, false, true, false]);
    }

    #[test]
    fn a_result_over_budget_stays_until_the_next() {
        let cache = TestCache::new(25_000);
        let loads = [(1, 10), (2, 90_000), (2, 90_000), (1, 10), (2, 90_000)];
        let hits = loads.map(|(key, weight)| is_hit(&cache, key, Some(weight)));
        assert_eq!(hits, [false, false, true, false, false]);
    }

    #[test]
    fn passing_failures_and_panics_are_not_remembered() {
        let cache = TestCache::new(1 << 20);
        assert!(!is_hit(&cache, 1, None));
        assert!(hotswap_boundary::contain(|| cache.get_or_make(1, &[1], || panic!())).is_err());
        assert!(!is_hit(&cache, 1, Some(1)));
        assert!(is_hit(&cache, 1, Some(1)));
    }

    #[test]
    fn other_inputs_do_not_wait_for_a_rewrite() {
        let cache = Arc::new(TestCache::new(1 << 20));
        let result = cache.get_or_make(1, &[1], || {
            let ((sender, receiver), cache) = (channel(), cache.clone());
            std::thread::spawn(move || sender.send(cache.get_or_make(2, &[2], || Some(2))));
            receiver.recv_timeout(Duration::from_secs(60)).expect("a lock is held")
        });
        assert_eq!(result, Some(2));
    }
}
