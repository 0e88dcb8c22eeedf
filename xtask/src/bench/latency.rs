//! What rewriting at load time costs: a call of the C API on a small object, and the tool's size.

use crate::corpus::jax_objects;
use crate::dist;
use crate::shell::{files_below, root, run, stdout_of, work_dir};
use anyhow::{Result, ensure};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Times are also scaled to 50 KB.
const TYPICAL_SIZES: RangeInclusive<u64> = 25_000..=100_000;

/// Times our fixtures, and the objects of typical size among JAX's and those below `folder`.
pub fn measure(folder: Option<&Path>) -> Result<()> {
    let (dist, timer) = (dist::build()?.folder, work_dir("bench")?.join("latency"));
    run(Command::new("cc")
        .args(["-O2", "-o"])
        .args([&timer, &root().join("xtask/src/bench/latency.c")])
        .arg("-I")
        .args([dist.join("include"), dist.join("lib/libhotswap.so")]))?;

    let typical = |mut objects: Vec<PathBuf>| {
        objects.retain(|path| path.metadata().is_ok_and(|it| TYPICAL_SIZES.contains(&it.len())));
        objects
    };
    let mut groups = vec![
        ("fixtures".into(), files_below(&root().join("fixtures"), "co")?),
        ("JAX".into(), typical(jax_objects()?)),
    ];
    if let Some(folder) = folder {
        groups.push((folder.display().to_string(), typical(files_below(folder, "co")?)));
    }
    for (group, objects) in groups {
        ensure!(!objects.is_empty(), "{group} has no object of {TYPICAL_SIZES:?} bytes");
        println!("{group}:\n      KB  first call ms  median ms  verdict");
        let mut scaled = Vec::new();
        for object in objects {
            let line = stdout_of(
                Command::new(&timer).arg(&object).env("LD_LIBRARY_PATH", dist.join("lib")),
            )?;
            let [verdict, first, median] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                anyhow::bail!("the timer printed {line:?}");
            };
            let kilobytes = object.metadata()?.len() as f64 / 1e3;
            let name = object.file_name().unwrap_or_default().display();
            println!("  {kilobytes:6.1}  {first:>13}  {median:>9}  {verdict:9}  {name}");
            scaled.push(median.parse::<f64>()? * 50.0 / kilobytes);
        }
        scaled.sort_by(f64::total_cmp);
        for (which, index) in [("median", scaled.len() / 2), ("slowest", scaled.len() - 1)] {
            println!("  {which} object, scaled to 50 KB: {:.2} ms", scaled[index]);
        }
    }
    let size = dist.join("lib/libhotswap_hsa.so").metadata()?.len() as f64 / 1e6;
    println!("stripped HSA tool: {size:.2} MB");
    Ok(())
}
