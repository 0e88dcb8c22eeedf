//! The compression methods that containers use.

use crate::error::{Error, Result, malformed};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

/// What clang and kpack use.
const ZSTD_LEVEL: i32 = 3;

#[derive(Clone, Copy)]
pub enum Codec {
    Zlib,
    Zstd,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    malformed(format!("the compressed data cannot be decompressed: {why}"))
}

fn zstd_damaged(code: usize) -> Error {
    damaged(zstd_safe::get_error_name(code))
}

impl Codec {
    /// Refuses a size that `stream` cannot expand to, before anyone allocates that much.
    pub fn require_plausible(self, stream: &[u8], size: u64) -> Result<()> {
        let (best_ratio, stated) = match self {
            Codec::Zlib => (1032, None),
            Codec::Zstd => (1 << 15, zstd_size(stream)),
        };
        if stated.is_some_and(|stated| stated > size) || size / best_ratio > stream.len() as u64 {
            return Err(damaged(format!("it does not hold the {size} bytes that are declared")));
        }
        Ok(())
    }

    /// The length of the stream that `bytes` start with.
    pub fn stream_size(self, bytes: &[u8]) -> Result<usize> {
        let Codec::Zlib = self else {
            return zstd_safe::find_frame_compressed_size(bytes).map_err(zstd_damaged);
        };
        let mut reader = flate2::bufread::ZlibDecoder::new(bytes);
        std::io::copy(&mut reader, &mut std::io::sink()).map_err(damaged)?;
        Ok(reader.total_in() as usize)
    }

    /// The stream must fill `output` exactly.
    pub fn decompress(self, stream: &[u8], output: &mut [u8]) -> Result<()> {
        let size = match self {
            Codec::Zstd => {
                let mut context = DCtx::try_create().ok_or(Error::OutOfMemory(output.len()))?;
                Some(context.decompress(output, stream).map_err(zstd_damaged)?)
            }
            Codec::Zlib => {
                let mut state = Decompress::new(true);
                // One call takes at most 4 GiB each way.
                loop {
                    let (read, written) = (state.total_in() as usize, state.total_out() as usize);
                    let (from, to) = (&stream[read..], &mut output[written..]);
                    match state.decompress(from, to, FlushDecompress::None).map_err(damaged)? {
                        Status::StreamEnd => break Some(state.total_out() as usize),
                        Status::BufError => break None,
                        Status::Ok => {}
                    }
                }
            }
        };
        if size != Some(output.len()) {
            return Err(damaged(format!("it does not hold the {} bytes declared", output.len())));
        }
        Ok(())
    }

    /// The compressed form of `bytes`, after `header` bytes of zeros.
    pub fn compress(self, bytes: &[u8], header: usize) -> Result<Vec<u8>> {
        // Only the part that is written to takes up memory.
        let room = header + bytes.len() + bytes.len() / 8 + 1024;
        let mut output = Vec::new();
        output.try_reserve_exact(room).map_err(|_| Error::OutOfMemory(room))?;
        output.resize(header, 0);
        match self {
            Codec::Zlib => zlib_append(bytes, &mut output),
            Codec::Zstd => zstd_append(bytes, &mut output),
        }
        .ok_or(Error::OutOfMemory(room))?;
        output.shrink_to_fit();
        Ok(output)
    }
}

/// The size that a zstd frame says it expands to.
pub fn zstd_size(frame: &[u8]) -> Option<u64> {
    zstd_safe::get_frame_content_size(frame).ok().flatten()
}

fn zlib_append(bytes: &[u8], output: &mut Vec<u8>) -> Option<()> {
    const STEP: usize = 1 << 30;
    let mut state = Compress::new(Compression::default(), true);
    loop {
        let rest = &bytes[state.total_in() as usize..];
        let flush = if rest.len() > STEP { FlushCompress::None } else { FlushCompress::Finish };
        match state.compress_vec(&rest[..rest.len().min(STEP)], output, flush).ok()? {
            Status::StreamEnd => return Some(()),
            Status::BufError => return None,
            Status::Ok => {}
        }
    }
}

fn zstd_append(bytes: &[u8], output: &mut Vec<u8>) -> Option<()> {
    let mut context = CCtx::try_create()?;
    context.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL)).ok()?;
    // A bundle holds one program for many GPUs, megabytes apart. Only this finds those repeats.
    context.set_parameter(CParameter::EnableLongDistanceMatching(true)).ok()?;
    let mut end = std::io::Cursor::new(output);
    end.set_position(end.get_ref().len() as u64);
    context.compress2(&mut end, bytes).ok().map(|_| ())
}
