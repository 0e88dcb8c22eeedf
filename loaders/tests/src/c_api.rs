//! `libhotswap`.

use crate::support::{A0, B0, Folder, RELEASE, compile, llvm, succeed};
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| compile("api", "api.c", &["-lhotswap"]));

// The client prints the verdict, the error and the count of skipped parts. The numbers are ABI.
const UNCHANGED: &str = "0 0 0";
const REWRITTEN: &str = "1 0 0";

/// Returns the message and the file's part of the JSON report.
#[track_caller]
fn rewrite(folder: &Folder, arguments: &[&str], expected: &str) -> (String, Value) {
    let ran = succeed(folder.command(&*CLIENT).args(arguments));
    assert_eq!(ran.stdout, expected, "{}", ran.stderr);
    let report: Value = serde_json::from_slice(&folder.read("out.json")).unwrap();
    (ran.stderr, report["files"][0].clone())
}

#[test]
fn rewrites_what_is_faulty_and_hands_back_the_rest() {
    let folder = Folder::new();
    let (message, report) = rewrite(&folder, &["faulty.co"], REWRITTEN);
    folder.assert_output_is_fixed("faulty.co");
    assert_eq!((message.as_str(), &report["verdict"]), ("", &"needs-rewrite".into()));

    let (_, report) = rewrite(&folder, &["safe.co"], UNCHANGED);
    folder.assert_output_is("safe.co");
    assert_eq!(report["verdict"], "safe");
}

#[test]
fn rewrites_in_a_bundle_and_counts_what_it_cannot_examine() {
    let folder = Folder::new();
    let spir_v_header = [0x0723_0203u32, 0x1_0000, 0, 1, 0].map(u32::to_le_bytes);
    std::fs::write(folder.path("code.spv"), spir_v_header.concat()).unwrap();
    // This type gives HIP's plain layout; with `o` the first ELF input would be taken for the host.
    let bundler = |arguments: &str| {
        let mut bundler = llvm("clang-offload-bundler");
        succeed(bundler.current_dir(folder.path("")).arg("--type=bc").args(arguments.split(' ')))
    };
    let (native, portable) =
        ("hipv4-amdgcn-amd-amdhsa--gfx1250", "hip-spirv64-amd-amdhsa--amdgcnspirv");

    bundler(&format!("--targets={portable} --input=code.spv --output=portable"));
    let (message, report) = rewrite(&folder, &["portable"], "0 0 1");
    assert!(message.contains("SPIR-V"), "{message}");
    assert_eq!(report["verdict"], "unknown");

    // The runtime prefers the code object, so this SPIR-V does not count.
    let inputs = "--input=faulty.co --input=code.spv";
    bundler(&format!("--targets={native},{portable} {inputs} --output=both"));
    rewrite(&folder, &["both"], REWRITTEN);
    std::fs::rename(folder.path("out.co"), folder.path("both")).unwrap();
    bundler(&format!("--unbundle --targets={native} --input=both --output=out.co"));
    folder.assert_output_is_fixed("faulty.co");
}

#[test]
fn a_failure_gives_no_bytes_and_says_why() {
    let folder = Folder::new();
    let (message, report) = rewrite(&folder, &["unfixable.co"], "2 6 0");
    assert!(message.contains("elects at") && message.contains("isfirst -3"), "{message}");
    assert_eq!(report["verdict"], "unfixable");
    assert!(report.to_string().contains("elects") && !folder.path("out.co").exists());

    let (message, report) = rewrite(&folder, &["gfx942.co"], "2 2 0");
    assert!(message.contains("gfx942"), "{message}");
    assert_eq!((&report["verdict"], &report["error"]), (&"error".into(), &message.into()));
}

#[test]
fn each_option_has_its_effect() {
    let folder = Folder::new();
    rewrite(&folder, &["faulty.co", "rules", "all=off, clause-nop=on"], REWRITTEN);
    folder.assert_output_has(&["_2addr_"], &["s_clause"]);
    rewrite(&folder, &["faulty.co", "placement", "1"], REWRITTEN);
    folder.assert_output_has(&["s_branch"], &[]);
    rewrite(&folder, &["faulty.co", "placement", "2"], REWRITTEN);
    folder.assert_output_has(&["ds_load_b32"], &["s_branch"]);
    folder.assert_output_has(&[], &["s_wait_dscnt"]);
    rewrite(&folder, &["faulty.co", "preset", "1"], REWRITTEN);
    folder.assert_output_has(&["s_wait_dscnt"], &[]);
    rewrite(&folder, &["faulty.co", "device_name", "1"], REWRITTEN);
    assert_eq!(folder.read("out.co")[48], 0xeb, "the machine in e_flags is gfx1250-strict");
    let (warning, _) = rewrite(&folder, &["unfixable.co", "on_failure", "1"], REWRITTEN);
    folder.assert_output_has(&["s_trap 2"], &["isfirst"]);
    assert!(warning.contains("elects"), "{warning}");

    rewrite(&folder, &["faulty.co", "source_isa", A0], UNCHANGED);
    rewrite(&folder, &["faulty.co", "target_isa", B0], UNCHANGED);
    rewrite(&folder, &["safe.co", "flags", "1"], REWRITTEN);
    folder.assert_output_has(&["global_prefetch_b8"], &[]);
    rewrite(&folder, &["faulty.co", "target_isa", B0, "flags", "2"], REWRITTEN);
    folder.assert_output_has(&["s_getreg_b32", "s_clause"], &[]);
    for (flags, count) in [("0", 0), ("4", 1)] {
        let (_, report) = rewrite(&folder, &["safe.co", "flags", flags], UNCHANGED);
        assert_eq!(report["objects"][0]["kernels"].as_array().map_or(0, Vec::len), count);
    }
    for (flags, lists_sites) in [("0", true), ("8", false)] {
        let (_, report) = rewrite(&folder, &["faulty.co", "flags", flags], REWRITTEN);
        assert_eq!(report["objects"][0]["sites"].is_array(), lists_sites);
    }
}

#[test]
fn misuse_is_an_error_and_nothing_leaks() {
    let folder = Folder::new();
    let version = succeed(folder.memory_checked(&CLIENT).args(["misuse", "faulty.co"])).stdout;
    let command = succeed(Command::new(RELEASE.join("bin/hotswap-rewrite")).arg("--version"));
    assert_eq!(command.stdout, format!("hotswap-rewrite {version}"));
}

#[test]
fn a_lack_of_memory_for_the_output_is_an_error() {
    succeed(Folder::new().command(&*CLIENT).args(["starved", "huge.co"]));
}
