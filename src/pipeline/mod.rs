//! The phases of a rewrite, in order. Each only reads what the earlier ones produced.

mod buffer;
mod call_graph;
mod check;
mod dispatch;
mod edit;
mod entry_prefix;
mod examine;
mod finding;
mod follow_up;
mod kernels;
mod owners;
mod place;
mod summary;
mod survey;
#[cfg(test)]
mod tests;
mod workers;
mod write;

pub use buffer::Buffer;

use crate::elf::{self, CodeObject};
use crate::error::{Error, Result};
use crate::options::{OnFailure, Options};
use crate::processor::Processor;
use crate::report::Report;
use dispatch::Dispatcher;
use place::Layout;
use std::collections::BTreeSet;
use survey::{Purpose, Survey};
use workers::Workers;

/// What every phase may read.
struct Job<'a> {
    options: &'a Options,
    converts_to_a0: bool,
    dispatcher: Dispatcher,
    workers: Workers,
}

/// The output, unless it equals the input, and the report.
pub fn run(input: &[u8], options: &Options) -> Result<(Option<Buffer>, Report)> {
    let job = Job::new(input, options)?;
    let object = CodeObject::parse(input)?;
    let (survey, layout) = plan(&job, &object)?;
    let output = write::object(&job, &object, &survey, &layout)?;
    let (checked, report) = job.workers.join(
        || {
            output
                .iter()
                .try_for_each(|output| check::output(&job, &object, &survey, &layout, output))
        },
        || summary::report(&object, &survey, &layout),
    );
    checked.map_err(Error::Internal)?;
    Ok((output, report))
}

/// Finds the patches and a place for each.
fn plan<'a>(job: &Job, object: &CodeObject<'a>) -> Result<(Survey<'a>, Layout)> {
    let mut unplaceable = BTreeSet::new();
    loop {
        let survey = Survey::take(job, object, Purpose::Rewrite { unplaceable: &unplaceable })?;
        let placed = place::all(job, object, &survey);
        let homeless = placed.as_ref().err().map_or(&[][..], Vec::as_slice);
        let known = unplaceable.len();
        unplaceable.extend(homeless.iter().map(|site| site.address));
        // A trap needs no room, so the next round can place what is left.
        if job.options.on_failure == OnFailure::Trap && unplaceable.len() > known {
            continue;
        }
        let failures = summary::failures(object, &survey, homeless);
        return match placed {
            Ok(layout) if failures.is_empty() => Ok((survey, layout)),
            _ => Err(Error::Unfixable(failures)),
        };
    }
}

impl<'a> Job<'a> {
    fn new(input: &[u8], options: &'a Options) -> Result<Self> {
        let (_, processor) = elf::identify(input)?;
        if processor != options.processor
            && (processor, options.processor) != (Processor::Gfx1250Strict, Processor::Gfx1250)
        {
            let (found, wanted) = (processor.name(), options.processor.name());
            return Err(Error::WrongInput(format!(
                "the input is a code object for another GPU ({found}), not for {wanted}"
            )));
        }
        Ok(Job {
            options,
            converts_to_a0: options.converts_to_a0(processor),
            dispatcher: Dispatcher::new(options.rules_for(processor), options.on_failure),
            workers: Workers::new(options.jobs, input.len()),
        })
    }
}
