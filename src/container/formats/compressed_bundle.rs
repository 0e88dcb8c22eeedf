//! Clang's compressed bundle: `CCOB`, a version, a method, sizes, a hash, and one stream.

use crate::container::codec::Codec;
use crate::container::content::Content;
use crate::container::fields::{self, Fields};
use crate::container::format::{
    self, Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::span::BUNDLE_ALIGNMENT;
use crate::container::workspace::{Framing, Workspace};
use crate::error::{Error, Result, malformed};
use crate::pipeline::Buffer;
use md5::{Digest, Md5};
use std::ops::Range;

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| fields::has_versioned_magic(start, MAGIC),
    framing: Some(Framing {
        magic: MAGIC,
        noun: "bundle",
        alignment: BUNDLE_ALIGNMENT,
        measure,
        ids: |_| Vec::new(),
    }),
    is_file: false,
    open: Opener::Loaded(open),
};

const MAGIC: &[u8] = b"CCOB";
const HASH_SIZE: usize = 8;
const SIZES: usize = 8;

struct CompressedHeader {
    version: u16,
    method: u16,
    codec: Codec,
    expanded: u64,
    stream: Range<usize>,
}

impl CompressedHeader {
    fn parse(bytes: &[u8]) -> Result<CompressedHeader> {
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
        Ok(CompressedHeader { version, method, codec, expanded, stream: start..end })
    }
}

struct CompressedBundle<'a> {
    bytes: &'a [u8],
    header: CompressedHeader,
}

fn measure(bytes: &[u8]) -> Result<(usize, u64)> {
    CompressedHeader::parse(bytes).map(|header| (header.stream.end, header.expanded))
}

fn open<'a>(bytes: &'a [u8], _: &Workspace) -> Result<Opened<'a>> {
    let header = CompressedHeader::parse(bytes)?;
    let bundle = Member::compressed("", Role::Payload, header.expanded);
    Ok(Opened::new(vec![bundle], CompressedBundle { bytes, header }))
}

impl Container for CompressedBundle<'_> {
    fn expand(&self, _: usize, workspace: &Workspace) -> Result<Option<Content<'static>>> {
        let CompressedHeader { codec, stream, expanded, .. } = &self.header;
        Ok(Some(workspace.expand(*codec, &self.bytes[stream.clone()], *expanded)?.into()))
    }

    fn stale_hash(&self, _: usize, bundle: &Content) -> Option<&'static str> {
        let is_right = self.bytes[..self.header.stream.start].ends_with(&hash(bundle.in_memory()?));
        (!is_right).then_some("the bundle's hash is stale, so a cache may bring back the old code")
    }

    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        _: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let bundle = format::loaded(edits)?;
        compress(&self.header, bundle[0].as_deref().unwrap_or_default()).map(Content::from)
    }
}

fn compress(old: &CompressedHeader, bundle: &[u8]) -> Result<Buffer> {
    // Older readers lack version 3. Version 1 has no size, and so cannot be followed by padding.
    let fits_32_bits = bundle.len() < (u32::MAX - u32::MAX / 64) as usize;
    let (version, width): (u16, _) = if old.version < 3 && fits_32_bits { (2, 4) } else { (3, 8) };
    let mut output = old.codec.compress(bundle, SIZES + 2 * width + HASH_SIZE)?;
    let header = [
        MAGIC,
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
