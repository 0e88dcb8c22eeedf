//! The compressed bundles of a JAX library, read here apart from the rewriter's own reader.

use anyhow::{Context, Result, ensure};
use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

const ALIGNMENT: usize = 4096;

pub struct Bundle<'a> {
    /// With its header.
    pub bytes: &'a [u8],
    pub stream: &'a [u8],
    pub expanded_size: usize,
}

/// Those of every section whose name starts with `.hip_fatbin`.
pub fn bundles(library: &[u8]) -> Result<Vec<Bundle<'_>>> {
    let sections = FileHeader64::<LittleEndian>::parse(library)?.sections(LittleEndian, library)?;
    let mut found = Vec::new();
    for section in sections.iter() {
        if !sections.section_name(LittleEndian, section)?.starts_with(b".hip_fatbin") {
            continue;
        }
        let mut rest = section.data(LittleEndian, library)?;
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            rest = &rest[start..];
            ensure!(rest.starts_with(b"CCOB\x03\x00\x01\x00"), "not a version 3 zstd bundle");
            let bytes = &rest[..number(rest, 8)?];
            found.push(Bundle { bytes, stream: &bytes[32..], expanded_size: number(rest, 16)? });
            rest = rest.get(bytes.len().next_multiple_of(ALIGNMENT)..).unwrap_or_default();
        }
    }
    Ok(found)
}

impl Bundle<'_> {
    pub fn gfx1250_entry(&self) -> Result<Option<Vec<u8>>> {
        let (bundle, mut at) = (zstd::bulk::decompress(self.stream, self.expanded_size)?, 32);
        for _ in 0..number(&bundle, 24)? {
            let (offset, size) = (number(&bundle, at)?, number(&bundle, at + 8)?);
            at += 24 + number(&bundle, at + 16)?;
            if bundle[..at].ends_with(b"-gfx1250") {
                return Ok(Some(bundle[offset..][..size].into()));
            }
        }
        Ok(None)
    }
}

fn number(bytes: &[u8], at: usize) -> Result<usize> {
    Ok(u64::from_le_bytes(*bytes[at..].first_chunk().context("the bundle is cut short")?)
        .try_into()?)
}
