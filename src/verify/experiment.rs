//! Runs one original instruction and a growing replacement from the same states, and compares.

use super::banks::{self, PossibleBanks};
use super::finding::{FindingKind, Problem};
use super::graph::Located;
use super::inputs;
use super::legality::broken_rule;
use super::model::{Chip, LANES, MULTICAST_MASK, MatrixShape, NoResult, Wave};
use super::readers::Carrier;
use super::registers::{Register, SCC, members, read_by, scalars, vectors, written_by};
use super::waits::Timeline;
use crate::inst::{Field, Inst, Sgpr};
use std::collections::{BTreeMap, BTreeSet};

/// What must still be shown about the code around a replacement that computes the right results.
#[derive(Clone, Default)]
pub struct Leftovers {
    /// Registers that end up different, each with an example.
    pub clobbered: Vec<(Carrier, String)>,
    /// The banks that the rewritten code is left in, if they are not the original's.
    pub skew: Skew,
    /// The highest VGPR that it names and the original does not.
    pub highest_vgpr: Option<u16>,
    /// The same for s0 to s105.
    pub highest_sgpr: Option<u16>,
    /// The offsets of the dwords of scratch memory that it writes.
    pub scratch: BTreeSet<u32>,
}

/// Neighbouring replacements can share a bank switch, so between them the rewritten code may be in
/// other banks than the original.
pub type Skew = Option<u8>;

impl Leftovers {
    /// Whether this has less to answer for than `other`, and nothing more.
    pub fn is_less_than(&self, other: &Leftovers) -> bool {
        let is_shared =
            |(holder, _): &(Carrier, String)| other.clobbered.iter().any(|it| it.0 == *holder);
        let count = |it: &Leftovers| it.clobbered.len() + usize::from(it.skew.is_some());
        count(self) < count(other)
            && self.clobbered.iter().all(is_shared)
            && self.skew.is_none_or(|it| other.skew == Some(it))
    }
}

struct Trial {
    expected: Wave,
    actual: Wave,
    /// What the original writes. These must agree even if nothing reads them.
    results: Vec<Register>,
    sources: Vec<Register>,
}

pub struct Experiment {
    original: Option<Inst>,
    trials: Vec<Trial>,
    /// The banks at the site in the first trial, which the timeline follows.
    banks: PossibleBanks,
    timeline: Timeline,
    /// The rows times the depth of the replacement's matrix instructions so far.
    products: usize,
    highest_vgpr: Option<u16>,
    highest_sgpr: Option<u16>,
    has_certain_banks: bool,
}

fn banks_of(wave: &Wave) -> PossibleBanks {
    PossibleBanks::exactly(banks::in_mode(wave.mode))
}

fn products_of(inst: &Inst) -> usize {
    MatrixShape::of(inst).map_or(0, |shape| shape.rows * shape.depth)
}

fn execute(wave: &mut Wave, (at, inst): &Located) -> Result<(), Problem> {
    wave.execute(*at, inst).map_err(|stop| match stop {
        NoResult::Fault(why) => (FindingKind::Fault, format!("`{inst}`: {why}")),
        NoResult::Unmodelled => (FindingKind::NotVerified, format!("the model lacks `{inst}`")),
    })
}

impl Experiment {
    /// With no `original`, the replacement is to do nothing. `prelude` runs first, on both sides.
    pub fn new(
        prelude: &[Located],
        original: Option<&Located>,
        (banks, skew): (PossibleBanks, Skew),
        chip: Chip,
    ) -> Result<Experiment, Problem> {
        let subject = original.map_or(Inst::v_nop(), |(_, inst)| *inst);
        let (mut trials, has_certain_banks) = (Vec::new(), banks.is_certain());
        for mut expected in inputs::states(&subject, banks) {
            prelude.iter().try_for_each(|step| execute(&mut expected, step))?;
            let mut actual = expected.clone();
            actual.chip = chip;
            let results =
                original.map_or_else(Vec::new, |_| written_by(&subject, banks_of(&actual)));
            let sources = original.map_or_else(Vec::new, |_| read_by(&subject, banks_of(&actual)));
            actual.mode = skew.map_or(actual.mode, |skew| banks::into_mode(actual.mode, skew));
            if let Some(original) = original {
                execute(&mut expected, original)
                    .map_err(|(_, why)| (FindingKind::NotVerified, why))?;
            }
            trials.push(Trial { expected, actual, results, sources });
        }
        let first = trials.first().filter(|_| !has_certain_banks);
        let banks = first.map_or(banks, |trial| banks_of(&trial.actual));
        let original = original.map(|_| subject);
        Ok(Experiment {
            original,
            trials,
            banks,
            timeline: Timeline::default(),
            products: 0,
            highest_vgpr: None,
            highest_sgpr: None,
            has_certain_banks,
        })
    }

    /// Adds an instruction to the replacement.
    pub fn extend(&mut self, step: &Located) -> Result<(), Problem> {
        if let Some(why) = broken_rule(&step.1, self.original.as_ref()) {
            return Err((FindingKind::Fault, format!("`{}`: {why}", step.1)));
        }
        let banks = self.trials.first().map_or(self.banks, |trial| banks_of(&trial.actual));
        for trial in self.trials.iter().take(if self.has_certain_banks { 1 } else { usize::MAX }) {
            let is_own = |it: &Register| trial.results.contains(it) || trial.sources.contains(it);
            let named = vectors(&step.1, banks_of(&trial.actual)).flat_map(|tuple| tuple.numbers);
            let highest = named.filter(|&number| !is_own(&Register::Vector(number))).max();
            self.highest_vgpr = self.highest_vgpr.max(highest);
        }
        let own = self.original.map_or(0, |it| scalars(&it).reads | scalars(&it).writes);
        let borrowed =
            members(scalars(&step.1).writes & !own).filter(|&number| number < Sgpr::VCC.0);
        self.highest_sgpr = self.highest_sgpr.max(borrowed.last().map(u16::from));
        self.trials.iter_mut().try_for_each(|trial| execute(&mut trial.actual, step))?;
        self.products += products_of(&step.1);
        self.timeline.step(&step.1, banks).map_err(|why| (FindingKind::Fault, why))
    }

    /// Judges the replacement as it is so far.
    pub fn compare(&self) -> Result<Leftovers, Problem> {
        let mut clobbered = BTreeMap::new();
        for trial in &self.trials {
            trial.compare(&mut clobbered).map_err(|why| (FindingKind::Difference, why))?;
        }
        // With a NaN for C, half of a split already gives the right result.
        if self.original.is_some_and(|original| self.products < products_of(&original)) {
            return Err((FindingKind::Difference, "only part of the product is computed".into()));
        }
        self.timeline
            .compare(self.original.as_ref(), self.banks)
            .map_err(|why| (FindingKind::Fault, why))?;
        let scratch = self.trials.iter().flat_map(|trial| trial.actual.scratch.keys().copied());
        Ok(Leftovers {
            clobbered: clobbered.into_iter().collect(),
            skew: self.skew()?,
            highest_vgpr: self.highest_vgpr,
            highest_sgpr: self.highest_sgpr,
            scratch: scratch.collect(),
        })
    }

    /// Banks that differ must be the same in every trial, and nothing else in MODE may differ.
    fn skew(&self) -> Result<Skew, Problem> {
        let modes = || self.trials.iter().map(|trial| (trial.actual.mode, trial.expected.mode));
        let Some((actual, expected)) = modes().find(|(actual, expected)| actual != expected) else {
            return Ok(None);
        };
        let skew = banks::in_mode(actual);
        let is_steady = modes().all(|(own, theirs)| {
            own == banks::into_mode(theirs, skew)
                && banks::in_mode(theirs) == banks::in_mode(expected)
        });
        match is_steady && self.has_certain_banks {
            true => Ok(Some(skew)),
            false => Err((
                FindingKind::Difference,
                contrast("MODE, whose bits 19:12 are the banks,", actual, expected),
            )),
        }
    }
}

fn contrast(what: impl std::fmt::Display, actual: u32, expected: u32) -> String {
    format!("{what} is {actual:#010x} where the original gives {expected:#010x}")
}

impl Trial {
    fn compare(&self, clobbered: &mut BTreeMap<Carrier, String>) -> Result<(), String> {
        let Trial { expected, actual, results, .. } = self;
        self.compare_effects()?;
        if actual.lds != expected.lds {
            let written: BTreeSet<_> = expected.lds.keys().chain(actual.lds.keys()).collect();
            for &address in written {
                let (got, wanted) = (actual.lds_dword(address), expected.lds_dword(address));
                if got != wanted {
                    return Err(contrast(format_args!("LDS at byte {address:#x}"), got, wanted));
                }
            }
        }
        let vgprs: BTreeSet<_> =
            expected.vgprs.keys().chain(actual.vgprs.keys()).copied().collect();
        for number in vgprs {
            let (got, wanted) = (actual.vgpr(number), expected.vgpr(number));
            let lanes = || (0..LANES).filter(|&lane| got[lane] != wanted[lane]);
            let Some(lane) = lanes().next() else { continue };
            let text = || contrast(format_args!("v{number} lane {lane}"), got[lane], wanted[lane]);
            if results.contains(&Register::Vector(number)) {
                return Err(text());
            }
            let holder = match lanes().all(|lane| expected.exec() >> lane & 1 == 1) {
                true => Carrier::ActiveLanes(number),
                false => Carrier::AllLanes(number),
            };
            clobbered.entry(holder).or_insert_with(text);
        }
        for (number, (&got, &wanted)) in (0..).zip(actual.scalars.iter().zip(&expected.scalars)) {
            let register = Register::Scalar(number);
            let text = || contrast(register, got, wanted);
            // EXEC and the trap handler's registers are read where no instruction shows it. A wave
            // has 32 lanes, so that is not true of EXEC's high half.
            let is_ordinary =
                number <= Sgpr::VCC.next().0 || [Sgpr::M0.0, Sgpr::EXEC.next().0].contains(&number);
            match () {
                _ if got == wanted => {}
                _ if number == SCC || (is_ordinary && !results.contains(&register)) => {
                    let is_mask = number != SCC && (got ^ wanted) & !MULTICAST_MASK == 0;
                    let holder =
                        if is_mask { Carrier::Mask(number) } else { Carrier::Scalar(number) };
                    clobbered.entry(holder).or_insert_with(text);
                }
                _ => return Err(text()),
            }
        }
        Ok(())
    }

    fn compare_effects(&self) -> Result<(), String> {
        let (got, wanted) = (&self.actual.effects, &self.expected.effects);
        let index = got.iter().zip(wanted).take_while(|(got, wanted)| got == wanted).count();
        Err(match (got.get(index), wanted.get(index)) {
            (None, None) => return Ok(()),
            (None, Some(wanted)) => {
                format!("the original makes {}, and this does not", wanted.name)
            }
            (Some(got), Some(wanted)) if got.name == wanted.name => {
                let pairs = got.values.iter().zip(&wanted.values);
                match pairs.enumerate().find(|(_, (got, wanted))| got != wanted) {
                    Some((index, (actual, expected))) => format!(
                        "word {index} of {} is {actual:#x} where the original gives {expected:#x}",
                        got.name
                    ),
                    None => format!("{} has other lanes than in the original", got.name),
                }
            }
            (Some(got), _) => format!("this makes {}, and the original does not", got.name),
        })
    }
}

/// For a product that A0 sums in another order: the largest change of an element on inexact
/// inputs, as a fraction of the largest element.
pub fn rounding_difference(
    original: &Located,
    replacement: &[Located],
    (banks, skew): (PossibleBanks, Skew),
) -> Option<f64> {
    let inst = &original.1;
    let shape = MatrixShape::of(inst).filter(MatrixShape::is_reordered_on_a0)?;
    let start = inputs::inexact_matrices(inst, banks, &shape);
    let result = |code: &[Located], skew: Skew| {
        let mut wave = start.clone();
        wave.mode = skew.map_or(wave.mode, |skew| banks::into_mode(wave.mode, skew));
        code.iter().try_for_each(|step| execute(&mut wave, step)).ok()?;
        let registers: Vec<_> = start.tuple(inst, Field::Vdst).map(|n| wave.vgpr(n)).collect();
        Some(shape.elements(&registers))
    };
    let (expected, actual) = (result(&[*original], None)?, result(replacement, skew)?);
    let largest =
        expected.iter().fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    let changes = expected.iter().zip(actual).map(|(expected, actual)| (expected - actual).abs());
    Some(changes.fold(0.0, f64::max) / largest)
}
