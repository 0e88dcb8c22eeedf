//! Measures what debug data adds to a rewrite.

use crate::inputs::{PROGRAM, compile, debug_sections, link};
use crate::losses;
use crate::support::fixture;
use crate::support::llvm::{command, stdout_of};
use hotswap::Options;
use std::time::{Duration, Instant};

fn fastest(input: &[u8]) -> Duration {
    let (options, begun, mut best) = (Options::new().jobs(1), Instant::now(), Duration::MAX);
    while begun.elapsed() < Duration::from_secs(2) {
        let start = Instant::now();
        let output = hotswap::rewrite_object(input, &options).unwrap();
        best = best.min(start.elapsed());
        assert!(output.is_changed() && losses(&output.report().objects()[0]).is_empty());
    }
    best
}

fn objcopy(option: &str, file: &[u8]) -> Vec<u8> {
    stdout_of(command("llvm-objcopy").args([option, "-", "-"]), file)
}

#[test]
#[ignore = "a measurement: run with --release and --nocapture"]
fn time_with_and_without_debug_data() {
    let unit = compile(PROGRAM, "-O2 -g");
    let units: Vec<_> =
        (0..400).map(|n| objcopy(&format!("--prefix-symbols=u{n}_"), &unit)).collect();
    let programs = [7, 40, 400].map(|count| (format!("{count} units"), link(&units[..count], "")));
    let kernels = ["gemm_fp8", "gemm_fp8_banks"].map(|name| (name.to_owned(), fixture(name)));
    for (name, input) in kernels.into_iter().chain(programs) {
        let size: usize = debug_sections(&input).iter().map(|(_, range)| range.len()).sum();
        let (with, without) = (fastest(&input), fastest(&objcopy("--strip-debug", &input)));
        println!(
            "{name}: {} bytes, {size} of debug data; {with:?} with, {without:?} without",
            input.len()
        );
    }
}
