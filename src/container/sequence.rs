//! Bundles and offload binaries that lie end to end with zeros between, as linkers leave them.
//! A file with one of them is a sequence of one.

use super::fields::Fields;
use super::format::Format;
use super::splice::Splice;
use super::walk::{Found, Walk};
use super::{bundle, compressed, offload_binary};
use crate::error::{Error, Result};
use crate::pipeline::Buffer;
use crate::report::SkippedKind;
use std::ops::Range;

const UNKNOWN_BYTES: &str = "these bytes are in no known format, and may hide GPU code";

pub struct Member {
    pub range: Range<usize>,
    /// Its size once it is decompressed.
    pub expanded: u64,
    /// False for the rest of the bytes, from a member whose format or version is unknown.
    pub is_known: bool,
}

impl Member {
    /// The one at `start`. It is delimited by its own header: a magic can occur by chance.
    pub fn at(bytes: &[u8], start: usize) -> Result<Member> {
        let rest = &bytes[start..];
        let plain = |size: usize| (size, size as u64);
        let sizes = match Format::of(rest) {
            Format::Bundle => bundle::size(rest).map(plain),
            Format::OffloadBinary => offload_binary::size(rest).map(plain),
            Format::Compressed => compressed::sizes(rest),
            _ => Err(Error::WrongInput(UNKNOWN_BYTES.into())),
        };
        match sizes {
            Ok((size, expanded)) => {
                Ok(Member { range: start..start + size, expanded, is_known: true })
            }
            Err(Error::WrongInput(_)) => {
                Ok(Member { range: start..bytes.len(), expanded: 0, is_known: false })
            }
            Err(error) => Err(error),
        }
    }

    pub fn visit(&self, walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
        let bytes = &bytes[self.range.clone()];
        match visit_one(walk, bytes, found) {
            Err(Error::WrongInput(why)) if !self.is_known => {
                walk.skip(SkippedKind::UnknownFormat, why, found);
                walk.keep(bytes, found);
                Ok(None)
            }
            result => result,
        }
    }
}

/// The members from `start` to the end of `bytes`.
pub fn members(bytes: &[u8], mut start: usize) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    while let Some(zeros) = bytes[start..].iter().position(|&byte| byte != 0) {
        let member = Member::at(bytes, start + zeros);
        let member = member.map_err(|error| match start + zeros {
            0 => error,
            offset => error.within(&format!("offset {offset:#x}")),
        });
        start = members.push_mut(member?).range.end;
        Fields::new("sequence of bundles", bytes).count(members.len() as u64)?;
    }
    Ok(members)
}

fn visit_one(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    match Format::of(bytes) {
        Format::Bundle => bundle::visit(walk, bytes, found),
        Format::Compressed => compressed::visit(walk, bytes, found),
        Format::OffloadBinary => offload_binary::visit(walk, bytes, found),
        _ => Err(Error::WrongInput(UNKNOWN_BYTES.into())),
    }
}

pub fn visit(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    let members: Vec<_> = members(bytes, 0)?.into_iter().enumerate().collect();
    let (noun, alignment) = match Format::of(bytes) {
        Format::OffloadBinary => ("binary", offload_binary::ALIGNMENT),
        _ => ("bundle", bundle::ALIGNMENT),
    };
    let outputs = match &members[..] {
        [(_, only)] if only.range.end == bytes.len() => return visit_one(walk, bytes, found),
        [(_, only)] => vec![only.visit(walk, bytes, found)?],
        _ => walk.each(
            &members,
            |(_, member)| member.expanded,
            found,
            |walk, (index, member), found| {
                walk.within(&format!("{noun} {index}"), |walk| member.visit(&walk, bytes, found))
            },
        )?,
    };
    let edits = members.iter().zip(&outputs);
    let edits =
        edits.filter_map(|((_, member), new)| Some((member.range.clone(), new.as_deref()?)));
    Splice::new(bytes, edits, alignment).map(|splice| splice.bytes(walk.buffers)).transpose()
}
