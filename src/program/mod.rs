//! Finds out which bytes of an object are code, and what that code does with addresses. No later
//! stage can name any other byte as an instruction. `docs/analysis.md` has the method.

mod arguments;
mod assemble;
mod candidates;
mod discover;
mod function;
mod locks;
mod marks;
mod memory;
mod pointers;
mod prologue;
mod ranges;
mod search;
mod seeds;
mod stops;
mod text;
mod trace;
mod values;

pub use discover::discover;
pub use function::{Defect, Entry, Function, Lock, Pointer, Prefetch};
pub use marks::{MarkTable, Marks};
pub use prologue::has_prologue;
pub use ranges::gaps;
pub use text::{InstId, Text};

use crate::address::Address;
use crate::inst::Op;
use std::ops::Range;

pub struct Program<'a> {
    pub text: Text<'a>,
    /// By address. Their spans do not overlap.
    pub functions: Vec<Function>,
    /// Where each starts. A search of this list stays in the cache.
    starts: Vec<InstId>,
    /// The bytes of the executable sections that may be read, and so stay as and where they are.
    /// Sorted. What is neither these nor in a function is padding.
    pub data: Vec<Range<InstId>>,
    /// (caller, callee), by index. One more node, after the functions, stands for every pointer.
    pub calls: Vec<(usize, usize)>,
}

impl<'a> Program<'a> {
    /// For a rewrite that has no rule to apply: all of the code counts as data.
    pub fn unexamined(object: &crate::elf::CodeObject<'a>) -> Self {
        let text = Text::new(object);
        Program {
            functions: Vec::new(),
            starts: Vec::new(),
            data: text.sections().collect(),
            calls: Vec::new(),
            text,
        }
    }

    /// The index of the function whose span holds `id`.
    pub fn function_at(&self, id: InstId) -> Option<usize> {
        let index = self.starts.partition_point(|&start| start <= id).checked_sub(1)?;
        (id < self.functions[index].span.end).then_some(index)
    }

    pub fn function_of(&self, address: Address) -> Option<usize> {
        self.function_at(self.text.position(address)?)
    }

    pub fn data_within(&self, range: Range<InstId>) -> &[Range<InstId>] {
        let later = &self.data[self.data.partition_point(|data| data.end <= range.start)..];
        &later[..later.partition_point(|data| data.start < range.end)]
    }

    /// The instruction with which a pointer to `address`, stored by the loader, has to move.
    pub fn followed_by_pointers(&self, address: Address) -> Option<InstId> {
        let id = self.text.id(address)?;
        let function = &self.functions[self.function_at(id)?];
        (function.entry_at(id).is_some() && function.rare().anchors.binary_search(&id).is_err())
            .then_some(id)
    }
}

fn index_at(functions: &[Function], id: InstId) -> Option<usize> {
    let index = functions.partition_point(|function| function.span.start <= id).checked_sub(1)?;
    (id < functions[index].span.end).then_some(index)
}

/// Whether this is a word with which compilers and linkers pad code.
pub fn is_padding(word: &[u8; 4]) -> bool {
    let word = u32::from_le_bytes(*word);
    (word == Op::S_NOP.word()) | (word == Op::S_CODE_END.word()) | (word == 0)
}
