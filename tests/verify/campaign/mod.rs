//! Measures the verifier: real outputs get seeded changes in one place, and each change that it
//! passes must be of a kind that cannot alter behaviour.
//!
//! `HOTSWAP_MUTANTS` sets how many each object gets, and `HOTSWAP_MUTANT_INPUTS` names a folder of
//! further code objects.

mod code;
mod file;

use crate::judge::{assert_passes, rewrite};
use crate::support::fixture;
use crate::support::rewriting::PLACEMENTS;
use hotswap::{Options, VerifyOptions};
use std::collections::BTreeMap;

pub struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    fn pick<'a, T>(&mut self, all: &'a [T]) -> Option<&'a T> {
        all.get(self.below(all.len().max(1)))
    }
}

pub struct Mutant {
    file: Vec<u8>,
    /// The position in the file of what has changed.
    offset: usize,
}

const CODE_KINDS: [&str; 5] = ["operand", "opcode", "wait", "pad", "branch"];
const FILE_KINDS: [&str; 3] = ["header", "table", "metadata"];

fn inputs() -> Vec<(String, Vec<u8>)> {
    let mut all: Vec<_> =
        ["calls", "wmma", "gemm_fp8"].map(|name| (name.to_owned(), fixture(name))).into();
    let folder = std::env::var_os("HOTSWAP_MUTANT_INPUTS").map(|it| std::fs::read_dir(it).unwrap());
    let mut paths: Vec<_> =
        folder.into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    all.extend(paths.iter().map(|path| (path.display().to_string(), std::fs::read(path).unwrap())));
    all
}

#[test]
fn every_change_that_passes_is_harmless() {
    let count = std::env::var("HOTSWAP_MUTANTS").map_or(40, |it| it.parse().unwrap());
    let (mut tally, mut survivors) =
        (BTreeMap::<_, [usize; 2]>::new(), BTreeMap::<_, usize>::new());
    let mut unexplained = Vec::new();
    for (number, (name, original)) in inputs().into_iter().enumerate() {
        let output = rewrite(&original, &Options::new().placement(PLACEMENTS[number % 3]));
        assert_passes(&original, &output);
        let (listing, mut random) = (code::Listing::new(&original, &output), Random(number as u64));
        for kind in CODE_KINDS.into_iter().chain(FILE_KINDS).cycle().take(count) {
            let is_code = CODE_KINDS.contains(&kind);
            let mutant = if is_code {
                listing.mutant(kind, &mut random)
            } else {
                file::mutant(&output, kind, &mut random)
            };
            let Some(mutant) = mutant else { continue };
            let verdict = hotswap::verify(&original, &mutant.file, &VerifyOptions::new().jobs(1));
            let has_passed = verdict.is_ok_and(|it| it.passed());
            tally.entry(kind).or_default()[usize::from(has_passed)] += 1;
            if has_passed {
                match if is_code { listing.excuse(&mutant) } else { file::excuse(&output, &mutant) }
                {
                    Ok(excuse) => *survivors.entry(excuse).or_default() += 1,
                    Err(what) => {
                        unexplained.push(format!("{name}: {kind} at {:#x}: {what}", mutant.offset))
                    }
                }
            }
        }
    }
    for (kind, [caught, passed]) in &tally {
        println!("{kind}: {caught} of {} caught", caught + passed);
    }
    survivors.iter().for_each(|(excuse, count)| println!("{count} passed: {excuse}"));
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
    assert!(tally.len() == 8 && tally.values().all(|[caught, _]| *caught > 0), "{tally:?}");
}
