//! The part of a CIE that says how its FDEs are encoded. `gimli` would refuse the augmentation
//! strings of AMD's extensions.

use super::bytes::{ADDRESS_SIZE, DwarfReader, DwarfWriter};
use super::{DAMAGED, Obstacle, Result};
use crate::address::Address;
use gimli::{DwEhPe, Reader as _};

pub struct Cie {
    /// The unit in which frames advance, in bytes.
    pub step: u64,
    pub pointers: PointerEncoding,
    pub has_augmentation_data: bool,
}

impl Cie {
    /// `body` begins at the version.
    pub fn read(mut body: DwarfReader) -> Result<Cie> {
        let (version, augmentation) = (body.read_u8()?, body.read_null_terminated_slice()?);
        match version {
            1 | 3 => {}
            4 if [body.read_u8()?, body.read_u8()?] == [ADDRESS_SIZE, 0] => {}
            _ => return Err(DAMAGED),
        }
        let step = body.read_uleb128()?;
        let _data_alignment = body.read_sleb128()?;
        let _return_column =
            if version == 1 { body.read_u8()?.into() } else { body.read_uleb128()? };
        let has_augmentation_data = augmentation.starts_with(b"z");
        let mut cie = Cie { step, pointers: PointerEncoding::ABSOLUTE, has_augmentation_data };
        // A vendor's name and version, such as `[llvm:v0.0]`, bring no data.
        for letter in augmentation.iter().take_while(|&&letter| letter != b'[') {
            match letter {
                b'z' => body.skip_leb128()?,
                b'R' => cie.pointers = PointerEncoding::new(DwEhPe(body.read_u8()?))?,
                b'S' => {}
                _ => return Err(Obstacle("a CIE has a personality, or an unknown augmentation")),
            }
        }
        Ok(cie)
    }
}

#[derive(Clone, Copy)]
pub struct PointerEncoding {
    pub size: u8,
    pub is_relative: bool,
}

impl PointerEncoding {
    const ABSOLUTE: Self = PointerEncoding { size: ADDRESS_SIZE, is_relative: false };
    pub const RELATIVE: Self = PointerEncoding { size: 4, is_relative: true };

    fn new(encoding: DwEhPe) -> Result<Self> {
        let unknown = Obstacle("a CIE has an unknown encoding of addresses");
        let size = match encoding.format() {
            gimli::DW_EH_PE_sdata4 => 4,
            gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => 8,
            _ => return Err(unknown),
        };
        match encoding.application() {
            _ if encoding.is_indirect() => Err(unknown),
            gimli::DW_EH_PE_absptr => Ok(PointerEncoding { size, is_relative: false }),
            gimli::DW_EH_PE_pcrel => Ok(PointerEncoding { size, is_relative: true }),
            _ => Err(unknown),
        }
    }

    fn base(self, here: Address) -> Address {
        if self.is_relative { here } else { Address(0) }
    }

    pub fn read(self, here: Address, from: &mut DwarfReader) -> Result<Address> {
        let distance = if self.size == 4 { from.read_i32()?.into() } else { from.read_i64()? };
        Ok(self.base(here).offset(distance))
    }

    pub fn write(self, here: Address, target: Address, bytes: &mut Vec<u8>) -> Result<()> {
        let distance = target - self.base(here);
        if self.size == 4 && i32::try_from(distance).is_err() {
            return Err(Obstacle("a frame's code is too far away"));
        }
        bytes.uint(distance as u64, self.size);
        Ok(())
    }
}
