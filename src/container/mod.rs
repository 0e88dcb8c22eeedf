//! Finds the code objects in the files that people have, and puts rewritten ones back.
//!
//! Each format has one `visit` function. It hands its payloads back to the [`Walk`], and returns its
//! own new bytes if any of them changed.

mod bundle;
mod codec;
mod compare;
mod compressed;
mod embedded;
mod fields;
mod format;
mod host;
mod kpack;
mod offload_binary;
mod payload;
mod recycler;
mod sequence;
mod splice;
mod static_archive;
mod target;
mod walk;

pub use compare::verify;
pub use format::may_hold_code;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::pipeline::Buffer;
use crate::report::Report;
use format::Format;
use walk::{Purpose, Walk};

/// Whether `input` is for [`rewrite`] and [`check`], and not for the pipeline to take or name.
pub fn takes(input: &[u8], options: &Options) -> bool {
    options.pass_through || Format::of(input).is_container()
}

/// The output, unless it equals the input, and the report.
pub fn rewrite(input: &[u8], options: &Options) -> Result<(Option<Buffer>, Report)> {
    let (output, found) = Walk::run(input, options, Purpose::Rewrite)?;
    if !found.failures.is_empty() {
        return Err(Error::Unfixable(found.failures));
    }
    let size = (input.len() as u64, Some(output.as_deref().unwrap_or(input).len() as u64));
    Ok((output, Report { objects: found.objects, skipped: found.skipped, size }))
}

pub fn check(input: &[u8], options: &Options) -> Result<Report> {
    let (_, found) = Walk::run(input, options, Purpose::Check)?;
    Ok(Report { objects: found.objects, skipped: found.skipped, size: (input.len() as u64, None) })
}
