//! Memory, and the instructions that reach it.

use super::syntax::{Instruction, M0, Operand};
use super::wave::{DST, Wave};
use super::{Event, Image};
use rustc_hash::FxHashMap as HashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Lds,
    /// Of one lane.
    Scratch(usize),
}

/// Holds whole words. What was never written and is not in the image is unknown.
pub struct Memory<'a> {
    image: &'a Image,
    pub base: u64,
    written: HashMap<(Space, u64), Option<u32>>,
    pub scratch_used: u64,
}

impl<'a> Memory<'a> {
    pub fn new(image: &'a Image, base: u64) -> Self {
        let mut memory = Memory { image, base, written: HashMap::default(), scratch_used: 0 };
        for &place in &image.relocated {
            let pointer = base + image.u64_at(place);
            memory.write(Space::Global, base + place, Some(pointer as u32));
            memory.write(Space::Global, base + place + 4, Some((pointer >> 32) as u32));
        }
        memory
    }

    fn read(&self, space: Space, address: u64) -> Option<u32> {
        self.written.get(&(space, address)).copied().unwrap_or_else(|| {
            let offset = address.checked_sub(self.base).filter(|_| space == Space::Global)?;
            let bytes = self.image.memory.get(offset as usize..)?.first_chunk()?;
            Some(u32::from_le_bytes(*bytes))
        })
    }

    pub fn write(&mut self, space: Space, address: u64, word: Option<u32>) {
        if let Space::Scratch(_) = space {
            self.scratch_used = self.scratch_used.max(address + 4);
        }
        self.written.insert((space, address), word);
    }
}

impl Wave<'_> {
    pub fn load_scalar(&mut self, it: &Instruction) {
        let Operand::Sgprs(first, count) = it.operands[0] else { return };
        let scale = if it.has("scale_offset") { 4 * count as u64 } else { 1 };
        let offset = match it.operands[2] {
            Operand::Other => Some(0),
            Operand::Constant(offset) => Some(offset),
            register => self.scalar(register).map(|index| index * scale),
        };
        let start = self.scalar(it.operands[1]).zip(offset);
        let start =
            start.map(|(base, by)| base.wrapping_add(by).wrapping_add(it.value_of("offset")));
        for index in 0..count {
            let address = start.filter(|_| it.name.starts_with("s_load_b"));
            self.sgprs[first + index] =
                address.and_then(|at| self.memory.read(Space::Global, at + 4 * index as u64));
        }
        if it.name == "s_load_b32" {
            self.events.extend(self.sgprs[first].map(Event::Loaded));
        }
    }

    /// A global, flat, cluster or scratch load or store of whole words.
    pub fn access(&mut self, it: &Instruction) -> Result<(), &'static str> {
        let is_store = it.name.contains("_store_");
        let (data, vaddr) =
            (it.operands[usize::from(is_store)], it.operands[usize::from(!is_store)]);
        let Operand::Vgprs(_, count) = data else { return Err("no data") };
        let scale = if it.has("scale_offset") { 4 * count as u64 } else { 1 };
        let saddr = it.operands.get(2).filter(|&&it| it != Operand::Other);
        let is_scratch = it.name.starts_with("scratch_");
        for lane in self.active_lanes()? {
            let by = if vaddr == Operand::Other { Some(0) } else { self.vector(vaddr, 0, lane) };
            let start = saddr.map_or(Some(0), |&it| self.scalar(it)).zip(by);
            let start =
                start.map(|(base, by)| (base + by * scale).wrapping_add(it.value_of("offset")));
            let space = if is_scratch { Space::Scratch(lane) } else { Space::Global };
            for index in 0..count {
                let address = start.map(|start| start + 4 * index as u64);
                if !is_store {
                    let word = address.and_then(|at| self.memory.read(space, at));
                    *self.vgpr(data, DST, index, lane) = word;
                    continue;
                }
                let address = address.ok_or("a store to an unknown address")?;
                let word = *self.vgpr(data, 1, index, lane);
                self.memory.write(space, address, word);
                self.stored.extend((lane == 0 && !is_scratch).then_some((address, word)));
            }
        }
        Ok(())
    }

    /// An LDS load, store or exchange. It reads all its inputs before it writes a result.
    pub fn access_lds(&mut self, it: &Instruction) -> Result<(), &'static str> {
        let name = it.name.as_str();
        let words: usize =
            name.rsplit("_b").next().and_then(|it| it.parse().ok()).unwrap_or(32) / 32;
        let unit = 4 * words as u64 * if name.contains("stride64") { 64 } else { 1 };
        let offsets = match name.contains("2addr") {
            true => vec![it.value_of("offset0") * unit, it.value_of("offset1") * unit],
            false => vec![it.value_of("offset")],
        };
        if name.starts_with("ds_load") {
            self.events.extend(offsets.iter().map(|&offset| Event::Lds(offset)));
        }
        let (result, sources) = it.operands.split_at(usize::from(!name.starts_with("ds_store_")));
        let (vaddr, data) = sources.split_at(usize::from(!name.contains("addtid")));
        let parts = || (0..offsets.len()).flat_map(|half| (0..words).map(move |word| (half, word)));
        for lane in self.active_lanes()? {
            let start = match vaddr {
                [vaddr] => self.vector(*vaddr, 0, lane),
                _ => self.sgprs[M0].map(|m0| u64::from(m0 & 0xf_ffff) + 4 * lane as u64),
            };
            let address =
                |(half, word): (usize, usize)| Some(start? + offsets[half] + 4 * word as u64);
            let old: Vec<_> =
                parts().map(|at| self.memory.read(Space::Lds, address(at)?)).collect();
            for (half, word) in parts().filter(|_| !data.is_empty()) {
                let value = *self.vgpr(data[half], 1 + half, word, lane);
                match address((half, word)) {
                    Some(address) => self.memory.write(Space::Lds, address, value),
                    None => self.memory.written.retain(|(space, _), _| *space != Space::Lds),
                }
            }
            for (index, word) in old.into_iter().enumerate().filter(|_| !result.is_empty()) {
                *self.vgpr(result[0], DST, index, lane) = word;
            }
        }
        Ok(())
    }
}
