//! Finds the code objects in the files that people have, and puts rewritten ones back.
//!
//! Each format in `formats` lists its members and rebuilds itself, and knows no other. `walk` goes
//! down through them. `inventories` are members that record the hashes of others.

// Without archives, only part of what the formats share has a user.
#![cfg_attr(not(feature = "archives"), allow(dead_code))]

mod bitcode;
mod codec;
mod compare;
#[cfg(feature = "archives")]
mod compression;
mod content;
#[cfg(feature = "archives")]
mod disk;
mod fields;
#[cfg(feature = "archives")]
pub mod files;
mod format;
mod formats;
mod inventories;
mod message_pack;
mod naming;
mod paths;
mod payload;
mod position;
mod recycler;
mod run;
mod search;
mod span;
mod splice;
mod target;
mod walk;
mod workspace;

use crate::error::Result;
use crate::options::Options;
use crate::pipeline::Buffer;
use crate::report::Report;
use crate::verify::{Verification, VerifyOptions};
use content::Content;

/// Whether a file that starts with these bytes is a code object or a container that can be
/// examined. 32 of them are enough, except for a plain tar file, which takes 512. Any other file
/// can still hold code as data, which [`check`](crate::check) finds.
///
/// ```
/// assert!(hotswap::may_hold_code(b"CCOB\x03\0\x01\0"));
/// assert!(!hotswap::may_hold_code(b"#!/bin/sh\n"));
/// ```
pub fn may_hold_code(start: &[u8]) -> bool {
    payload::is_code_object(start) || formats::recognise(start).is_some()
}

/// Whether `input` is for [`rewrite`] and [`check`], and not for the pipeline alone.
pub fn takes(input: &[u8], options: &Options) -> bool {
    options.pass_through || !payload::is_code_object(input)
}

/// The output, unless it equals the input, and the report.
pub fn rewrite(input: &[u8], options: &Options) -> Result<(Option<Buffer>, Report)> {
    let (output, report) = run::rewrite(&input.into(), options, &|_| false)?;
    Ok((output.map(Content::into_buffer).transpose()?, report))
}

pub fn check(input: &[u8], options: &Options) -> Result<Report> {
    run::check(&input.into(), options, &|_| false)
}

pub fn verify(original: &[u8], rewritten: &[u8], options: &VerifyOptions) -> Result<Verification> {
    run::verify(&original.into(), &rewritten.into(), options, &|_| false)
}
