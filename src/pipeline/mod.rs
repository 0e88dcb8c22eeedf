//! The stages of a rewrite, in order. Each reads only what the earlier ones produced.

mod costs;
mod details;
mod names;
mod summary;
#[cfg(test)]
mod tests;

pub use crate::buffer::Buffer;

use crate::analysis::{Claims, Kernels, Waves};
use crate::elf::{self, CodeObject, metadata};
use crate::emit::{self, Plan};
use crate::error::{Error, Result};
use crate::expand::{self, Dispatcher, Outcomes};
use crate::options::{Detail, DeviceName, Options};
use crate::program::{self, Program};
use crate::report::{Action, ObjectReport};
use crate::rules::entry_prefix;
use crate::workers::Workers;
use crate::{check, layout};

/// The output, unless it equals the input, and the report.
pub fn run(input: &[u8], options: &Options) -> Result<(Option<Buffer>, ObjectReport)> {
    match stages(input, options)? {
        (_, report) if !report.failures.is_empty() => Err(Error::Unfixable(report.failures)),
        done => Ok(done),
    }
}

/// The report alone. With failures, it has what could be done for the other sites.
pub fn dry_run(input: &[u8], options: &Options) -> Result<ObjectReport> {
    Ok(stages(input, options)?.1)
}

fn stages(input: &[u8], options: &Options) -> Result<(Option<Buffer>, ObjectReport)> {
    let (dispatcher, workers) =
        (dispatcher(input, options)?, Workers::new(options.jobs, input.len()));
    workers.enter(|| {
        with_plan(input, options, &dispatcher, &workers, |plan, outcomes| {
            carry_out(plan, outcomes, &workers)
        })
    })
}

fn dispatcher(input: &[u8], options: &Options) -> Result<Dispatcher> {
    options.validate()?;
    let (_, processor) = elf::identify(input)?;
    if let Some(what) = options.mismatch(processor) {
        return Err(Error::WrongInput(format!("the input is {what}")));
    }
    let dispatcher = Dispatcher::new(options.rules_for(processor), options);
    let Some(selection) = &options.selection else { return Ok(dispatcher) };
    let selected = names::Names::new(&CodeObject::parse(input)?).selected(selection);
    Ok(dispatcher.only_at(selected, options.unselected().rules_for(processor)))
}

/// Read, discover, expand, lay out.
fn with_plan<T>(
    input: &[u8],
    options: &Options,
    dispatcher: &Dispatcher,
    workers: &Workers,
    next: impl FnOnce(Plan, &[Outcomes]) -> Result<T>,
) -> Result<T> {
    let object = &CodeObject::parse(input)?;
    let discover = || match dispatcher.has_rules() || options.entry_trampolines {
        true => program::discover(object, &dispatcher.marks, workers),
        false => Ok(Program::unexamined(object)),
    };
    let (program, records) = workers.join(discover, || metadata::records(object));
    let (kernels, program) = (Kernels::new(object, records?), &program?);
    Error::if_stopped(&options.stop)?;
    let waves = Waves::new(object, program, kernels);

    let (fragments, outcomes): (Vec<_>, Vec<_>) =
        workers.unzip(program.functions.len(), |index| expand::function(dispatcher, &waves, index));
    Error::if_stopped(&options.stop)?;
    let layout = &layout::lay_out(
        layout::Input { object, program, fragments: &fragments, options },
        workers,
    );

    // A veneer's registers are claimed in case its function moves.
    let claimed = fragments.iter().map(|fragment| {
        let is_changed =
            layout.anything_moves || fragment.replacements.iter().any(|it| it.is_fix());
        if is_changed { fragment.claims } else { Claims::default() }
    });
    let mut claims = waves.claims_by_kernel(claimed);
    for (claims, _) in claims
        .iter_mut()
        .zip(&object.kernels)
        .filter(|(_, kernel)| layout.gains_prefix(kernel.entry))
    {
        claims.sgpr_end = claims.sgpr_end.max(u16::from(entry_prefix::PAIR.0) + 2);
    }
    // With a fault left in on purpose, the object must not claim to be A0 code.
    let is_skipped =
        outcomes.iter().flat_map(|it| &it.counts).any(|sites| sites.action == Action::Skipped);
    let retags = options.converts_to_a0(elf::identify(input)?.1) && !is_skipped;
    let marks_strict = retags && options.device_name == Some(DeviceName::Strict);
    Error::if_stopped(&options.stop)?;
    let kernels = &waves.kernels;
    next(Plan { object, kernels, layout, claims: &claims, retags, marks_strict }, &outcomes)
}

/// Emit, check, report.
fn carry_out(
    plan: Plan,
    outcomes: &[Outcomes],
    workers: &Workers,
) -> Result<(Option<Buffer>, ObjectReport)> {
    let failures = summary::failures(plan, outcomes);
    if !failures.is_empty() {
        return Ok((None, ObjectReport { failures, ..summary::without_output(plan, outcomes) }));
    }
    if let Some((site, rule)) = outcomes.iter().find_map(|it| it.leftover) {
        let site = plan.layout.input.program.text.address(site);
        return Err(Error::Internal(format!("{rule} still matches after the patch at {site:?}")));
    }
    let (output, debug_warnings) = emit::object(plan, workers)?;
    let (checked, mut report) = workers.join(
        || output.iter().try_for_each(|output| check::output(plan, output, workers)),
        || summary::report(plan, outcomes, debug_warnings),
    );
    checked.map_err(Error::Internal)?;
    report.is_changed = output.is_some();
    report.size.1 = Some(output.as_deref().unwrap_or(plan.object.bytes).len() as u64);
    if report.detail >= Detail::Code {
        details::add_code(plan, output.as_deref(), &mut report)?;
    }
    Ok((output, report))
}
