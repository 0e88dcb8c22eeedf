//! Times the whole rewriter process beside `llvm-objdump -d` and `cp`, on one file in one run.

mod build;

use crate::corpus::jax_objects;
use crate::llvm::{Llvm, install};
use crate::shell::{release_binary, run, work_dir};
use anyhow::Result;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const MIB: usize = 1 << 20;
const FAST_RUNS: usize = 31;
const SLOW_RUNS: usize = 3;
const GNU_TIME: &str = "/usr/bin/time";

pub fn measure(mebibytes: usize) -> Result<()> {
    let (llvm, rewriter, corpus, dir) =
        (Llvm::find_or_install()?, release_binary()?, jax_objects()?, work_dir("bench")?);
    if !Path::new(GNU_TIME).exists() {
        install(&["time"])?;
    }
    for (name, whole) in [("with-metadata", true), ("code-only", false)] {
        let (input, output) = (dir.join(format!("{name}-{mebibytes}.co")), dir.join("output.co"));
        build::object(&llvm, &corpus, mebibytes * MIB, whole, &input)?;
        let rewrite = |mut command: Command| {
            command.arg(&input).args(["--quiet", "--output"]).arg(&output);
            command
        };
        let mut copy = Command::new("cp");
        copy.arg(&input).arg(&output);
        let mut disassemble = llvm.command("llvm-objdump");
        disassemble.args(["-d", "--mattr=+real-true16"]).arg(&input);

        let [copy, ours] = medians([copy, rewrite(Command::new(&rewriter))], FAST_RUNS, &output)?;
        let output_size = output.metadata()?.len() as f64;
        let [objdump] = medians([disassemble], SLOW_RUNS, &output)?;
        let mut timed = Command::new(GNU_TIME);
        timed.args(["--format=%M", "--output"]).arg(dir.join("peak")).arg(&rewriter);
        run(rewrite(timed).stdout(Stdio::null()))?;
        let peak = 1024.0 * std::fs::read_to_string(dir.join("peak"))?.trim().parse::<f64>()?;

        let (size, milliseconds) =
            (input.metadata()?.len() as f64, |time: Duration| 1e3 * time.as_secs_f64());
        println!(
            "{name}: {:.1} MiB in, {:.1} MiB out",
            size / MIB as f64,
            output_size / MIB as f64
        );
        println!(
            "  hotswap-rewrite {:9.1} ms, peak memory {:.1} times the input",
            milliseconds(ours),
            peak / size
        );
        println!(
            "  cp              {:9.1} ms, ours is {:.1} times that",
            milliseconds(copy),
            ours.div_duration_f64(copy)
        );
        println!(
            "  llvm-objdump -d {:9.1} ms, {:.0} times ours",
            milliseconds(objdump),
            objdump.div_duration_f64(ours)
        );
    }
    Ok(())
}

/// The commands take turns, so that a busy moment of the machine hits them alike.
/// Each run writes a new file: freeing the last one's pages is no part of the work.
fn medians<const N: usize>(
    mut commands: [Command; N],
    runs: usize,
    output: &Path,
) -> Result<[Duration; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..runs {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            if output.exists() {
                std::fs::remove_file(output)?;
            }
            let start = Instant::now();
            run(command.stdout(Stdio::null()))?;
            times.push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[runs / 2]
    }))
}
