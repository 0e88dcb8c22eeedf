//! `hotswap-rewrite --doctor`, on made-up machines.

use crate::machine::{Gpu, TOPOLOGY, describe, write};
use crate::rocr;
use crate::support::{Folder, RELEASE, run, succeed};
use std::fs;

const A0: Gpu = Gpu { version: 120_500, revision: 0 };
const B0: Gpu = Gpu { version: 120_500, revision: 1 };
const GFX90A: Gpu = Gpu { version: 90_010, revision: 0 };

const RUN: &str = "    hotswap-rewrite --run -- PROGRAM\n";
const PLAIN_NAME: &str = "    hotswap-rewrite PATH --in-place\n";
const BOTH_NAMES: &str = "    hotswap-rewrite PATH --in-place --device-name both\n";

fn machine(gpus: &[Gpu]) -> Folder {
    let folder = Folder::new();
    describe(&folder.path("machine"), gpus);
    folder
}

/// A file that holds the strings by which a runtime is judged.
fn install(folder: &Folder, prefix: &str, version: Option<&str>, variables: &str) {
    let prefix = folder.path("machine").join(prefix);
    let strings = format!("gfx1250 HSA_AMD_TOOL_PRIORITY {variables}");
    write(&prefix.join("lib/libhsa-runtime64.so.1"), strings);
    version.inspect(|version| write(&prefix.join(".info/version"), version));
}

#[track_caller]
fn assert_says(folder: &Folder, variables: &[(&str, &str)], code: i32, texts: &[&str]) -> String {
    let mut command = folder.command(RELEASE.join("bin/hotswap-rewrite"));
    command.arg("--doctor").env("HOTSWAP_SYSROOT", "machine").envs(variables.iter().copied());
    let ran = run(&mut command);
    let report = ran.stdout + "\n";
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(code), ""), "{report}");
    texts.iter().for_each(|text| assert!(report.contains(text), "no {text:?} in\n{report}"));
    report
}

#[test]
fn works_with_no_driver() {
    let folder = Folder::new();
    fs::create_dir(folder.path("machine")).unwrap();
    let texts = ["GPUs\n  none\nRuntimes\n  none\n", "libhotswap_hsa.so loads", BOTH_NAMES];
    assert_says(&folder, &[], 0, &texts);
}

#[test]
fn tells_each_gpus_stepping_and_advises_only_for_an_a0() {
    let gpus = "GPUs
  node 1: gfx90a (ASIC revision 0)
  node 2: gfx1250, stepping B0 or later (ASIC revision 1)
  node 3: gfx1250, stepping A0 (ASIC revision 0)
Runtimes";
    assert_says(&machine(&[GFX90A, B0, A0]), &[], 0, &[gpus, RUN, BOTH_NAMES]);
    let report = assert_says(&machine(&[GFX90A, B0]), &[], 0, &["need no rewriting"]);
    assert!(!report.contains("--run"), "{report}");
}

#[test]
fn reads_the_revisions_that_amds_runtime_reads() {
    let (folder, gpus) = (Folder::new(), [0, 1, 15].map(|revision| Gpu { revision, ..rocr::A0 }));
    let by_runtime = succeed(rocr::bare(&folder, &gpus).arg("revisions")).stdout;
    let report = assert_says(&folder, &[], 0, &["gfx1201"]);
    let ours = report.lines().filter_map(|it| it.split_once("revision ")?.1.strip_suffix(')'));
    assert_eq!(ours.collect::<Vec<_>>().join("\n"), by_runtime);
}

#[test]
fn the_name_of_an_a0_follows_the_version_and_the_switch() {
    const SWITCH: &str = "HSA_DISABLE_GFX12_STRICT";
    for (version, known, value, name, advice) in [
        (Some("10.0.0"), "", "0", "gfx1250", PLAIN_NAME),
        (Some("10.2.1"), SWITCH, "", "gfx1250", PLAIN_NAME),
        (Some("10.2.1"), SWITCH, "0", "gfx1250-strict", BOTH_NAMES),
        (Some("10.3.0"), SWITCH, "", "gfx1250-strict", BOTH_NAMES),
        (Some("10.3.0"), SWITCH, "1", "gfx1250", PLAIN_NAME),
        (None, SWITCH, "", "gfx1250 or gfx1250-strict", BOTH_NAMES),
    ] {
        let folder = machine(&[A0]);
        install(&folder, "opt/rocm", version, known);
        let name = format!("name of an A0: {name}\n");
        let report = assert_says(&folder, &[(SWITCH, value)], 0, &[&name, advice]);
        assert_eq!(report.contains("STRICT=1 hotswap-rewrite --run"), value == "0", "{report}");
    }
}

#[test]
fn tells_whether_amds_hook_is_on() {
    let (disable, enable) = ("HSA_HOTSWAP_DISABLE", "HSA_HOTSWAP_ENABLE");
    let both = &*format!("{disable} {enable}");
    for (known, variable, state) in [
        ("", (enable, "1"), "absent"),
        (disable, (disable, "off"), "on"),
        (disable, (disable, "1"), "off"),
        (enable, (enable, ""), "off"),
        (enable, (enable, "1"), "on"),
        (both, (enable, ""), "may be on"),
        ("", ("HSA_TOOLS_LIB", "/opt/libhsa-hotswap.so"), "on, through HSA_TOOLS_LIB"),
    ] {
        let folder = machine(&[A0]);
        install(&folder, "opt/rocm", None, known);
        let texts = [&*format!("AMD's hook: {state}\n"), &format!("{}={}", variable.0, variable.1)];
        let report = assert_says(&folder, &[variable], 0, &texts);
        let is_advised = report.contains("HSA_HOTSWAP_DISABLE=1 PROGRAM");
        assert_eq!(is_advised, state.ends_with("on"), "{report}");
    }
}

#[test]
fn finds_each_runtime_once() {
    let folder = machine(&[A0]);
    let wheel = "venv/lib/python3.12/site-packages/torch";
    let prefixes = ["opt/rocm-10.2.0", wheel, "elsewhere", "usr"];
    prefixes.iter().for_each(|prefix| install(&folder, prefix, None, ""));
    std::os::unix::fs::symlink("rocm-10.2.0", folder.path("machine/opt/rocm")).unwrap();
    let variables = [("PATH", "/venv/bin:/usr/bin"), ("LD_LIBRARY_PATH", "/elsewhere/lib")];
    let report = assert_says(&folder, &variables, 0, &prefixes);
    assert_eq!(report.matches("libhsa-runtime64").count(), prefixes.len(), "{report}");
}

#[test]
fn each_problem_fails_it() {
    let folder = machine(&[A0]);
    let broken = [("HSA_TOOLS_LIB", "./libhotswap_hsa.so")];
    fs::write(folder.path("libhotswap_hsa.so"), "text").unwrap();
    let report = assert_says(&folder, &broken, 1, &["cannot be loaded", BOTH_NAMES]);
    assert!(!report.contains(RUN), "{report}");

    let old = folder.path("machine/usr/lib/libhsa-runtime64.so");
    write(&old, fs::read(rocr::library()).unwrap());
    assert_says(&folder, &[], 1, &["does not know gfx1250", "install a newer ROCm"]);

    let folder = machine(&[B0]);
    fs::remove_file(folder.path("machine/dev/kfd")).unwrap();
    assert_says(&folder, &[], 1, &["/dev/kfd cannot be used"]);

    let folder = machine(&[B0, A0]);
    write(&folder.path("machine").join(TOPOLOGY).join("nodes/2/properties"), "simd_count 8\n");
    assert_says(&folder, &[], 1, &["node 2: cannot be read", "may be an A0", RUN]);
}
