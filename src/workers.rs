//! The threads of one rewrite. They belong to the call, so that a host's own pool is left alone.

use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Below this many bytes of input, starting threads takes longer than they save.
const BYTES_PER_THREAD: usize = 256 << 10;

/// The caller's wish to end the work early.
#[derive(Clone, Debug, Default)]
pub struct StopFlag(pub Option<Arc<AtomicBool>>);

impl StopFlag {
    pub fn is_asked(&self) -> bool {
        self.0.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

pub struct Workers(Option<rayon::ThreadPool>);

impl Workers {
    pub fn new(jobs: usize, input_size: usize) -> Workers {
        let threads = match (jobs, input_size / BYTES_PER_THREAD) {
            (_, ..=1) => 1,
            (0, useful) => std::thread::available_parallelism().map_or(1, usize::from).min(useful),
            (jobs, useful) => jobs.min(useful),
        };
        // If the system has no thread to give, the calling one will do.
        Workers(
            (threads > 1)
                .then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build().ok())
                .flatten(),
        )
    }

    /// Runs `work` on one of the threads. From there, handing out work wakes nobody who waits for it.
    pub fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.0 {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    pub fn join<A: Send, B: Send>(
        &self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        match &self.0 {
            Some(pool) => pool.join(a, b),
            None => (a(), b()),
        }
    }

    /// The results keep the order of `items`.
    pub fn map<T: Send, R: Send>(&self, items: Vec<T>, each: impl Fn(T) -> R + Sync) -> Vec<R> {
        self.map_with(items, |(), item| each(item))
    }

    /// Two lists, from the pair that `each` gives for each index.
    pub fn unzip<A: Send, B: Send>(
        &self,
        count: usize,
        each: impl Fn(usize) -> (A, B) + Sync,
    ) -> (Vec<A>, Vec<B>) {
        match &self.0 {
            Some(pool) => {
                pool.install(|| (0..count).into_par_iter().with_max_len(16).map(&each).unzip())
            }
            None => (0..count).map(each).unzip(),
        }
    }

    /// For a few large items.
    pub fn each<T: Send>(&self, items: Vec<T>, each: impl Fn(T) + Sync) {
        match &self.0 {
            Some(pool) => pool.install(|| items.into_par_iter().with_max_len(1).for_each(&each)),
            None => items.into_iter().for_each(each),
        }
    }

    /// Like `map`, with buffers that each thread keeps from item to item.
    pub fn map_with<T: Send, S: Default + Send, R: Send>(
        &self,
        items: Vec<T>,
        each: impl Fn(&mut S, T) -> R + Sync,
    ) -> Vec<R> {
        let Some(pool) = &self.0 else {
            let mut state = S::default();
            return items.into_iter().map(|item| each(&mut state, item)).collect();
        };
        let states: Vec<_> =
            (0..pool.current_num_threads()).map(|_| std::sync::Mutex::new(S::default())).collect();
        let run = |item| {
            let state = &states[pool.current_thread_index().unwrap_or(0)];
            each(&mut state.lock().unwrap_or_else(std::sync::PoisonError::into_inner), item)
        };
        // Functions differ in size by a factor of thousands, so the shares must stay small.
        pool.install(|| items.into_par_iter().with_max_len(16).map(run).collect())
    }
}
