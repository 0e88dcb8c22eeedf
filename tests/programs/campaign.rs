//! Judges many generated programs, and sums up. `cargo xtask programs` sets the variables.

use crate::judge::{Failure, Fault, Launch, judge};
use crate::random::Random;
use crate::toolchain::Source;
use crate::{assembly, compiled};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const QUICK_COUNT: u64 = 120;
const MAX_FUZZ_SEED: usize = 8 << 10;
/// Seeds beyond those, whose programs need the most of the analyses.
const HARD_SEEDS: [u64; 35] = [
    280, 581, 815, 909, 1141, 1155, 1207, 1543, 1606, 1681, 2091, 2571, 2609, 2628, 2705, 3197,
    3606, 3645, 3729, 4395, 6963, 7487, 7834, 7951, 11642, 13185, 15023, 15222, 20055, 21634,
    22789, 30214, 30555, 32790, 39993,
];

#[derive(Default)]
struct Totals {
    /// By the extension of the sources.
    programs: BTreeMap<String, usize>,
    /// How many the verifier ran from the kernel's entry to its end.
    ran_whole: usize,
    /// In how many programs each rule fired.
    rules: BTreeMap<String, usize>,
    /// The size and seed of each input, by the kind of its failure.
    failures: BTreeMap<(Fault, String), BTreeSet<(usize, u64)>>,
}

#[test]
fn generated_programs_rewrite_verify_and_fire_every_rule() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let first = setting("HOTSWAP_PROGRAMS_SEED").unwrap_or(0);
    let count = setting("HOTSWAP_PROGRAMS_COUNT").unwrap_or(QUICK_COUNT);
    let (done, totals) = (AtomicU64::new(0), Mutex::new(Totals::default()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                let next = || Some(done.fetch_add(1, Ordering::Relaxed)).filter(|&it| it < count);
                std::iter::from_fn(next).for_each(|index| try_seed(first + index, &totals));
            });
        }
    });
    let totals = totals.into_inner().unwrap();
    totals.print();
    assert!(totals.failures.is_empty(), "the inputs are in {}", kept().display());
    // A few seeds, as when one failure is looked into, cannot hold every instruction.
    if count >= QUICK_COUNT {
        let ids = hotswap::rules().map(|rule| rule.id());
        let silent: Vec<_> = ids.filter(|id| !totals.rules.contains_key(*id)).collect();
        assert!(silent.is_empty(), "no program fires {silent:?}");
        assert!(totals.ran_whole as u64 > count / 2, "the verifier gives up on too many runs");
    }
}

#[test]
fn the_hardest_generated_programs_pass() {
    let totals = Mutex::new(Totals::default());
    HARD_SEEDS.into_iter().for_each(|seed| try_seed(seed, &totals));
    let totals = totals.into_inner().unwrap();
    assert!(totals.failures.is_empty(), "{:#?}", totals.failures);
}

fn try_seed(seed: u64, totals: &Mutex<Totals>) {
    let (random, is_assembly) = (&mut Random::new(seed), seed % 2 == 1);
    let source = if is_assembly { assembly::generate(random) } else { compiled::generate(random) };
    let built = source.build_or_reuse().map_err(|why| Fault::BadInput.because(why));
    let input = built.as_ref().cloned().unwrap_or_default();
    sow(seed, &input);
    // The two arguments take every branch both ways. Compiled code is beyond the tracer.
    let argument = random.word();
    let launches = [argument, !argument].map(|argument| Launch { argument, ..Launch::default() });
    let result = built.and_then(|input| judge(&input, if is_assembly { &launches } else { &[] }));

    let mut totals = totals.lock().unwrap();
    let language = source.units[0].0.rsplit('.').next().unwrap();
    *totals.programs.entry(language.into()).or_default() += 1;
    match result {
        Ok(pass) => {
            totals.ran_whole += usize::from(pass.ran_whole);
            pass.rules.into_iter().for_each(|id| *totals.rules.entry(id).or_default() += 1);
        }
        Err(failure) => {
            keep(seed, &source, &input, &failure);
            let kind =
                (failure.fault, without_numbers(failure.message.lines().next().unwrap_or("")));
            totals.failures.entry(kind).or_default().insert((input.len(), seed));
        }
    }
}

/// `cargo xtask fuzz` names a folder, and gets the smaller programs as seeds.
fn sow(seed: u64, input: &[u8]) {
    let folder = std::env::var_os("HOTSWAP_FUZZ_SEEDS").filter(|_| input.len() <= MAX_FUZZ_SEED);
    let Some(folder) = folder.map(PathBuf::from) else { return };
    for target in ["rewrite", "verify"] {
        std::fs::create_dir_all(folder.join(target)).unwrap();
        std::fs::write(folder.join(target).join(format!("program-{seed}")), input).unwrap();
    }
}

/// Addresses and registers differ between failures of one kind.
fn without_numbers(line: &str) -> String {
    let has_digit = |word: &str| word.contains(|it: char| it.is_ascii_digit());
    let general = |word| if has_digit(word) && !word.contains(['_', '-']) { "#" } else { word };
    line.split(' ').map(general).collect::<Vec<_>>().join(" ")
}

fn kept() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs")
}

fn keep(seed: u64, source: &Source, input: &[u8], failure: &Failure) {
    let dir = kept().join(seed.to_string());
    std::fs::create_dir_all(&dir).unwrap();
    let Source { units, flags, is_stripped } = source;
    let Failure { fault, message } = failure;
    let story = format!("{fault:?}: {message}\nflags: {flags:?}\nstripped: {is_stripped}\n");
    let units = units.iter().map(|(name, text)| (name.as_str(), text.as_bytes()));
    for (name, bytes) in units.chain([("input.co", input), ("failure.txt", story.as_bytes())]) {
        std::fs::write(dir.join(name), bytes).unwrap();
    }
}

impl Totals {
    fn print(&self) {
        println!("programs in which each rule fired:");
        self.rules.iter().for_each(|(id, count)| println!("{count:>7}  {id}"));
        let mut faults = BTreeMap::new();
        for ((fault, kind), inputs) in &self.failures {
            let smallest: Vec<_> = inputs.iter().take(4).map(|(_, seed)| seed).collect();
            println!(
                "{:>7}  {fault:?}: {kind}\n         smallest seeds: {smallest:?}",
                inputs.len()
            );
            *faults.entry(fault).or_insert(0) += inputs.len();
        }
        let (all, failed) = (self.programs.values().sum::<usize>(), faults.values().sum::<usize>());
        println!(
            "{all} programs {:?}: {} passed, {failed} failed {faults:?}",
            self.programs,
            all - failed
        );
        println!("the verifier ran {} of those that passed to their end", self.ran_whole);
    }
}
