//! What the formats may use while one input is worked on: memory, temporary files, and the limits
//! on how far it may expand.

use super::codec::Codec;
use super::content::Content;
use super::recycler::Recycler;
use crate::error::{Error, Result};
use crate::pipeline::Buffer;
use crate::processor::Processor;
use std::sync::atomic::{AtomicU64, Ordering};

/// The most that one compressed bundle may expand to. Ten of the largest known objects fit.
const MAX_EXPANDED: u64 = 8 << 30;
/// The same for all the bundles of one input together.
const MAX_TOTAL_EXPANDED: u64 = 256 << 30;
/// The archives of an input may unpack to this much, and this many times the input's size.
const UNPACKED_BASE: u64 = 4 << 30;
const UNPACKED_RATIO: u64 = 200;

/// How to find a container among other bytes. A magic can occur by chance, so its header decides.
#[derive(Clone, Copy)]
pub struct Framing {
    pub magic: &'static [u8],
    /// What one of several in a row is called, and what each is aligned to.
    pub noun: &'static str,
    pub alignment: usize,
    /// Its size, and its size once decompressed. A later version is an `Error::WrongInput`.
    pub measure: fn(&[u8]) -> Result<(usize, u64)>,
    /// The ids of its entries, if a runtime chooses among those of a whole row.
    pub ids: fn(&[u8]) -> Vec<String>,
}

pub struct Workspace {
    pub processor: Processor,
    /// Whether members are listed for a comparison, which also wants their attributes.
    pub is_comparing: bool,
    pub framings: Vec<Framing>,
    pub buffers: Recycler,
    expanded: AtomicU64,
    unpacked: AtomicU64,
    max_unpacked: u64,
    #[cfg(feature = "archives")]
    held: AtomicU64,
    #[cfg(feature = "archives")]
    shelf: super::disk::Shelf,
}

impl Workspace {
    pub fn new(processor: Processor, framings: Vec<Framing>, input_size: u64) -> Workspace {
        Workspace {
            processor,
            is_comparing: false,
            framings,
            buffers: Recycler::default(),
            expanded: 0.into(),
            unpacked: 0.into(),
            max_unpacked: input_size.saturating_mul(UNPACKED_RATIO).saturating_add(UNPACKED_BASE),
            #[cfg(feature = "archives")]
            held: 0.into(),
            #[cfg(feature = "archives")]
            shelf: Default::default(),
        }
    }

    pub fn framing(&self, bytes: &[u8]) -> Option<&Framing> {
        self.framings.iter().find(|framing| bytes.starts_with(framing.magic))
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

    /// Fails unless `size` more bytes may be unpacked.
    pub fn require_room(&self, size: u64) -> Result<()> {
        if self.unpacked.load(Ordering::Relaxed).saturating_add(size) <= self.max_unpacked {
            return Ok(());
        }
        Err(Error::TooLarge(format!(
            "the input unpacks to more than the limit of {} GiB plus {UNPACKED_RATIO} times its size",
            UNPACKED_BASE >> 30
        )))
    }

    pub fn count_unpacked(&self, size: u64) -> Result<()> {
        self.unpacked.fetch_add(size, Ordering::Relaxed);
        self.require_room(0)
    }

    /// For a content that must wait until its archive is done. Memory holds only the first few.
    pub fn set_aside(&self, content: &Content) -> Result<Content<'static>> {
        #[cfg(feature = "archives")]
        {
            const MAX_HELD: u64 = 64 << 20;
            let size = content.memory_size();
            if size != 0 && self.held.fetch_add(size, Ordering::Relaxed) > MAX_HELD {
                return self.shelf.put(content);
            }
        }
        content.to_static()
    }
}
