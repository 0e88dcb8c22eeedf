//! What the rewrite of a valid program must satisfy.

use crate::support::loader::load;
use crate::support::rewriting::PLACEMENTS;
use crate::support::tracer::{BUFFER, Program};
use hotswap::{Error, Options, VerifyOptions};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Programs show a value by storing it in this much of their buffer. Pointers go beyond it, since a
/// rewrite may change them.
const SHOWN_BYTES: u64 = 1 << 20;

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

impl Fault {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { fault: self, message: message.into() }
    }
}

/// The arguments of the kernel `k`, and the values that it must show with them. `None` is a value
/// that the tracer cannot compute, which only the verifier judges.
pub struct Launch {
    buffer: Vec<u32>,
    argument: u32,
    pub shown: Vec<Option<u32>>,
    is_within_bounds: bool,
}

impl Launch {
    /// Learns the values by running the original.
    pub fn of(original: &Program, buffer: &[u32], argument: u32) -> Result<Launch, String> {
        let run = original.run("k", buffer, argument)?;
        let is_shown = |(address, _): &(u64, _)| (BUFFER..BUFFER + SHOWN_BYTES).contains(address);
        let shown: Vec<_> = run.stored.into_iter().filter(is_shown).map(|it| it.1).collect();
        if shown.iter().all(Option::is_none) {
            return Err("it shows no known value".into());
        }
        Ok(Launch {
            buffer: buffer.into(),
            argument,
            shown,
            is_within_bounds: run.is_within_bounds,
        })
    }

    fn repeat(&self, output: &Program) -> Result<(), String> {
        let (old, new) = (self, Launch::of(output, &self.buffer, self.argument)?);
        let agree = |(old, new): (&Option<u32>, _)| old.is_none() || old == new;
        if old.shown.len() != new.shown.len() || !old.shown.iter().zip(&new.shown).all(agree) {
            let argument = self.argument;
            return Err(format!(
                "it shows other values\nwith {argument:#x}\nbefore {:x?}\nafter  {:x?}",
                old.shown, new.shown
            ));
        }
        match old.is_within_bounds && !new.is_within_bounds {
            true => Err("it uses VGPRs or scratch memory that it does not declare".into()),
            false => Ok(()),
        }
    }
}

/// Returns the ids of the rules that fired.
pub fn judge(input: &[u8], launches: &[Launch]) -> Result<BTreeSet<String>, Failure> {
    let (mut rules, mut judged) = (BTreeSet::new(), Vec::new());
    for placement in PLACEMENTS {
        let options = Options::new().placement(placement).jobs(1);
        let placed = |failure: Failure| {
            failure.fault.because(format!("{}\nwith placement {placement:?}", failure.message))
        };
        let rewrite = || hotswap::rewrite(input, &options).map_err(refusal);
        let output = contained(Fault::Panic, rewrite).map_err(placed)?;
        rules.extend(output.report().objects()[0].counts().iter().map(|it| it.rule().to_owned()));
        let output = output.into_bytes();
        contained(Fault::Panic, || is_fixed_point(&output, &options)).map_err(placed)?;
        if !judged.contains(&output) {
            contained(Fault::Wrong, || runs_alike(&output, launches)).map_err(placed)?;
            contained(Fault::Panic, || verifies(input, &output)).map_err(placed)?;
            judged.push(output);
        }
    }
    Ok(rules)
}

fn runs_alike(output: &[u8], launches: &[Launch]) -> Result<(), Failure> {
    load(output);
    let program = Program::new(output);
    launches.iter().try_for_each(|it| it.repeat(&program)).map_err(|why| Fault::Wrong.because(why))
}

fn verifies(input: &[u8], output: &[u8]) -> Result<(), Failure> {
    let verification = hotswap::verify(input, output, &VerifyOptions::new().jobs(1))
        .map_err(|error| Fault::NotVerified.because(error.to_string()))?;
    match verification.findings().first() {
        Some(it) => {
            Err(Fault::NotVerified.because(format!("{:?}: {}\n{it}", it.kind(), it.detail())))
        }
        None => Ok(()),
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
    let launches = [Launch::of(&Program::new(&original), &[], 0).unwrap()];
    assert!(runs_alike(&original, &launches).is_ok());
    for ending in
        ["SHOW 2", "SHOW v99", "SHOW 1\nSHOW 1", "", "v_mov_b32 v200, 0\nSHOW 1", "s_code_end"]
    {
        let other = build(&format!("SITE_TWO_ADDRESSES\n{ending}"));
        assert!(runs_alike(&other, &launches).is_err(), "{ending}");
    }
    assert!(verifies(&original, &original).is_err());
    assert!(is_fixed_point(&original, &Options::new()).is_err());
}
