//! A code object that is spelled as text. It is only examined, and no pickle is ever loaded.

use crate::container::format::{ContainerFormat, Member, Opened, Opener, ReadOnly, Role};
use crate::container::workspace::{Framing, Workspace};
use crate::elf::{Header, LE, Section};
use crate::error::{Error, Result};
use object::{elf, pod};

/// A string of MLIR or LLVM's text form, as in FlyDSL's cache.
pub const MLIR_STRING: ContainerFormat = ContainerFormat {
    recognises: |start| start.starts_with(MLIR_MAGIC),
    framing: Some(framing(MLIR_MAGIC, |text| measure(text, mlir_byte))),
    is_file: false,
    open: Opener::Loaded(|text, workspace| open(text, mlir_byte, workspace)),
};

/// Pickle's protocol 2, which PyTorch saves with, stores each byte as a character in UTF-8.
pub const PICKLED_TEXT: ContainerFormat = ContainerFormat {
    recognises: |start| {
        start.starts_with(&PICKLED_MAGIC[..8]) && start.get(18..20) == Some("\u{e0}".as_bytes())
    },
    framing: Some(framing(PICKLED_MAGIC, |text| measure(text, utf8_byte))),
    is_file: false,
    open: Opener::Loaded(|text, workspace| open(text, utf8_byte, workspace)),
};

const MLIR_MAGIC: &[u8] = br"\7FELF\02\01\01@";
const PICKLED_MAGIC: &[u8] = b"\x7fELF\x02\x01\x01\x40";
const ADVICE: &str = "B0 code is stored as text, as in FlyDSL's cache or a pickle, and cannot be \
                      changed there; run the program with --run";

/// The first byte that a text spells, and the length of its spelling.
type Decoder = fn(&[u8]) -> Option<(u8, usize)>;

const fn framing(magic: &'static [u8], measure: fn(&[u8]) -> Result<(usize, u64)>) -> Framing {
    Framing { magic, noun: "string", alignment: 1, measure, ids: |_| Vec::new() }
}

fn mlir_byte(text: &[u8]) -> Option<(u8, usize)> {
    let digit = |&digit: &u8| char::from(digit).to_digit(16);
    match text {
        [b'\\', byte @ (b'\\' | b'"'), ..] => Some((*byte, 2)),
        [b'\\', high, low, ..] => Some(((digit(high)? << 4 | digit(low)?) as u8, 3)),
        [b'"' | b'\\', ..] | [] => None,
        [byte, ..] => Some((*byte, 1)),
    }
}

fn utf8_byte(text: &[u8]) -> Option<(u8, usize)> {
    match *text {
        [byte @ ..0x80, ..] => Some((byte, 1)),
        [high @ (0xc2 | 0xc3), low @ 0x80..0xc0, ..] => Some((high << 6 | low & 0x3f, 2)),
        _ => None,
    }
}

/// Each byte, and where its spelling ends.
fn decoded(text: &[u8], decode: Decoder) -> impl Iterator<Item = (u8, usize)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (byte, length) = decode(&text[end..])?;
        end += length;
        Some((byte, end))
    })
}

/// The text goes as far as the object's section headers, or until it stops making sense.
fn measure(text: &[u8], decode: Decoder) -> Result<(usize, u64)> {
    let start: Vec<_> = decoded(text, decode).take(size_of::<Header>()).map(|it| it.0).collect();
    let header = pod::from_bytes::<Header>(&start).ok().map(|(header, _)| header);
    let header = header.filter(|header| header.e_machine.get(LE) == elf::EM_AMDGPU);
    let header =
        header.ok_or_else(|| Error::WrongInput("the text spells no code object".into()))?;
    let table_size = usize::from(header.e_shnum.get(LE)) * size_of::<Section>();
    let size = (header.e_shoff.get(LE) as usize).saturating_add(table_size).max(start.len());
    let end = decoded(text, decode).take(size).last().map_or(0, |(_, end)| end);
    Ok((end, end as u64))
}

fn open<'a>(text: &'a [u8], decode: Decoder, _: &Workspace) -> Result<Opened<'a>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(text.len()).map_err(|_| Error::OutOfMemory(text.len()))?;
    bytes.extend(decoded(text, decode).map(|(byte, _)| byte));
    Ok(Opened::new(vec![Member::new("", Role::Guess, bytes).frozen(ADVICE)], ReadOnly))
}
