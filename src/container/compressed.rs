//! Clang's compressed bundle: `CCOB`, a version, a method, sizes, a hash, and one stream.

use super::codec::Codec;
use super::fields::Fields;
use super::format::COMPRESSED_MAGIC;
use super::walk::{Found, Label, Purpose, Walk};
use crate::error::{Error, Result, malformed};
use crate::pipeline::Buffer;
use md5::{Digest, Md5};
use std::ops::Range;

const HASH_SIZE: usize = 8;
const SIZES: usize = 8;

struct Header {
    version: u16,
    method: u16,
    codec: Codec,
    expanded: u64,
    stream: Range<usize>,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Header> {
        let fields = Fields::new("compressed bundle", bytes);
        let (version, method) = (fields.number(4, 2)? as u16, fields.number(6, 2)? as u16);
        let unknown = |what| Error::WrongInput(format!("the compressed bundle has {what}"));
        let (total, expanded, hash) = match version {
            1 => (None, fields.number(SIZES, 4)?, SIZES + 4),
            2 => (Some(fields.number(SIZES, 4)?), fields.number(SIZES + 4, 4)?, SIZES + 8),
            3 => (Some(fields.number(SIZES, 8)?), fields.number(SIZES + 8, 8)?, SIZES + 16),
            _ => return Err(unknown(format!("version {version}; only 1 to 3 are known"))),
        };
        let codec = match method {
            0 => Codec::Zlib,
            1 => Codec::Zstd,
            _ => return Err(unknown(format!("method {method}, which is neither zlib nor zstd"))),
        };
        let start = fields.range(hash as u64, HASH_SIZE as u64)?.end;
        let end = match total {
            Some(total) => fields.range(0, total)?.end,
            None => start + codec.stream_size(&bytes[start..])?,
        };
        if end <= start {
            return Err(malformed("the compressed bundle is shorter than its header"));
        }
        Ok(Header { version, method, codec, expanded, stream: start..end })
    }
}

/// Its own size, and that of the bundle in it.
pub fn sizes(bytes: &[u8]) -> Result<(usize, u64)> {
    Header::parse(bytes).map(|header| (header.stream.end, header.expanded))
}

pub fn visit(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    let header = Header::parse(bytes)?;
    let bundle = walk.expand(header.codec, &bytes[header.stream.clone()], header.expanded)?;
    if walk.purpose == Purpose::List && !bytes[..header.stream.start].ends_with(&hash(&bundle)) {
        found.stale_hashes.push(walk.location.clone());
    }
    // Whatever is in there was made for a GPU, so an unknown format must be reported.
    let mut inner = walk.clone();
    inner.label = if walk.label == Label::Unstated { Label::Ours } else { walk.label };
    let rewritten = inner.visit(&bundle, found)?;
    walk.buffers.give(bundle);
    let Some(rewritten) = rewritten else { return Ok(None) };
    let output = compress(&header, &rewritten);
    walk.buffers.give(rewritten);
    output.map(Some)
}

fn compress(old: &Header, bundle: &[u8]) -> Result<Buffer> {
    // Older readers lack version 3. Version 1 has no size, and so cannot be followed by padding.
    let fits_32_bits = bundle.len() < (u32::MAX - u32::MAX / 64) as usize;
    let (version, width): (u16, _) = if old.version < 3 && fits_32_bits { (2, 4) } else { (3, 8) };
    let mut output = old.codec.compress(bundle, SIZES + 2 * width + HASH_SIZE)?;
    let header = [
        COMPRESSED_MAGIC,
        &version.to_le_bytes(),
        &old.method.to_le_bytes(),
        &(output.len() as u64).to_le_bytes()[..width],
        &(bundle.len() as u64).to_le_bytes()[..width],
        &hash(bundle),
    ]
    .concat();
    output[..header.len()].copy_from_slice(&header);
    Ok(Buffer::Heap(output))
}

/// comgr's cache of unpacked bundles is keyed on this, so a stale one brings the B0 code back.
fn hash(bundle: &[u8]) -> [u8; HASH_SIZE] {
    let digest = Md5::digest(bundle);
    std::array::from_fn(|index| digest[index])
}
