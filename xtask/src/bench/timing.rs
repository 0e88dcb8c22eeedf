//! The time and memory of whole processes.

use crate::llvm::install;
use crate::shell::run;
use anyhow::Result;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const GNU_TIME: &str = "/usr/bin/time";

/// In milliseconds. The commands take turns, so that a busy moment of the machine hits them alike.
/// Each run writes a new `output`: freeing the last one's pages is no part of the work.
pub fn medians(mut commands: Vec<Command>, runs: usize, output: &Path) -> Result<Vec<f64>> {
    let mut times = vec![Vec::new(); commands.len()];
    for _ in 0..runs {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            if output.exists() {
                std::fs::remove_file(output)?;
            }
            let start = Instant::now();
            run(command.stdout(Stdio::null()).stderr(Stdio::null()))?;
            times.push(1e3 * start.elapsed().as_secs_f64());
        }
    }
    Ok(times.into_iter().map(median).collect())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The largest resident size, in bytes.
pub fn peak_memory(command: &Command) -> Result<f64> {
    if !Path::new(GNU_TIME).exists() {
        install(&["time"])?;
    }
    let record = tempfile::NamedTempFile::new()?;
    let mut timed = Command::new(GNU_TIME);
    timed.args(["--format=%M", "--output"]).arg(record.path());
    run(timed
        .arg(command.get_program())
        .args(command.get_args())
        .stdout(Stdio::null())
        .stderr(Stdio::null()))?;
    Ok(1024.0 * std::fs::read_to_string(record.path())?.trim().parse::<f64>()?)
}
