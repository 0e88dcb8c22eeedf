//! JAX's large library, beside the work on its bundles that no rewriter can avoid.

use super::Bench;
use super::timing::{median, peak_memory};
use crate::corpus::{Bundle, bundles, jax_wheels};
use crate::shell::run;
use anyhow::Result;
use md5::{Digest, Md5};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;
use zstd::zstd_safe::CParameter;

const LIBRARY: &str = "jax_plugins/xla_rocm7/xla_rocm_plugin.so";
const RUNS: usize = 5;

pub fn measure(bench: &Bench) -> Result<()> {
    let (input, output) = (jax_wheels()?.join(LIBRARY), bench.output());
    let library = std::fs::read(&input)?;
    let bundles = bundles(&library)?;
    let mut rewrite = bench.rewrite(&input);
    rewrite.stdout(Stdio::null());

    let mut times = [const { Vec::new() }; 4];
    for _ in 0..RUNS {
        let _ = std::fs::remove_file(&output);
        times[3].push(seconds(|| {
            run(Command::new("cp").arg("--reflink=never").arg(&input).arg(&output))
        })?);
        std::fs::remove_file(&output)?;
        times[0].push(seconds(|| recompress(&bundles, true))?);
        times[1].push(seconds(|| recompress(&bundles, false))?);
        times[2].push(seconds(|| run(&mut rewrite))?);
    }
    let [whole, streams, ours, copy] = times.map(median);
    let expanded: usize = bundles.iter().map(|bundle| bundle.expanded_size).sum();
    println!(
        "library: {ours:.2} s; {} bundles that expand to {:.2} GB; output {:.1}% of {:.0} MB",
        bundles.len(),
        expanded as f64 / 1e9,
        100.0 * output.metadata()?.len() as f64 / library.len() as f64,
        library.len() as f64 / 1e6,
    );
    println!("  peak memory {:.2} GiB", peak_memory(&rewrite)? / f64::from(1 << 30));
    println!("  {:.2} times the {whole:.2} s of recompressing its bundles", ours / whole);
    println!("  {:.2} times the {streams:.2} s of that without their hashes", ours / streams);
    println!("  neither of which reads or writes the file; cp takes {copy:.2} s");
    Ok(())
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// With clang's settings, on every core, in memory that is used again.
fn recompress(bundles: &[Bundle], hashes: bool) -> Result<()> {
    let queue = Mutex::new(bundles.iter());
    let next = || queue.lock().ok()?.next();
    let work = || {
        let mut plain = Vec::new();
        let mut compressor = zstd::bulk::Compressor::new(3)?;
        compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
        while let Some(bundle) = next() {
            plain.clear();
            plain.reserve(bundle.expanded_size);
            zstd::bulk::Decompressor::new()?.decompress_to_buffer(bundle.stream, &mut plain)?;
            std::hint::black_box((
                compressor.compress(&plain)?,
                hashes.then(|| Md5::digest(&plain)),
            ));
        }
        Ok(())
    };
    let threads = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })
}
