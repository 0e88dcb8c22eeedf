//! Where the walk stands in its input, and what it has found so far.

use super::content::Content;
use super::workspace::Workspace;
use crate::error::{Error, FailedSite, Result};
use crate::options::Options;
use crate::report::{ObjectReport, SkippedCode, SkippedKind};
use rayon::prelude::*;
use std::hash::{DefaultHasher, Hasher};

/// Members are worked on side by side only as long as their expanded forms fit in this.
const PARALLEL_BYTES: u64 = 512 << 20;
/// Below this, starting a thread takes longer than it saves.
const BYTES_PER_THREAD: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Rewrite,
    Check,
    /// Only fills [`Found::parts`].
    List,
}

/// Which processor the enclosing container says that a payload is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StatedTarget {
    Unstated,
    /// The one that we rewrite for, or a family that takes it in.
    Ours,
    Other,
}

/// Tells by its path whether a file of an archive is to be left as it is, unexamined.
pub type Exclusion<'a> = &'a (dyn Fn(&str) -> bool + Sync);

#[derive(Default)]
pub struct Found {
    /// The code objects for our processor, whatever came of them.
    pub object_count: usize,
    pub objects: Vec<ObjectReport>,
    pub skipped: Vec<SkippedCode>,
    pub failures: Vec<FailedSite>,
    /// With their locations.
    pub parts: Vec<(String, Part)>,
    /// The locations whose recorded hash is not that of their contents, and what follows from that.
    pub stale_hashes: Vec<(String, &'static str)>,
}

/// What a comparison needs to know of a payload.
pub enum Part {
    Object(Content<'static>),
    /// The digest of bytes that a rewrite must keep.
    Kept(u64),
    /// The same for a member's attributes.
    Attributes(u64),
}

#[derive(Clone)]
pub struct Position<'a> {
    pub options: &'a Options,
    pub purpose: Purpose,
    pub workspace: &'a Workspace,
    pub is_excluded: Exclusion<'a>,
    pub location: String,
    pub label: StatedTarget,
    /// If the bytes cannot be changed where they lie, what to say when they need to be.
    pub frozen: Option<&'static str>,
    /// Whether code objects here are to be marked as built for `gfx1250-strict`.
    pub marks_strict: bool,
    /// The ids in neighbouring containers that compete with the entries here.
    pub rivals: std::sync::Arc<[String]>,
    /// The threads that this part may use; 0 for one on each core.
    pub jobs: usize,
    /// Whether the bytes are a whole file, and not a payload.
    pub is_file: bool,
    /// Whether they are in a file of an archive.
    pub is_archived: bool,
    /// The containers around them: those that are files, and the others.
    pub depth: (u8, u8),
}

impl Position<'_> {
    pub fn location_of(&self, name: &str) -> String {
        let separator = if self.location.is_empty() || name.is_empty() { "" } else { ": " };
        format!("{}{separator}{name}", self.location)
    }

    /// Visits the items side by side, and keeps their order. `sizes` are what they expand to.
    pub fn each<R: Send>(
        &self,
        sizes: &[u64],
        found: &mut Found,
        visit: impl Fn(&Position, usize, &mut Found) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let total = sizes.iter().copied().fold(0, u64::saturating_add);
        let largest = sizes.iter().copied().max().unwrap_or(0);
        // If one item is most of the work, the threads are of more use inside it.
        let useful = (total / largest.max(BYTES_PER_THREAD)).min(PARALLEL_BYTES / largest.max(1));
        let jobs = if useful > 1 { thread_count(self.jobs) } else { 1 };
        let threads = jobs.min(useful as usize);
        let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads));
        let Some(pool) = pool.and_then(|builder| builder.build().ok()) else {
            return (0..sizes.len()).map(|index| visit(self, index, found)).collect();
        };
        let position = Position { jobs: jobs / threads, ..self.clone() };
        let visit_one = |index| {
            let mut found = Found::default();
            visit(&position, index, &mut found).map(|result| (result, found))
        };
        let all = || (0..sizes.len()).into_par_iter().with_max_len(1).map(visit_one).collect();
        let visited: Vec<Result<_>> = pool.install(all);
        let gather = |visited: Result<_>| {
            let (result, own) = visited?;
            found.append(own);
            Ok(result)
        };
        visited.into_iter().map(gather).collect()
    }

    /// Reports the code at this location as left alone.
    pub fn skip<'f>(
        &self,
        kind: SkippedKind,
        message: impl Into<String>,
        found: &'f mut Found,
    ) -> &'f mut SkippedCode {
        found.skipped.push_mut(SkippedCode::new(self.location.clone(), kind, message))
    }

    /// Notes bytes that no rewrite may change.
    pub fn keep(&self, content: &Content, found: &mut Found) -> Result<()> {
        if self.purpose == Purpose::List {
            found.parts.push((self.location.clone(), Part::Kept(digest(content)?)));
        }
        Ok(())
    }
}

/// What `jobs` stands for.
pub fn thread_count(jobs: usize) -> usize {
    if jobs == 0 { std::thread::available_parallelism().map_or(1, usize::from) } else { jobs }
}

pub fn digest(content: &Content) -> Result<u64> {
    let mut digest = DefaultHasher::new();
    content.for_each_block(|block| {
        digest.write(block);
        Ok::<_, Error>(())
    })?;
    Ok(digest.finish())
}

impl Found {
    pub fn append(&mut self, other: Found) {
        self.object_count += other.object_count;
        self.objects.extend(other.objects);
        self.skipped.extend(other.skipped);
        self.failures.extend(other.failures);
        self.parts.extend(other.parts);
        self.stale_hashes.extend(other.stale_hashes);
    }
}
