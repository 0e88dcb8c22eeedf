//! The threads of one verification. They belong to the call, so that a host's own pool is left alone.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// A smaller share of an object is verified before a thread has started.
const BYTES_PER_THREAD: usize = 32 << 10;

pub struct Threads(Option<ThreadPool>);

impl Threads {
    /// With 0 `jobs`, there is one for each processor.
    pub fn new(jobs: usize, size: usize) -> Threads {
        let processors = || std::thread::available_parallelism().map_or(1, usize::from);
        let count = (size / BYTES_PER_THREAD).min(if jobs == 0 { processors() } else { jobs });
        Threads(
            (count > 1).then(|| ThreadPoolBuilder::new().num_threads(count).build().ok()).flatten(),
        )
    }

    pub fn join<T: Send>(
        &self,
        a: impl FnOnce() -> T + Send,
        b: impl FnOnce() -> T + Send,
    ) -> (T, T) {
        match &self.0 {
            Some(pool) => pool.join(a, b),
            None => (a(), b()),
        }
    }

    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, ThreadPool::current_num_threads)
    }

    /// Does `lead` to the first item on the calling thread, and meanwhile `follow` to the others.
    pub fn each<T: Send>(
        &self,
        items: &mut [T],
        lead: impl FnOnce(&mut T),
        follow: impl Fn(&mut T) + Sync,
    ) {
        let (Some((first, others)), follow) = (items.split_first_mut(), &follow) else { return };
        let Some(pool) = &self.0 else {
            lead(first);
            return others.iter_mut().for_each(follow);
        };
        pool.in_place_scope(|scope| {
            others.iter_mut().for_each(|item| scope.spawn(move |_| follow(item)));
            lead(first)
        })
    }

    /// The results keep the order of `items`.
    pub fn map<T: Sync, R: Send>(&self, items: &[T], each: impl Fn(&T) -> R + Sync) -> Vec<R> {
        match &self.0 {
            Some(pool) => pool.install(|| items.par_iter().map(&each).collect()),
            None => items.iter().map(each).collect(),
        }
    }
}
