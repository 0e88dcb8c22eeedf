//! Tells formats apart by their first bytes. A file's name says nothing: a `.co` may be a bundle.

use object::elf;

pub const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_MAGIC: &[u8] = b"CCOB";
pub const OFFLOAD_MAGIC: &[u8] = b"\x10\xff\x10\xad";
pub const THIN_ARCHIVE_MAGIC: &[u8] = b"!<thin>\n";
/// 64 bits, little-endian, version 1.
const ELF_MAGIC: &[u8] = b"\x7fELF\x02\x01\x01";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// For any AMD GPU; or an ELF file that is too short to tell.
    CodeObject,
    Host,
    Bundle,
    Compressed,
    OffloadBinary,
    Kpack,
    StaticArchive,
    Bitcode,
    SpirV,
    Zip,
    Other,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Format {
        const MAGICS: [(&[u8], Format); 10] = [
            (BUNDLE_MAGIC, Format::Bundle),
            (COMPRESSED_MAGIC, Format::Compressed),
            (OFFLOAD_MAGIC, Format::OffloadBinary),
            (b"KPAK", Format::Kpack),
            (b"!<arch>\n", Format::StaticArchive),
            (THIN_ARCHIVE_MAGIC, Format::StaticArchive),
            (b"BC\xc0\xde", Format::Bitcode),
            (b"\xde\xc0\x17\x0b", Format::Bitcode),
            (b"\x03\x02\x23\x07", Format::SpirV),
            (b"PK\x03\x04", Format::Zip),
        ];
        const MACHINE: usize = 18;
        if bytes.starts_with(ELF_MAGIC) {
            let machine = bytes.get(MACHINE..).and_then(<[u8]>::first_chunk);
            return match machine.copied().map(u16::from_le_bytes) {
                None | Some(elf::EM_AMDGPU) => Format::CodeObject,
                Some(elf::EM_CUDA) => Format::Other,
                Some(_) => Format::Host,
            };
        }
        match MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
            // These magics are letters. Text has no zero where the version's second byte is.
            Some((_, Format::Compressed | Format::Kpack))
                if bytes.get(5).is_some_and(|&it| it != 0) =>
            {
                Format::Other
            }
            found => found.map_or(Format::Other, |&(_, format)| format),
        }
    }

    pub fn is_container(self) -> bool {
        use Format::*;
        matches!(self, Host | Bundle | Compressed | OffloadBinary | Kpack | StaticArchive)
    }
}

/// Whether a file that starts with these bytes may hold machine code that can be examined, and so
/// is worth reading whole. 32 of them are enough.
///
/// ```
/// assert!(hotswap::may_hold_code(b"CCOB\x03\0\x01\0"));
/// assert!(!hotswap::may_hold_code(b"#!/bin/sh\n"));
/// ```
pub fn may_hold_code(start: &[u8]) -> bool {
    let format = Format::of(start);
    format == Format::CodeObject || format.is_container()
}
