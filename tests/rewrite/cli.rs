//! The command's output, exit statuses and handling of files.

#![cfg(all(unix, feature = "cli"))]

use crate::support::fixture;
use crate::support::llvm::{code_object, run_with_input};
use crate::support::scratch::{REWRITER, Ran, Scratch};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::Command;

const ISA: &str = "amdgcn-amd-amdhsa--gfx1250";

/// A folder with `good.co`, which can be rewritten, and `bad.co`, which cannot.
fn folder() -> Scratch {
    let bad =
        "KERNEL k\ns_barrier_signal_isfirst -3\ns_cselect_b32 s2, 1, 0\ns_endpgm\nEND_KERNEL k";
    let folder = Scratch::new();
    folder.write("good.co", fixture("in_place")).write("bad.co", code_object(bad));
    folder
}

#[track_caller]
fn assert_run(folder: &Scratch, arguments: &str, status: i32, stdout: &str) {
    assert_eq!(folder.run(arguments).expect(status, "").stdout, stdout, "{arguments}");
}

fn expected() -> Vec<u8> {
    hotswap::rewrite(&fixture("in_place"), &hotswap::Options::new()).unwrap().into_bytes()
}

#[test]
fn a_dry_run_prints_a_summary_and_writes_nothing() {
    let folder = folder();
    let Ran { status, stdout, stderr } = folder.run("good.co");
    assert_eq!((status, stdout.as_str(), folder.list("").len()), (0, "RESULT: SUCCESS\n", 2));
    insta::assert_snapshot!(stderr, @r#"
    barrier-isfirst: 1 in place (drops "isfirst" from barrier signals whose answer is not read)
    clause-nop: 2 in place (turns s_clause into s_nop)
    cluster-load: 3 in place (turns multicast loads into global loads, or clears their mask)
    setreg-mode-nops: 1 by trampoline (puts two v_nop before each write to MODE)
    dry run: use --output to write the result
    "#);
    assert_eq!(folder.run("good.co --quiet --jobs 1").stderr, "");
}

#[test]
fn a_failure_explains_itself_and_keeps_the_old_output() {
    let folder = folder();
    let Ran { status, stdout, stderr } = folder.run("bad.co -o good.co");
    assert_eq!((status, stdout.as_str()), (1, "RESULT: ERROR\n"));
    let address = crate::support::loader::load(&folder.read("bad.co")).address("k");
    insta::assert_snapshot!(stderr.replace(&format!("{address:#x}"), "ADDRESS"), @r"
    error: k at ADDRESS: s_barrier_signal_isfirst -3
      barrier-isfirst: the code reads which wave reached the cluster barrier first, and A0 cannot tell
      help: elect the wave another way; mode `always` of this rule drops the answer, which changes behaviour
    error: bad.co: 1 site cannot be rewritten; nothing was written
    ");
    assert_eq!((folder.read("good.co"), folder.list("").len()), (fixture("in_place"), 2));
}

#[test]
fn the_status_lines_are_comgrs() {
    let folder = folder();
    assert_run(&folder, &format!("good.co {ISA} {ISA} --output a.co"), 0, "RESULT: SUCCESS\n");
    assert_run(
        &folder,
        "good.co --dump b.co --check-idempotent",
        0,
        "REWRITE: SUCCESS\nIDEMPOTENT: YES\n",
    );
    assert_eq!([folder.read("a.co"), folder.read("b.co")], [expected(), expected()]);

    let gfx942 = "amdgcn-amd-amdhsa--gfx942";
    assert_run(&folder, &format!("good.co {gfx942} {gfx942}"), 2, "RESULT: INVALID_ARGUMENT\n");
    assert_run(
        &folder,
        &format!("good.co {ISA} amdgcn-amd-amdhsa--gfx1251"),
        2,
        "RESULT: INVALID_ARGUMENT\n",
    );
    assert_run(
        &folder,
        "good.co x y --expect-status INVALID_ARGUMENT",
        0,
        "RESULT: INVALID_ARGUMENT\n",
    );
    assert_run(&folder, "bad.co --expect-status ERROR", 0, "RESULT: ERROR\n");
    assert_run(
        &folder,
        "good.co --expect-status ERROR",
        1,
        "RESULT: SUCCESS\nFAILED: expected status ERROR, saw SUCCESS\n",
    );
    assert_run(&folder, "good.co --expect-status SUCCESS -o c.co", 0, "RESULT: SUCCESS\n");
    assert!(!folder.path("c.co").exists());
}

#[test]
fn bad_usage_and_bad_files_exit_with_2() {
    let folder = folder();
    for (arguments, cause) in [
        ("", "<INPUT>"),
        (&format!("good.co {ISA}"), "<TARGET_ISA>"),
        ("good.co --rule clause-nop", "ID=MODE"),
        ("good.co --rule clause=off", "the rules are"),
        ("good.co --rule wmma-k128=fast", "on, off, split, scaled"),
        ("good.co --rule all=mask", "its modes are on, off"),
        ("missing.co", "cannot read missing.co"),
        (". --check-idempotent", "is a folder"),
        ("- --in-place", "standard input"),
        ("good.co -o .", "folder"),
        ("good.co -o missing/out.co", "cannot write missing/out.co"),
        ("good.co -o /dev/full", "No space left"),
    ] {
        let Ran { status, stdout, stderr } = folder.run(arguments);
        assert!(
            status == 2 && stderr.contains(cause) && !stdout.contains("SUCCESS"),
            "{arguments}: {status} {stderr}"
        );
    }
    assert_eq!(folder.list("").len(), 2);
}

#[test]
fn later_rule_settings_win() {
    let summary = folder().run("good.co --rule all=off --rule clause-nop=on").stderr;
    assert!(
        summary.contains("clause-nop: 2 in place")
            && summary.contains("cluster-load: 3 left unfixed"),
        "{summary}"
    );
}

#[test]
fn lists_the_rules_that_the_manual_describes() {
    let folder = folder();
    let Ran { status, stdout: listing, .. } = folder.run("--list-rules");
    let manual = include_str!("../../docs/rules.md");
    assert_eq!(status, 0);
    for rule in hotswap::rules() {
        assert!(
            listing.contains(rule.id()) && manual.contains(&format!("`{}`", rule.id())),
            "{}",
            rule.id()
        );
    }
    assert_run(
        &folder,
        "--version",
        0,
        concat!("hotswap-rewrite ", env!("CARGO_PKG_VERSION"), "\n"),
    );
}

#[test]
fn a_dash_is_a_standard_stream() {
    let output = run_with_input(&mut folder().command(REWRITER, "- -o -"), &fixture("in_place"));
    assert!(output.status.success() && output.stdout == expected());
}

#[test]
fn the_input_may_be_the_output_and_keeps_its_mode_and_links() {
    let folder = folder();
    fs::set_permissions(folder.path("good.co"), fs::Permissions::from_mode(0o751)).unwrap();
    symlink("good.co", folder.path("link.co")).unwrap();
    assert_run(&folder, "link.co -o link.co", 0, "RESULT: SUCCESS\n");
    assert!(folder.path("link.co").is_symlink() && folder.read("good.co") == expected());
    assert_eq!(
        (
            fs::metadata(folder.path("good.co")).unwrap().permissions().mode() & 0o777,
            folder.list("").len()
        ),
        (0o751, 3)
    );
}

#[test]
fn a_pipe_is_written_to_and_not_replaced() {
    let folder = folder();
    assert!(Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    let mut child = folder.command(REWRITER, "good.co -q -o pipe").spawn().unwrap();
    assert!(folder.read("pipe") == expected());
    assert!(
        child.wait().unwrap().success()
            && fs::metadata(folder.path("pipe")).unwrap().file_type().is_fifo()
    );
}

#[test]
fn paths_need_not_be_text() {
    let (folder, name) = (folder(), std::ffi::OsStr::from_bytes(b"a b \xff.co"));
    assert!(folder.command(REWRITER, "good.co -q -o").arg(name).output().unwrap().status.success());
    assert!(folder.read(name) == expected());
}

#[test]
fn names_from_the_input_cannot_drive_the_terminal() {
    let folder = folder();
    let mut input = code_object("KERNEL evil_name\n.long 0xffffffff\nEND_KERNEL evil_name");
    while let Some(at) = input.windows(5).position(|text| text == b"evil_") {
        input[at..at + 5].copy_from_slice(b"\x1b[2J\n");
    }
    folder.write("evil.co", input);
    assert!(folder.run("evil.co").stderr.starts_with("error: \\u{1b}[2J\\nname at"));
}

#[test]
fn a_flood_is_cut_to_a_few_of_each_kind_and_the_report_keeps_all() {
    let site = "s_barrier_signal_isfirst -3\ns_cselect_b32 s2, 1, 0\n";
    let many = format!("KERNEL k\n{}s_endpgm\nEND_KERNEL k", site.repeat(40));
    let folder = Scratch::new();
    folder.write("in/many.co", code_object(&many));
    folder.write("in/other.co", code_object("KERNEL rare\n.long 0xffffffff\nEND_KERNEL rare"));
    let ran = folder.run("in --report -").expect(1, "error: 35 more of this kind");
    assert_eq!(ran.stderr.matches("s_barrier_signal_isfirst").count(), 5);
    assert!(ran.stderr.contains("rare at 0x"), "{ran:?}");
    assert_eq!(ran.stdout.matches("s_barrier_signal_isfirst").count(), 40);
    folder.run("in/many.co --on-failure trap").expect(0, "warning: 35 more of this kind");
}

#[test]
fn settings_hold_only_at_the_chosen_kernels_and_sites() {
    let site = "ds_load_2addr_b32 v[0:1], v2 offset1:1\nv_mov_b32 v5, 0\n";
    let kernel = |name| {
        format!("KERNEL {name}\n{}s_wait_dscnt 0\ns_endpgm\nEND_KERNEL {name}\n", site.repeat(3))
    };
    let input = code_object(&["_Z4gemmPf", "gemm2", "other"].map(kernel).concat());
    let folder = Scratch::new();
    folder.write("in", &input);
    // For each kernel, how many of its instructions start so.
    let counts = |arguments: &str, mnemonic: &str| {
        folder.run(&format!("in -o out --placement inline {arguments}")).expect(0, "");
        ["_Z4gemmPf", "gemm2", "other"].map(|name| {
            let listing = folder.llvm("llvm-objdump", &format!("--disassemble-symbols={name} out"));
            listing.matches(mnemonic).count()
        })
    };
    let start = crate::support::loader::load(&input).address("other");
    let (second, third) = (start + 12, start + 24);
    for (only, left) in [
        ("gemm*".into(), [3, 3, 0]),
        ("gemm(float*) --only other".into(), [3, 0, 3]),
        (format!("other@{second:#x}"), [0, 0, 1]),
        (format!("@{start:#x}..{third:#x}"), [0, 0, 2]),
        (format!("gemm2@{second:#x}"), [0, 0, 0]),
    ] {
        assert_eq!(counts(&format!("--rule all=off --only {only}"), "_2addr_"), left, "{only}");
    }
    let [standard, cautious] = ["", "--preset cautious"].map(|it| counts(it, "s_wait_dscnt")[0]);
    assert!(standard < cautious);
    assert_eq!(
        counts("--preset cautious --only gemm2", "s_wait_dscnt"),
        [standard, cautious, standard]
    );
    folder.run("in --only gemm").expect(0, "--only gemm matches no kernel");
    folder.run("in --only gemm@12").expect(2, "expected an address");
}

#[test]
fn a_choice_of_all_or_of_nothing_is_like_none() {
    let folder = Scratch::new();
    folder.write("in", fixture("gemm_fp8"));
    let output = |arguments: &str| {
        folder.run(&format!("in -o out {arguments}")).expect(0, "");
        folder.read("out")
    };
    for setting in [
        "--preset cautious",
        "--rule wmma-spacing=off --rule wmma-completion-wait=off --preset cautious",
    ] {
        assert!(output(&format!("{setting} --only gemm_fp8")) == output(setting));
        assert!(
            output(&format!("{setting} --only none")) == output("")
                && output("") != output(setting)
        );
    }
}
