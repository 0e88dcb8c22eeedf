//! A rewrite from one data object to a new one.

use crate::data::{self, Bytes, Handle, Kind};
use crate::elf;
use crate::status::{IS_VERBOSE, invalid};
use hotswap::{Detail, Error, Options};
use hotswap_boundary::{log, summary, warnings};
use std::sync::Arc;

const ENTRY_TRAMPOLINES: u64 = 1;
const STRICT_MODE: u64 = 2;

pub fn executable(input: Handle, source: &str, target: &str, flags: u64) -> Result<Handle, Error> {
    if flags & !(ENTRY_TRAMPOLINES | STRICT_MODE) != 0 {
        return Err(invalid("the options hold an unknown flag"));
    }
    let options = Options::new()
        .detail(Detail::Counts)
        .keep_launch_limits(true)
        .isa(source, target)?
        .entry_trampolines(flags & ENTRY_TRAMPOLINES != 0)
        .strict_mode(flags & STRICT_MODE != 0);
    let input = data::get(input)?;
    if input.kind != Kind::EXECUTABLE {
        return Err(invalid("the input's kind is not EXECUTABLE"));
    }
    let input = input.bytes()?;
    if elf::lacks_text(&input) {
        return Err(Error::WrongInput("the input has no .text section".into()));
    }
    let rewritten = hotswap::rewrite_object(&input, &options)?;
    if *IS_VERBOSE {
        warnings(rewritten.report()).for_each(|warning| log("warning: ", &warning));
        log("", &summary(&rewritten));
    }
    let output = match rewritten.is_changed() {
        true => Arc::new(Bytes::Rewritten(rewritten.into_owned())),
        false => input.clone(),
    };
    data::create(Kind::EXECUTABLE, Some(output))
}
