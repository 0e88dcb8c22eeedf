//! What comgr's interface asks of an ELF file, apart from the rewrite.

use hotswap::Error;
use object::LittleEndian;
use object::elf::{EM_AMDGPU, FileHeader64};
use object::read::elf::FileHeader;

type Header = FileHeader64<LittleEndian>;

pub fn isa_name(bytes: &[u8]) -> Result<String, Error> {
    let header = Header::parse(bytes).ok().filter(|it| it.e_machine(LittleEndian) == EM_AMDGPU);
    let flags = header.map_or(0, |header| header.e_flags(LittleEndian));
    let processor = match flags & 0xff {
        0x49 => "gfx1250",
        0x5a => "gfx1251",
        0x5b => "gfx12-5-generic",
        0xeb => "gfx1250-strict",
        _ => return Err(Error::WrongInput("the data is not an ELF file for gfx12.5".into())),
    };
    // The other two values mean unsupported and any.
    let feature = |name: &str, shift: u32| match flags >> shift & 3 {
        2 => format!(":{name}-"),
        3 => format!(":{name}+"),
        _ => String::new(),
    };
    Ok(format!("amdgcn-amd-amdhsa--{processor}{}{}", feature("sramecc", 10), feature("xnack", 8)))
}

/// False for a file too damaged to tell: the rewriter explains that better.
pub fn lacks_text(bytes: &[u8]) -> bool {
    let sections = Header::parse(bytes).and_then(|header| header.sections(LittleEndian, bytes));
    sections.is_ok_and(|sections| sections.section_by_name(LittleEndian, b".text").is_none())
}
