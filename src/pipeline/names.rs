//! Finds the function that an address belongs to. Addresses mostly come in order.

use crate::address::Address;
use crate::elf::limits::NameReader;
use crate::elf::{CodeObject, LE, Strings};
use crate::options::Selection;
use object::elf;
use std::ops::Range;
use std::sync::Arc;

pub struct Names<'a> {
    object: &'a CodeObject<'a>,
    /// By address.
    functions: Vec<(Address, Strings<'a>, u32)>,
    reader: NameReader,
    /// The last answer, and the addresses for which it holds.
    last: Option<(Range<Address>, Arc<str>)>,
}

impl<'a> Names<'a> {
    pub fn new(object: &'a CodeObject<'a>) -> Self {
        let has_functions =
            object.code_symbols().any(|(symbol, _)| symbol.st_type() == elf::STT_FUNC);
        let symbols = object
            .code_symbols()
            .filter(|(symbol, _)| symbol.st_type() == elf::STT_FUNC || !has_functions);
        let mut functions: Vec<_> = symbols
            .map(|(symbol, names)| {
                (Address(symbol.st_value.get(LE)), names, symbol.st_name.get(LE))
            })
            .collect();
        functions.sort_by_key(|function| function.0);
        functions.dedup_by_key(|function| function.0);
        Names { object, functions, reader: NameReader::new(object.bytes), last: None }
    }

    /// The addresses that `selection` chooses, in order and apart.
    pub fn selected(mut self, selection: &Selection) -> Vec<Range<Address>> {
        let kernels = self.object.kernels.iter().map(|kernel| kernel.entry);
        let mut starts: Vec<_> = self.functions.iter().map(|it| it.0).chain(kernels).collect();
        starts.extend([Address(0), Address(u64::MAX)]);
        starts.sort_unstable();
        starts.dedup();
        let mut selected = Vec::new();
        for pair in starts.windows(2) {
            let mut ranges = (selection.0)(&self.at(pair[0]));
            ranges.sort_unstable_by_key(|range| range.start);
            let mut done = pair[0];
            for range in ranges {
                let range = Address(range.start).max(done)..Address(range.end).min(pair[1]);
                if !range.is_empty() {
                    done = selected.push_mut(range).end;
                }
            }
        }
        selected
    }

    pub fn at(&mut self, address: Address) -> Arc<str> {
        self.last.take_if(|(range, _)| !range.contains(&address));
        let (functions, kernels) = (&self.functions, &self.object.kernels);
        let (_, name) = self.last.get_or_insert_with(|| {
            let (functions, later) =
                functions.split_at(functions.partition_point(|function| function.0 <= address));
            let (kernels, later_kernels) =
                kernels.split_at(kernels.partition_point(|kernel| kernel.entry <= address));
            // A kernel need not have a function symbol, but its descriptor has a name.
            let name = match (functions.last(), kernels.last()) {
                (function, Some(kernel))
                    if function.is_none_or(|function| function.0 < kernel.entry) =>
                {
                    kernel.name()
                }
                (Some(&(_, names, offset)), _) => {
                    self.reader.get(names, offset).unwrap_or(b"(name too long)")
                }
                (None, _) => b"(no symbol)",
            };
            let next = later
                .first()
                .map(|function| function.0)
                .into_iter()
                .chain(later_kernels.first().map(|kernel| kernel.entry));
            let name = std::str::from_utf8(name)
                .map_or_else(|_| String::from_utf8_lossy(name).into(), Arc::from);
            (address..next.min().unwrap_or(Address(u64::MAX)), name)
        });
        name.clone()
    }
}
