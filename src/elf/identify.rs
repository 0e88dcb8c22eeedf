//! Tells a code object from the things that people pass by mistake.

use super::{Header, LE};
use crate::error::{Error, Result, malformed};
use crate::processor::Processor;
use object::{elf, pod};

const OS_ABI_HSA: u8 = 64;

pub fn header(bytes: &[u8]) -> Result<(&Header, Processor)> {
    let wrong = |what: &str| Err(Error::WrongInput(format!("the input is {what}")));
    if !bytes.starts_with(&elf::ELFMAG) {
        return wrong(other_format(bytes));
    }
    let Ok((header, _)) = pod::from_bytes::<Header>(bytes) else {
        return Err(malformed(format!(
            "the file is truncated: {} bytes hold no ELF header",
            bytes.len()
        )));
    };
    let ident = &header.e_ident;
    if (ident.class, ident.data) != (elf::ELFCLASS64, elf::ELFDATA2LSB) {
        return wrong("a 32-bit or big-endian ELF file, not an AMD GPU code object");
    }
    match header.e_machine.get(LE) {
        elf::EM_AMDGPU => {}
        elf::EM_CUDA => return wrong("an NVIDIA GPU's object, not an AMD GPU code object"),
        _ => return wrong("a host program or library, not a bare code object"),
    }
    let machine = header.e_flags.get(LE) as u8;
    let Some(processor) = Processor::from_machine(machine) else {
        return wrong(&format!(
            "a code object for another GPU ({}), not for gfx1250",
            gpu_name(machine)
        ));
    };
    match header.e_type.get(LE) {
        elf::ET_REL => wrong("an unlinked object (.o); link it first, with `ld.lld -shared`"),
        elf::ET_DYN | elf::ET_EXEC if ident.os_abi == OS_ABI_HSA => Ok((header, processor)),
        elf::ET_DYN | elf::ET_EXEC => wrong("a code object for another runtime than HSA"),
        _ => wrong("an ELF file that cannot be loaded, such as a core dump"),
    }
}

fn other_format(bytes: &[u8]) -> &'static str {
    const BUNDLE: &str = "an offload bundle, not a bare code object";
    const BITCODE: &str = "LLVM bitcode, which holds no machine code; compile and link it first";
    const MAGICS: [(&[u8], &str); 9] = [
        (b"BC\xc0\xde", BITCODE),
        (b"\xde\xc0\x17\x0b", BITCODE),
        (b"__CLANG_OFFLOAD_BUNDLE__", BUNDLE),
        (b"CCOB", BUNDLE),
        (b"\x10\xff\x10\xad", "an LLVM offload binary, not a bare code object"),
        (b"KPAK", "a kpack archive, not a bare code object"),
        (b"PK\x03\x04", "a zip archive or a wheel; unpack it, and give the folder"),
        (b"\x03\x02\x23\x07", "SPIR-V, which holds no machine code"),
        (b"!<arch>\n", "a static archive, not a linked code object"),
    ];
    let start = &bytes[..bytes.len().min(4096)];
    let is_text = start.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace());
    match MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        Some((_, name)) => name,
        None if bytes.is_empty() => "empty",
        None if elf::ELFMAG.starts_with(bytes) => "a truncated ELF file",
        None if is_text || bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") => {
            "text, such as assembly source; assemble and link it first, with \
             `clang -target amdgcn-amd-amdhsa -mcpu=gfx1250 -nostdlib`"
        }
        None => "not an ELF file",
    }
}

fn gpu_name(machine: u8) -> String {
    match machine {
        0x2c => "gfx900",
        0x2f => "gfx906",
        0x30 => "gfx908",
        0x36 => "gfx1030",
        0x3f => "gfx90a",
        0x41 => "gfx1100",
        0x46 => "gfx1101",
        0x48 => "gfx1200",
        0x4a => "gfx1151",
        0x4c => "gfx942",
        0x4e => "gfx1201",
        0x4f => "gfx950",
        _ => return format!("machine {machine:#04x}"),
    }
    .into()
}
