//! The parts of a report that cost time, and are made only on request.

use super::place::Layout;
use super::summary::Names;
use super::survey::Survey;
use crate::address::Address;
use crate::elf::CodeObject;
use crate::error::Result;
use crate::report::{Change, Kernel, Listing, ObjectReport};

pub fn add(
    object: &CodeObject,
    survey: &Survey,
    layout: &Layout,
    output: Option<&[u8]>,
    report: &mut ObjectReport,
) -> Result<()> {
    let kernels = object.kernels.iter().map(|kernel| Kernel {
        name: String::from_utf8_lossy(kernel.name()).into_owned(),
        entry: (kernel.entry.0, layout.launch(survey, kernel).0.0),
    });
    report.kernels = kernels.collect();

    let Some(output) = output.map(CodeObject::parse).transpose()? else { return Ok(()) };
    let mut names = Names::new(object);
    for (finding, placed) in survey.findings.iter().zip(&layout.units) {
        report.changes.extend(placed.replacements(finding).map(|(edit, start, _)| Change {
            function: names.at(edit.at),
            before: listing(object, edit.at, edit.old_size),
            after: listing(&output, start, edit.size),
        }));
    }
    report.changes.sort_by_cached_key(|change| Address(change.before.start));
    Ok(())
}

fn listing(object: &CodeObject, start: Address, size: u32) -> Listing {
    let bytes = object.code_at(start).get(..size as usize).unwrap_or_default();
    Listing { start: start.0, bytes: bytes.into() }
}
