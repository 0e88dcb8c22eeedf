//! The methods that compress whole files, and the members of zip archives, as streams.

use super::content::{BLOCK, Content, unreadable};
use super::disk::Spool;
use super::workspace::Workspace;
use crate::error::{Error, Result};
use flate2::{Compress, Crc, FlushCompress};
use liblzma::stream::{CONCATENATED, Check, Stream};
use std::io::{self, BufRead, Read, Write};

/// The largest window that a stream may ask for is 2 to this power.
const MAX_WINDOW_LOG: u32 = 31;
/// Deflate works on pieces of this size side by side. Any number of threads gives the same bytes.
const DEFLATE_PIECE: usize = 1 << 20;
const XZ_PRESET: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// With no header, as in a zip archive.
    Deflate,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Method {
    pub fn of(start: &[u8]) -> Option<Method> {
        Some(match start {
            [0x1f, 0x8b, 8, ..] => Method::Gzip,
            // The second is a frame that decoders skip, which pzstd starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Method::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Method::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..] if rest.starts_with(b"1AY&SY") => {
                Method::Bzip2
            }
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Method::Deflate => "deflate stream",
            Method::Gzip => "gzip stream",
            Method::Zstd => "zstd stream",
            Method::Xz => "xz stream",
            Method::Bzip2 => "bzip2 stream",
        }
    }

    /// Hands what `stream` expands to to `out`, block by block. It stops soon after `limit` bytes.
    pub fn decode(
        self,
        stream: &Content,
        limit: u64,
        out: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let (mut input, mut left) = (stream.reader(), limit.saturating_add(1));
        let mut block = vec![0; left.min(BLOCK as u64) as usize];
        let mut drain = |decoder: &mut dyn Read| {
            while let size @ 1.. = decoder.take(left).read(&mut block)? {
                left -= size as u64;
                out(&block[..size])?;
            }
            io::Result::Ok(left != 0)
        };
        let mut decode = || match self {
            Method::Deflate => drain(&mut flate2::bufread::DeflateDecoder::new(&mut input)),
            Method::Gzip => {
                // Several streams may follow each other, and `tar` may pad the last with zeros.
                while drain(&mut flate2::bufread::GzDecoder::new(&mut input))?
                    && skip_zeros(&mut input)?
                {}
                Ok(true)
            }
            Method::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(&mut input)?;
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                drain(&mut decoder)
            }
            Method::Xz => {
                let state = Stream::new_stream_decoder(1 << MAX_WINDOW_LOG, CONCATENATED)?;
                drain(&mut liblzma::bufread::XzDecoder::new_stream(&mut input, state))
            }
            Method::Bzip2 => drain(&mut bzip2::bufread::MultiBzDecoder::new(&mut input)),
        };
        decode().map(|_| ()).map_err(|error| unreadable(self.name(), error))
    }

    /// What `stream` expands to, within the input's limits. It must have `size` bytes, if given.
    pub fn unpack(
        self,
        stream: &Content,
        size: Option<u64>,
        workspace: &Workspace,
    ) -> Result<Content<'static>> {
        workspace.require_room(size.unwrap_or(0))?;
        let mut spool = Spool::default();
        self.decode(stream, size.unwrap_or(u64::MAX), &mut |block| {
            workspace.count_unpacked(block.len() as u64).map_err(io::Error::other)?;
            spool.write_all(block)
        })?;
        let content = spool.finish()?;
        match size.filter(|&size| size != content.size()) {
            Some(size) => Err(Error::Malformed(format!(
                "the {} does not hold the {size} bytes that are declared",
                self.name()
            ))),
            None => Ok(content),
        }
    }

    /// Compresses `plain`, with the settings that the header of the `old` stream shows.
    pub fn pack(self, plain: &Content, old: &Content, jobs: usize) -> Result<Content<'static>> {
        let (mut spool, header) = (Spool::default(), old.peek(0, 8)?);
        let mut pack = || match self {
            Method::Deflate => deflate(plain, jobs, &mut spool),
            Method::Gzip => {
                spool.write_all(&gzip_header(old)?)?;
                deflate(plain, jobs, &mut spool)?;
                let crc = crc32(plain).map_err(io::Error::other)?;
                spool.write_all([crc, plain.size() as u32].map(u32::to_le_bytes).as_flattened())
            }
            Method::Zstd => {
                let mut encoder = zstd::Encoder::new(&mut spool, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(plain.size()))?;
                plain.write_to(&mut encoder)?;
                encoder.finish().map(|_| ())
            }
            Method::Xz => {
                // Small decoders, such as the kernel's, know only some checks.
                let check = match header.get(7) {
                    Some(0) => Check::None,
                    Some(1) => Check::Crc32,
                    Some(10) => Check::Sha256,
                    _ => Check::Crc64,
                };
                let state = Stream::new_easy_encoder(XZ_PRESET, check)?;
                let mut encoder = liblzma::write::XzEncoder::new_stream(&mut spool, state);
                plain.write_to(&mut encoder)?;
                encoder.finish().map(|_| ())
            }
            Method::Bzip2 => {
                let level = header.get(3).and_then(|&digit| char::from(digit).to_digit(10));
                let level = bzip2::Compression::new(level.unwrap_or(9).max(1));
                let mut encoder = bzip2::write::BzEncoder::new(&mut spool, level);
                plain.write_to(&mut encoder)?;
                encoder.finish().map(|_| ())
            }
        };
        let failed = |error| Error::Io(format!("cannot write the {}: {error}", self.name()));
        pack().map_err(|error| error.downcast().unwrap_or_else(failed))?;
        spool.finish()
    }
}

pub fn crc32(content: &Content) -> Result<u32> {
    let mut crc = Crc::new();
    content.for_each_block(|block| {
        crc.update(block);
        Ok::<_, Error>(())
    })?;
    Ok(crc.sum())
}

/// Returns whether anything follows them.
fn skip_zeros(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let rest = input.fill_buf()?;
        match rest.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!rest.is_empty()),
            zeros => input.consume(zeros),
        }
    }
}

/// With the old name, comment, time and system. An extra field would describe the old stream.
fn gzip_header(old: &Content) -> io::Result<Vec<u8>> {
    const HAS_NAME: u8 = 8;
    const HAS_COMMENT: u8 = 16;
    let decoder = flate2::bufread::GzDecoder::new(old.reader());
    let old = decoder.header().ok_or(io::ErrorKind::InvalidData)?;
    let mut header =
        [&[0x1f, 0x8b, 8, 0][..], &old.mtime().to_le_bytes(), &[0, old.operating_system()]]
            .concat();
    for (flag, text) in [(HAS_NAME, old.filename()), (HAS_COMMENT, old.comment())] {
        let Some(text) = text else { continue };
        header[3] |= flag;
        header.extend(text.iter().chain(&[0]));
    }
    Ok(header)
}

fn deflate(plain: &Content, jobs: usize, out: &mut Spool) -> io::Result<()> {
    const PIECES_PER_THREAD: u64 = 4;
    const MAX_THREADS: usize = 16;
    let count = plain.size().div_ceil(DEFLATE_PIECE as u64).max(1);
    let piece = |index: u64| {
        let bytes =
            plain.peek(index * DEFLATE_PIECE as u64, DEFLATE_PIECE).map_err(io::Error::other)?;
        // This flush ends a piece on a whole byte, so that the next one can follow it.
        let flush = if index + 1 == count { FlushCompress::Finish } else { FlushCompress::Sync };
        let mut packed = Vec::with_capacity(bytes.len() + bytes.len() / 4 + 1024);
        let mut state = Compress::new(flate2::Compression::default(), false);
        state.compress_vec(&bytes, &mut packed, flush)?;
        let is_whole = state.total_in() == bytes.len() as u64 && packed.len() < packed.capacity();
        if is_whole { Ok(packed) } else { Err(io::Error::other("deflate ran out of room")) }
    };
    let threads = jobs.min(MAX_THREADS).min(count as usize);
    let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    let Some(Ok(pool)) = pool else {
        return (0..count).try_for_each(|index| out.write_all(&piece(index)?));
    };
    let batch = PIECES_PER_THREAD * threads as u64;
    for first in (0..count).step_by(batch as usize) {
        use rayon::prelude::*;
        let pieces = (first..count.min(first + batch)).into_par_iter().map(piece);
        let pieces: io::Result<Vec<_>> = pool.install(|| pieces.collect());
        pieces?.iter().try_for_each(|piece| out.write_all(piece))?;
    }
    Ok(())
}
