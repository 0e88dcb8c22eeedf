//! The table of container formats. None of them imports another, or the walk.

#[cfg(feature = "archives")]
mod aotriton;
mod bundle;
mod compressed_bundle;
#[cfg(feature = "archives")]
mod compressed_file;
#[cfg(feature = "archives")]
mod database;
mod escaped;
mod host;
mod kpack;
mod offload_binary;
pub mod sequence;
mod static_archive;
#[cfg(feature = "archives")]
mod tar;
#[cfg(feature = "archives")]
mod zip;

use super::content::Content;
use super::format::{ContainerFormat, SIGNATURE_SIZE};
use super::workspace::Framing;
use crate::error::Result;

static FORMATS: &[ContainerFormat] = &[
    // A tar file starts with a member's name, which could be any other's magic.
    #[cfg(feature = "archives")]
    tar::FORMAT,
    bundle::FORMAT,
    compressed_bundle::FORMAT,
    offload_binary::FORMAT,
    kpack::FORMAT,
    // This starts like an ELF file for some other machine.
    escaped::PICKLED_TEXT,
    host::FORMAT,
    static_archive::FORMAT,
    escaped::MLIR_STRING,
    #[cfg(feature = "archives")]
    zip::FORMAT,
    #[cfg(feature = "archives")]
    compressed_file::FORMAT,
    #[cfg(feature = "archives")]
    aotriton::FORMAT,
    #[cfg(feature = "archives")]
    database::FORMAT,
    #[cfg(feature = "archives")]
    database::LOG,
];

pub fn recognise(start: &[u8]) -> Option<&'static ContainerFormat> {
    FORMATS.iter().find(|format| (format.recognises)(start))
}

pub fn find(content: &Content) -> Result<Option<&'static ContainerFormat>> {
    let start = content.peek(0, SIGNATURE_SIZE)?;
    let format = recognise(&start);
    // A zip archive is read from its end, and may follow a script that runs it.
    #[cfg(feature = "archives")]
    if format.is_none() && super::fields::elf_machine(&start).is_none() && zip::ends(content)? {
        return Ok(Some(&zip::FORMAT));
    }
    Ok(format)
}

pub fn framings() -> Vec<Framing> {
    FORMATS.iter().filter_map(|format| format.framing).collect()
}
