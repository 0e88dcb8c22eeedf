//! The descent into nested containers: where we are, what has been found, and the limits.

use super::codec::Codec;
use super::format::Format;
use super::recycler::Recycler;
use super::{host, kpack, payload, sequence, static_archive};
use crate::error::{Error, FailedSite, Result};
use crate::options::Options;
use crate::pipeline::Buffer;
use crate::report::{ObjectReport, SkippedCode, SkippedKind};
use rayon::prelude::*;
use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

/// Real files have three levels: a host library, a compressed bundle, and the bundle in that.
const MAX_DEPTH: u8 = 8;
/// The most that one compressed stream may expand to. Ten of the largest known objects fit.
const MAX_EXPANDED: u64 = 8 << 30;
/// The same for all the streams of one input together.
const MAX_TOTAL_EXPANDED: u64 = 256 << 30;
/// Parts are worked on side by side only as long as their expanded forms fit in this.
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
pub enum Label {
    Unstated,
    /// The one that we rewrite for, or a family that takes it in.
    Ours,
    Other,
}

#[derive(Default)]
pub struct Found {
    /// The code objects for our processor, whatever came of them.
    pub object_count: usize,
    pub objects: Vec<ObjectReport>,
    pub skipped: Vec<SkippedCode>,
    pub failures: Vec<FailedSite>,
    /// With their locations.
    pub parts: Vec<(String, Part)>,
    /// The compressed bundles whose hash is not that of their contents.
    pub stale_hashes: Vec<String>,
}

/// What a comparison needs to know of a payload.
pub enum Part {
    Object(Vec<u8>),
    /// The digest of bytes that a rewrite must keep.
    Kept(u64),
}

#[derive(Clone)]
pub struct Walk<'a> {
    pub options: &'a Options,
    pub purpose: Purpose,
    pub location: String,
    pub label: Label,
    /// Whether the bytes cannot be changed where they lie.
    pub is_frozen: bool,
    /// The threads that this part may use; 0 for one on each core.
    pub jobs: usize,
    pub buffers: &'a Recycler,
    depth: u8,
    expanded: &'a AtomicU64,
}

impl Walk<'_> {
    pub fn run(
        input: &[u8],
        options: &Options,
        purpose: Purpose,
    ) -> Result<(Option<Buffer>, Found)> {
        let (mut found, expanded) = (Found::default(), AtomicU64::new(0));
        let walk = Walk {
            options,
            purpose,
            location: String::new(),
            label: Label::Unstated,
            is_frozen: false,
            jobs: options.jobs,
            buffers: &Recycler::default(),
            depth: 0,
            expanded: &expanded,
        };
        Ok((walk.visit(input, &mut found)?, found))
    }

    /// Returns new bytes for `bytes`, if they change.
    pub fn visit(&self, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
        if self.depth > MAX_DEPTH {
            return Err(Error::TooLarge(format!("containers are nested over {MAX_DEPTH} deep")));
        }
        let inner = Walk { depth: self.depth + 1, ..self.clone() };
        let result = match Format::of(bytes) {
            Format::Bundle | Format::Compressed | Format::OffloadBinary => {
                sequence::visit(&inner, bytes, found)
            }
            Format::Kpack => kpack::visit(&inner, bytes, found),
            Format::Host if self.depth == 0 => host::visit(&inner, bytes, found),
            Format::StaticArchive if self.depth == 0 => {
                static_archive::visit(&inner, bytes, found).map(|()| None)
            }
            format => return payload::visit(self, format, bytes, found),
        };
        match result {
            // What lies around a container of a later version can still be rewritten.
            Err(Error::WrongInput(why)) if self.depth != 0 => {
                self.skip(SkippedKind::UnknownFormat, why, found);
                self.keep(bytes, found);
                Ok(None)
            }
            result => result,
        }
    }

    /// Runs `visit` for the part called `name`, and puts that name on its findings and errors.
    pub fn within<R>(&self, name: &str, visit: impl FnOnce(Walk) -> Result<R>) -> Result<R> {
        let separator = if self.location.is_empty() { "" } else { ": " };
        let location = format!("{}{separator}{name}", self.location);
        visit(Walk { location, ..self.clone() }).map_err(|error| error.within(name))
    }

    /// Visits a payload whose name tells its target, such as `hipv4-amdgcn-amd-amdhsa--gfx1250`.
    pub fn part(&self, name: &str, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
        self.within(name, |walk| walk.labelled(name).visit(bytes, found))
    }

    pub fn labelled(self, target: &str) -> Self {
        let is_ours = super::target::may_suit(target, self.options.processor);
        Walk { label: if is_ours { Label::Ours } else { Label::Other }, ..self }
    }

    /// Visits the items side by side, and keeps their order. `size` is what one expands to.
    pub fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        size: impl Fn(&T) -> u64,
        found: &mut Found,
        visit: impl Fn(&Walk, &T, &mut Found) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let sizes = || items.iter().map(&size);
        let (total, largest) = (sizes().fold(0, u64::saturating_add), sizes().max().unwrap_or(0));
        // If one item is most of the work, the threads are of more use inside it.
        let useful = (total / largest.max(BYTES_PER_THREAD)).min(PARALLEL_BYTES / largest.max(1));
        let jobs = match self.jobs {
            0 if useful > 1 => std::thread::available_parallelism().map_or(1, usize::from),
            jobs => jobs,
        };
        let threads = jobs.min(useful as usize);
        let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads));
        let Some(pool) = pool.and_then(|builder| builder.build().ok()) else {
            return items.iter().map(|item| visit(self, item, found)).collect();
        };
        let walk = Walk { jobs: jobs / threads, ..self.clone() };
        let visit_one = |item| {
            let mut found = Found::default();
            visit(&walk, item, &mut found).map(|result| (result, found))
        };
        let visited: Vec<_> =
            pool.install(|| items.par_iter().with_max_len(1).map(visit_one).collect());
        let gather = |(result, own)| {
            found.append(own);
            result
        };
        let visited = visited.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(visited.into_iter().map(gather).collect())
    }

    /// Decompresses a stream that claims to hold `size` bytes.
    pub fn expand(&self, codec: Codec, stream: &[u8], size: u64) -> Result<Buffer> {
        let too_large = |what, limit: u64| {
            let limit = limit >> 30;
            Err(Error::TooLarge(format!("{what} to more than the limit of {limit} GiB")))
        };
        if size > MAX_EXPANDED {
            return too_large(format!("it declares {size} bytes, and would expand"), MAX_EXPANDED);
        }
        codec.require_plausible(stream, size)?;
        if self.expanded.fetch_add(size, Ordering::Relaxed) + size > MAX_TOTAL_EXPANDED {
            return too_large("the input's parts together expand".into(), MAX_TOTAL_EXPANDED);
        }
        let mut bytes = self.buffers.take(size as usize)?;
        codec.decompress(stream, &mut bytes)?;
        Ok(bytes)
    }

    /// Reports the code at this location as left alone.
    pub fn skip<'f>(
        &self,
        kind: SkippedKind,
        message: impl Into<String>,
        found: &'f mut Found,
    ) -> &'f mut SkippedCode {
        found.skipped.push_mut(SkippedCode {
            location: self.location.clone(),
            kind,
            may_run: true,
            message: message.into(),
            archives: Vec::new(),
        })
    }

    /// Notes bytes that no rewrite may change.
    pub fn keep(&self, bytes: &[u8], found: &mut Found) {
        if self.purpose == Purpose::List {
            let mut digest = DefaultHasher::new();
            digest.write(bytes);
            found.parts.push((self.location.clone(), Part::Kept(digest.finish())));
        }
    }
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
