//! Loads and stores of whole dwords, over the image as the loader leaves it.

use super::machine::Machine;
use crate::address::Address;
use crate::inst::{Class, Family, Field, Inst, MOVES_DWORDS, MULTICASTS, Modifier, sign_extend_24};
use crate::verify::model::{Chip, LANES, MULTICAST_MASK, NoResult, in_lane, mix};

impl Machine<'_> {
    fn dword(&self, address: u64) -> u32 {
        let at = Address(address);
        let in_image = || match self.graph.relocation_over(at) {
            Some((place, target)) => Some((target?.0 >> (8 * ((at - place) & 4))) as u32),
            None => Some(u32::from_le_bytes(*self.graph.object.loaded(at, 4)?.first_chunk()?)),
        };
        // An arbitrary address can hit the headers or the code, which differ and are no data.
        let is_data = self.graph.object.sections.iter().any(|section| {
            use crate::elf::LE;
            let is_program = section.sh_type.get(LE) == object::elf::SHT_PROGBITS
                && section.sh_addr.get(LE) != 0;
            is_program && address.wrapping_sub(section.sh_addr.get(LE)) < section.sh_size.get(LE)
        });
        // Half are small, so that loops whose bounds are loaded can end.
        let any = mix(self.wave.seed, address);
        let any = if any >> 63 == 0 { any as u32 } else { 1 + any as u32 % 40 };
        self.memory
            .get(&address)
            .copied()
            .or_else(|| is_data.then(in_image).flatten())
            .unwrap_or(any)
    }

    pub(super) fn access_memory(&mut self, inst: &Inst) -> Result<(), NoResult> {
        let (wave, info) = (&self.wave, inst.info());
        if info.flags & MULTICASTS != 0 && wave.chip == Chip::A0 && wave.m0() & MULTICAST_MASK != 0
        {
            return Err(NoResult::Fault("the load's multicast mask is not zero"));
        }
        if info.flags & MOVES_DWORDS == 0 || info.family == Family::Vbuffer {
            return Err(NoResult::Unmodelled);
        }
        let (base, index, target) = match info.class {
            Class::Smem => (Field::Sbase, Field::Soffset, Field::Sdata),
            _ => (Field::Saddr, Field::Vaddr, Field::Vdst),
        };
        let (base, indices) = (wave.read_uniform(inst, base)?, wave.read(inst, index)?);
        let stored = wave.read(inst, Field::Vsrc)?;
        let count = info.operand(target).map_or(stored.len(), |it| inst.width(it).into());
        let scale = if inst.modifier(Modifier::ScaleOffset) == 1 { 4 * count as u64 } else { 1 };
        let offset = sign_extend_24(inst.modifier(Modifier::Offset));
        let lanes: Vec<_> =
            if info.class == Class::Smem { vec![0] } else { wave.active_lanes().collect() };
        let (mut loaded, mut words) = (vec![[0; LANES]; count], Vec::new());
        for lane in lanes {
            let start = base
                .wrapping_add(in_lane(&indices, lane).wrapping_mul(scale))
                .wrapping_add_signed(offset.into());
            for (dword, result) in loaded.iter_mut().enumerate() {
                let address = start.wrapping_add(4 * dword as u64);
                match (info.family == Family::Vscratch, stored.get(dword).map(|lanes| lanes[lane]))
                {
                    (true, Some(value)) => _ = self.stack.insert((address as u32, lane), value),
                    (true, None) => {
                        result[lane] = self.stack.get(&(address as u32, lane)).copied().unwrap_or(0)
                    }
                    (false, Some(value)) => {
                        self.memory.insert(address, value);
                        words.extend([address as u32, (address >> 32) as u32, value]);
                    }
                    (false, None) => result[lane] = self.dword(address),
                }
            }
        }
        if !words.is_empty() {
            self.event("a store", words);
        }
        self.wave.write(inst, target, &loaded, self.wave.exec())
    }
}
