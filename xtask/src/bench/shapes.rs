//! Made-up objects that would show a quadratic step, each at two sizes.

use super::timing::{medians, peak_memory};
use super::{Bench, build};
use crate::shell::{root, run};
use anyhow::Result;
use rmpv::Value;
use std::path::Path;
use std::process::{Command, Stdio};

const COUNTS: [usize; 2] = [10_000, 100_000];

/// It grows, so it needs a place.
const SITE: &str = "ds_load_2addr_b32 v[0:1], v2 offset1:5";
/// It needs a spare VGPR, and so liveness.
const BORROWING_SITE: &str = "ds_store_2addr_stride64_b64 v2, v[4:5], v[6:7] offset1:255";
const WMMA: &str = "v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[8:23], v[24:39], v[40:47]";

/// The source of an object with this many of something.
type Shape = fn(usize) -> String;

const SHAPES: [(&str, Shape); 18] = [
    ("kernels", |n| each(n, |i| kernel(i, SITE))),
    // Each has to grow, and its record in the note with it.
    ("metadata", |n| {
        let body = format!("{BORROWING_SITE}\nv_movrels_b32 v0, v0");
        each(n, |i| format!("KERNEL k{i}\n{body}\ns_endpgm\nEND_KERNEL k{i}, 128"))
    }),
    ("aliases", |n| {
        let names = each(n, |i| format!(".type a{i},@function\n.size a{i}, {}\na{i}:", 8 * n));
        kernel(0, &(names + &each(n, |_| SITE.into())))
    }),
    ("sites", |n| kernel(0, &each(n, |_| SITE.into()))),
    ("spare-registers", |n| kernel(0, &each(n, |_| BORROWING_SITE.into()))),
    ("wmmas", |n| kernel(0, &each(n, |_| format!("{WMMA}\nv_mov_b32 v0, v40")))),
    ("wmmas-far-from-valu", |n| kernel(0, &each(n, |_| format!("s_cbranch_scc1 1f\n{WMMA}\n1:")))),
    ("returns", |n| {
        let exit = format!("s_cbranch_scc1 1f\n{SITE}\ns_set_pc_i64 s[30:31]\n1:");
        function(0, &each(n, |_| exit.clone()))
    }),
    ("loops", |n| kernel(0, &each(n, |_| format!("1: {BORROWING_SITE}\ns_cbranch_scc1 1b")))),
    ("nested-loops", |n| {
        let ends = each(n / 10, |i| format!("s_cbranch_scc1 .L{}", n / 10 - 1 - i));
        kernel(
            0,
            &(each(n / 10, |i| format!(".L{i}: v_mov_b32 v3, v{}", i % 48))
                + BORROWING_SITE
                + "\n"
                + &ends),
        )
    }),
    // What is live has to flow against the order of the blocks.
    ("overlapping-loops", |n| {
        let link =
            |i: usize| format!(".L{}: v_mov_b32 v3, v{}\ns_cbranch_scc1 .L{i}", i + 1, i % 48);
        kernel(0, &format!(".L0: {BORROWING_SITE}\n{}", each(n, link)))
    }),
    ("far-branches", |n| {
        let branch = format!("s_cbranch_scc1 1f\ns_add_pc_i64 .Lend-1f\n1: {SITE}");
        kernel(0, &(each(n, |_| branch.clone()) + ".Lend:"))
    }),
    ("labels", |n| kernel(0, &each(n, |i| format!("s_cbranch_scc1 l{i}\n{SITE}\nl{i}:")))),
    ("computed-jumps", |n| {
        let jump = |i| {
            format!(
                "l{i}: s_get_pc_i64 s[0:1]\ns_add_nc_u64 s[0:1], s[0:1], s[2:3]\ns_set_pc_i64 s[0:1]"
            )
        };
        kernel(0, &format!("{}{SITE}", each(n, jump)))
    }),
    ("call-chain", |n| {
        let caller =
            |i| format!("{BORROWING_SITE}\n{}\ns_swap_pc_i64 s[30:31], s[0:1]", address(i));
        kernel(0, &caller(0)) + &each(n, |i| function(i, &caller((i + 1) % n)))
    }),
    ("calls", |n| {
        let call = |i| format!("{}\ns_swap_pc_i64 s[30:31], s[0:1]", address(i));
        kernel(0, &each(n, call)) + &each(n, |i| function(i, SITE))
    }),
    ("array-bases", |n| {
        let base = |i| {
            format!(
                "{}\ns_add_nc_u64 s[0:1], s[0:1], s[2:3]\ns_cbranch_scc1 1f\ns_set_pc_i64 s[30:31]\n1:",
                address(i)
            )
        };
        function(n, &each(n, base)) + &each(n, |i| function(i, "s_clause 0\ns_load_b32 s0, s[0:1]"))
    }),
    ("pointers", |n| {
        each(n, |i| function(i, SITE)) + ".data\n" + &each(n, |i| format!(".quad f{i}"))
    }),
];

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

fn kernel(number: usize, body: &str) -> String {
    format!("KERNEL k{number}\n{body}\ns_endpgm\nEND_KERNEL k{number}, 48\n")
}

/// The `v_nop` makes it long enough to leave a forwarder behind.
fn function(number: usize, body: &str) -> String {
    format!("FUNCTION f{number}\nv_nop\n{body}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f{number}\n")
}

fn address(function: usize) -> String {
    format!("s_get_pc_i64 s[0:1]\ns_add_nc_u64 s[0:1], s[0:1], f{function}@rel64+4")
}

pub fn measure(bench: &Bench) -> Result<()> {
    for (name, shape) in SHAPES {
        let case = format!("shape-{name}");
        if !bench.wants(&case) {
            continue;
        }
        let inputs = COUNTS.map(|count| bench.dir.join(format!("{case}-{count}.co")));
        for (count, input) in COUNTS.into_iter().zip(&inputs) {
            link(bench, &shape(count), if name == "metadata" { count } else { 0 }, input)?;
        }
        let commands = inputs.iter().map(|input| bench.rewrite(input)).collect();
        let times = medians(commands, 5, &bench.output())?;
        println!(
            "{case}: {:.1} ms; ten times as many: {:.1} ms, or {:.1} times as long, in {:.0} MiB",
            times[0],
            times[1],
            times[1] / times[0],
            peak_memory(&bench.rewrite(&inputs[1]))? / f64::from(1 << 20)
        );
        let outputs = COUNTS.map(|count| bench.dir.join(format!("output-{count}.co")));
        let mut commands = Vec::new();
        for (input, output) in inputs.iter().zip(&outputs) {
            run(bench.rewrite(input).stdout(Stdio::null()).stderr(Stdio::null()))?;
            std::fs::rename(bench.output(), output)?;
            let command = commands.push_mut(Command::new(&bench.rewriter));
            command.arg(input).args(["--quiet", "--verify"]).arg(output);
        }
        let times = medians(commands, 1, &bench.output())?;
        println!(
            "  verified in {:.1} ms, and in {:.1} times as long",
            times[0],
            times[1] / times[0]
        );
    }
    Ok(())
}

/// The first `described` kernels get metadata.
fn link(bench: &Bench, source: &str, described: usize, output: &Path) -> Result<()> {
    let record = |number| {
        let argument = Value::Map(vec![(".offset".into(), 0.into()), (".size".into(), 8.into())]);
        Value::Map(vec![
            (".args".into(), vec![argument; 8].into()),
            (".symbol".into(), format!("k{number}.kd").into()),
            (".max_flat_workgroup_size".into(), 32.into()),
            (".vgpr_count".into(), 127.into()),
        ])
    };
    let (dir, macros) = (tempfile::tempdir()?, root().join("tests/lit/kernel.inc"));
    let note = build::note(dir.path(), (0..described).map(record).collect())?;
    build::link(&bench.llvm, dir.path(), &format!(".include {macros:?}\n{source}{note}"), output)
}
