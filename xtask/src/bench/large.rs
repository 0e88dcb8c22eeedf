//! Large objects of real kernels, beside `cp` and `llvm-objdump -d`.

use super::timing::{medians, peak_memory};
use super::{Bench, build};
use anyhow::Result;
use std::process::Command;

const MIB: usize = 1 << 20;
/// `llvm-objdump` would take minutes on the larger ones.
const DISASSEMBLED_SIZE: usize = 22;

pub fn measure(bench: &Bench) -> Result<()> {
    let cases = [
        ("metadata", &bench.jax, true, &[22, 220, 750][..]),
        ("code", &bench.jax, false, &[22, 220]),
        ("matrix", &bench.matrix, true, &[22, 220]),
    ];
    for (kind, kernels, whole, sizes) in cases {
        let mut previous = None;
        for &mebibytes in sizes {
            let name = format!("large-{kind}-{mebibytes}MiB");
            if !bench.wants(&name) {
                continue;
            }
            let (input, output) = (bench.dir.join(format!("{name}.co")), bench.output());
            build::object(&bench.llvm, kernels, mebibytes * MIB, whole, &input)?;
            // Otherwise the system writes the input back while we measure.
            std::fs::File::open(&input)?.sync_all()?;
            let mut copy = Command::new("cp");
            copy.arg("--reflink=never").arg(&input).arg(&output);

            let runs = if mebibytes > DISASSEMBLED_SIZE { 9 } else { 41 };
            let times = medians(vec![copy, bench.rewrite(&input)], runs, &output)?;
            let (copy, ours, size) = (times[0], times[1], input.metadata()?.len() as f64);
            println!(
                "{name}: {ours:.1} ms; {:.1} MiB in, {:.1} MiB out; peak memory {:.2} times the input",
                size / MIB as f64,
                output.metadata()?.len() as f64 / MIB as f64,
                peak_memory(&bench.rewrite(&input))? / size
            );
            println!("  {:.1} times the {copy:.1} ms of cp", ours / copy);
            if mebibytes == DISASSEMBLED_SIZE {
                let objdump = medians(vec![bench.disassemble(&input)], 3, &output)?[0];
                println!("  1/{:.0} of the {objdump:.0} ms of llvm-objdump -d", objdump / ours);
            }
            if let Some((smaller, time)) = previous.replace((size, ours)) {
                println!(
                    "  {:.1} times the last input took {:.1} times as long",
                    size / smaller,
                    ours / time
                );
            }
        }
    }
    Ok(())
}
