//! What the rewrite of a valid program must satisfy.

use crate::support::loader::load;
use crate::support::rewriting::PLACEMENTS;
use crate::support::tracer::{BUFFER, Program};
use hotswap::{Error, Options, Placement, Preset, VerifyOptions};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Programs show a value by storing it in this much of their buffer. Pointers go beyond it, since a
/// rewrite may change them.
const SHOWN_BYTES: u64 = 1 << 20;

type Variant = (Placement, Preset);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The output does not load, or the tracer sees it do something else.
    Wrong,
    Refused,
    NotVerified,
    NoFixedPoint,
    Panic,
    /// The fault is the test's or LLVM's: the input does not build, or does not run.
    BadInput,
}

#[derive(Debug)]
pub struct Failure {
    pub fault: Fault,
    /// Its first line says what kind of failure this is.
    pub message: String,
}

impl Failure {
    fn with(self, variant: Variant) -> Failure {
        self.fault.because(format!("{}\nwith {variant:?}", self.message))
    }
}

impl Fault {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { fault: self, message: message.into() }
    }
}

/// One run of the kernel `k`.
#[derive(Default)]
pub struct Launch<'a> {
    pub buffer: &'a [u32],
    pub argument: u32,
    /// What it must show. Without this, it must show what the original does.
    pub expected: Option<&'a [u32]>,
}

impl Launch<'_> {
    /// The values shown, and whether the wave kept within what its kernel declares. `None` is a
    /// value that the tracer cannot compute.
    fn run(&self, program: &Program) -> Result<(Vec<Option<u32>>, bool), String> {
        let run = program.run("k", self.buffer, self.argument)?;
        let is_shown = |(address, _): &(u64, _)| (BUFFER..BUFFER + SHOWN_BYTES).contains(address);
        Ok((run.stored.into_iter().filter(is_shown).map(|it| it.1).collect(), run.is_within_bounds))
    }

    fn compare(&self, original: &Program, outputs: &[Program]) -> Result<(), (usize, Failure)> {
        let bad_input = |why: String| (0, Fault::BadInput.because(why));
        let (shown, was_within_bounds) = self.run(original).map_err(bad_input)?;
        // The tracer cannot run every instruction of B0, though it may run what replaces one.
        let expected =
            self.expected.map_or(shown.clone(), |it| it.iter().copied().map(Some).collect());
        if !foretells(&shown, &expected) || expected.iter().all(Option::is_none) {
            return Err(bad_input(format!("the original shows the wrong values\n{shown:x?}")));
        }
        for (index, output) in outputs.iter().enumerate() {
            let wrong = |why: String| {
                (
                    index,
                    Fault::Wrong.because(format!("{why}\nwith the argument {:#x}", self.argument)),
                )
            };
            let (shown, is_within_bounds) = self.run(output).map_err(wrong)?;
            if !foretells(&expected, &shown) {
                return Err(wrong(format!(
                    "it shows other values\nright {expected:x?}\nshown {shown:x?}"
                )));
            }
            if was_within_bounds && !is_within_bounds {
                return Err(wrong(
                    "it uses VGPRs or scratch memory that it does not declare".into(),
                ));
            }
        }
        Ok(())
    }
}

/// Whether `later` has each value that `earlier` knows.
fn foretells(earlier: &[Option<u32>], later: &[Option<u32>]) -> bool {
    earlier.len() == later.len()
        && earlier.iter().zip(later).all(|(old, new)| old.is_none() || old == new)
}

pub struct Pass {
    /// The ids of the rules that fired.
    pub rules: BTreeSet<String>,
    /// Whether the verifier ran each output from the kernel's entry to its end.
    pub ran_whole: bool,
}

pub fn judge(input: &[u8], launches: &[Launch]) -> Result<Pass, Failure> {
    let (mut rules, mut outputs, mut variants) = (BTreeSet::new(), Vec::new(), Vec::new());
    let other_presets = [Preset::Cautious, Preset::Fast].map(|preset| (Placement::Auto, preset));
    for variant in PLACEMENTS.map(|it| (it, Preset::Standard)).into_iter().chain(other_presets) {
        let rewrite = || hotswap::rewrite(input, &options(variant)).map_err(refusal);
        let output = contained(Fault::Panic, rewrite).map_err(|it| it.with(variant))?;
        rules.extend(output.report().objects()[0].counts().iter().map(|it| it.rule().to_owned()));
        let output = output.into_bytes();
        contained(Fault::Wrong, || Ok(load(&output))).map_err(|it| it.with(variant))?;
        if !outputs.contains(&output) {
            outputs.push(output);
            variants.push(variant);
        }
    }
    runs_alike(input, &outputs, launches).map_err(|(index, it)| it.with(variants[index]))?;
    let mut ran_whole = true;
    for (output, variant) in outputs.iter().zip(variants) {
        let check =
            || is_fixed_point(output, &options(variant)).and_then(|()| verifies(input, output));
        ran_whole &= contained(Fault::Panic, check).map_err(|it| it.with(variant))?;
    }
    Ok(Pass { rules, ran_whole })
}

fn options((placement, preset): Variant) -> Options {
    Options::new().placement(placement).preset(preset).jobs(1)
}

/// An error has the index of the output.
fn runs_alike(
    input: &[u8],
    outputs: &[Vec<u8>],
    launches: &[Launch],
) -> Result<(), (usize, Failure)> {
    if launches.is_empty() {
        return Ok(());
    }
    let files: Vec<_> = [input].into_iter().chain(outputs.iter().map(Vec::as_slice)).collect();
    let programs = Program::several(&files);
    launches.iter().try_for_each(|launch| launch.compare(&programs[0], &programs[1..]))
}

/// Returns whether the verifier also ran a kernel from its entry to its end.
fn verifies(input: &[u8], output: &[u8]) -> Result<bool, Failure> {
    let verification =
        hotswap::verify(input, output, &VerifyOptions::new().jobs(1).run_kernels(true))
            .map_err(|error| Fault::NotVerified.because(error.to_string()))?;
    match verification.findings().first() {
        Some(it) => {
            Err(Fault::NotVerified.because(format!("{:?}: {}\n{it}", it.kind(), it.detail())))
        }
        None => Ok(verification.finished_runs() > 0),
    }
}

fn is_fixed_point(output: &[u8], options: &Options) -> Result<(), Failure> {
    let again = hotswap::rewrite(output, options)
        .map_err(|error| Fault::NoFixedPoint.because(refusal(error).message))?;
    let sites = again.report().objects()[0].sites().iter();
    let mut patched = sites.filter(|site| site.action() != hotswap::Action::Warned);
    match (again.is_changed(), patched.next()) {
        (false, _) => Ok(()),
        (true, site) => Err(Fault::NoFixedPoint.because(site.map_or("it changes".into(), |it| {
            format!("{} matches again\n{} at {:#x}", it.rule(), it.instruction(), it.address())
        }))),
    }
}

fn refusal(error: Error) -> Failure {
    Fault::Refused.because(match error {
        Error::Unfixable(sites) => {
            format!("{}: {}\n{}", sites[0].rule(), sites[0].reason(), sites[0])
        }
        other => other.to_string(),
    })
}

/// Makes a panic the failure of one program, so that a long run goes on.
fn contained<T>(fault: Fault, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(fault.because(text.or(panic.downcast_ref().copied()).unwrap_or("a panic")))
    })
}

#[test]
fn an_output_that_shows_another_value_or_keeps_a_fault_fails() {
    let build = |body: &str| crate::assembly::kernel_alone(body).build().unwrap();
    let original = build("SITE_TWO_ADDRESSES\nSHOW 1");
    let is_like = |other| runs_alike(&original, &[other], &[Launch::default()]).is_ok();
    assert!(is_like(original.clone()));
    for ending in
        ["SHOW 2", "SHOW v99", "SHOW 1\nSHOW 1", "", "v_mov_b32 v200, 0\nSHOW 1", "s_code_end"]
    {
        let other = build(&format!("SITE_TWO_ADDRESSES\n{ending}"));
        assert!(!is_like(other), "{ending}");
    }
    assert!(verifies(&original, &original).is_err());
    assert!(is_fixed_point(&original, &Options::new()).is_err());
}
