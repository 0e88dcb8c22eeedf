//! `hotswap-rewrite --run`.

use crate::hsa_tool::{HOST, tool};
use crate::machine::Gpu;
use crate::rocr::{A0, B0, add_client, library, start};
use crate::support::{Folder, RELEASE, Ran, run, succeed};
use std::fs;
use std::process::Command;

fn launcher(folder: &Folder, flags: &[&str]) -> Command {
    let mut command = folder.command(RELEASE.join("bin/hotswap-rewrite"));
    command.arg("--run").args(flags).arg("--");
    command
}

/// Loads a file in AMD's runtime. `launcher` may already have the start of a command.
fn load_in_rocr(folder: &Folder, launcher: &mut Command, gpu: Gpu, file: &str) -> Ran {
    succeed(
        add_client(launcher, folder, &[gpu]).args([start(&library()), format!("memory:{file}")]),
    )
}

#[test]
fn protects_a_program_whose_list_of_tools_is_replaced() {
    let folder = Folder::new();
    for wrapper in [&["env", "HSA_TOOLS_LIB=libm.so.6"][..], &["env", "-u", "HSA_TOOLS_LIB"]] {
        load_in_rocr(&folder, launcher(&folder, &[]).args(wrapper), A0, "faulty.co");
        folder.assert_output_is_fixed("faulty.co");
    }
    let steps = ["tools:libm.so.6", &start(&library()), "memory:faulty.co"];
    succeed(add_client(&mut launcher(&folder, &[]), &folder, &[A0]).args(steps));
    folder.assert_output_is_fixed("faulty.co");

    // Either way of finding the tool is enough, and without both there is none.
    let without = ["env", "-u", "LD_PRELOAD"];
    load_in_rocr(&folder, launcher(&folder, &[]).args(without), A0, "faulty.co");
    folder.assert_output_is_fixed("faulty.co");
    succeed(add_client(launcher(&folder, &[]).args(without), &folder, &[A0]).args(steps));
    folder.assert_output_is("faulty.co");
}

#[test]
fn protects_both_copies_of_the_runtime() {
    let folder = Folder::new();
    let copy = folder.path("libhsa-runtime64.so");
    fs::copy(library(), &copy).unwrap();
    let mut command = launcher(&folder, &[]);
    add_client(&mut command, &folder, &[A0]).args([start(&library()), start(&copy)]);
    let log =
        succeed(command.args(["memory:faulty.co", &start(&library()), "file:faulty.co"])).stderr;
    folder.assert_output_is_fixed("faulty.co");
    assert!(folder.read("loaded-0.co") == folder.read("loaded-1.co"));
    assert_eq!(log.matches("is loaded").count(), 2, "{log}");
}

#[test]
fn tells_at_exit_if_a_runtime_may_have_skipped_the_tool() {
    let folder = Folder::new();
    let log = |switch: &str, preloaded: &str| {
        let script = format!(
            "HSA_TOOLS_ROCPROFILER_V1_TOOLS={switch} \
            LD_PRELOAD=$LD_PRELOAD:{preloaded} exec env true"
        );
        succeed(launcher(&folder, &[]).args(["sh", "-c", &script])).stderr
    };
    let runtime = library();
    let runtime = runtime.to_str().unwrap();
    assert!(log("0", runtime).contains("NOTHING was rewritten"));
    assert_eq!([log("1", runtime), log("0", "")], ["", ""]);
    // This runtime starts its tools whatever the switch says.
    let mut command = launcher(&folder, &["--quiet"]);
    command.args(["env", "-u", "HSA_TOOLS_ROCPROFILER_V1_TOOLS"]);
    assert_eq!(load_in_rocr(&folder, &mut command, A0, "faulty.co").stderr, "");
}

#[test]
fn a_program_built_with_address_sanitizer_still_starts() {
    let folder = Folder::new();
    fs::write(folder.path("main.c"), "int main(void) { return 42; }").unwrap();
    succeed(folder.command("cc").args(["-fsanitize=address", "main.c"]));
    let ran = run(launcher(&folder, &[]).arg("./a.out").env("ASAN_OPTIONS", "detect_leaks=0"));
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(42), ""));
}

#[test]
fn keeps_the_name_that_the_user_chose_for_an_a0() {
    let folder = Folder::new();
    let mut command = launcher(&folder, &[]);
    command.args(["printenv", "HSA_DISABLE_GFX12_STRICT"]).env("HSA_DISABLE_GFX12_STRICT", "0");
    assert_eq!(succeed(&mut command).stdout, "0");
}

#[test]
fn starts_nothing_if_the_tool_does_not_load() {
    let folder = Folder::new();
    let (path, whole) = (folder.path("libhotswap_hsa.so"), fs::read(tool()).unwrap());
    let assert_refused = |contents: &[u8], cause: &str| {
        fs::write(&path, contents).unwrap();
        let ran = run(launcher(&folder, &[]).args(["echo", "started"]).env("HSA_TOOLS_LIB", &path));
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(2), ""), "{ran:?}");
        assert!(ran.stderr.contains("cannot be loaded") && ran.stderr.contains(cause), "{ran:?}");
    };
    assert_refused(b"text", "ELF");
    assert_refused(&whole[..whole.len() / 2], "ELF");
    assert_refused(&fs::read(RELEASE.join("lib/libhotswap.so")).unwrap(), "OnLoad");
    // As if it were built for a later C library. The name is first found among the dynamic strings.
    let mut too_new = whole.clone();
    let version = whole.windows(10).position(|text| text == b"GLIBC_2.14").unwrap();
    too_new[version..][..10].copy_from_slice(b"GLIBC_9.14");
    assert_refused(&too_new, "GLIBC_9.14");
}

#[test]
fn turns_the_tool_on_where_naming_it_is_not_enough() {
    let (folder, load) = (Folder::new(), ["a0", "faulty.co"]);
    succeed(folder.command(&*HOST).args(load).env("HSA_TOOLS_LIB", tool()));
    folder.assert_output_is("faulty.co");

    let log = succeed(launcher(&folder, &[]).arg(&*HOST).args(load)).stderr;
    folder.assert_output_is_fixed("faulty.co");
    assert!(log.contains("is loaded") && log.contains("clause-nop: 1"), "{log}");
    assert_eq!(succeed(launcher(&folder, &["--quiet"]).arg(&*HOST).args(load)).stderr, "");
}

#[test]
fn flags_reach_the_tool() {
    let folder = Folder::new();
    let load =
        |flags: &[&str], gpu, file| load_in_rocr(&folder, &mut launcher(&folder, flags), gpu, file);
    load(&["--rule", "all=off", "--rule=clause-nop=on"], A0, "faulty.co");
    folder.assert_output_has(&["_2addr_"], &["s_clause"]);
    load(&["--placement", "trampoline", "--placement", "inline"], A0, "faulty.co");
    folder.assert_output_has(&["ds_load_b32"], &["s_branch"]);
    folder.assert_output_has(&[], &["s_wait_dscnt"]);
    load(&["--preset", "cautious"], A0, "faulty.co");
    folder.assert_output_has(&["s_wait_dscnt"], &[]);
    load(&["--on-failure", "trap"], A0, "unfixable.co");
    folder.assert_output_has(&["s_trap 2"], &["isfirst"]);
    load(&["--entry-trampolines"], A0, "safe.co");
    folder.assert_output_has(&["global_prefetch_b8"], &[]);
    load(&["--strict-mode"], B0, "faulty.co");
    folder.assert_output_has(&["s_getreg_b32", "s_clause"], &[]);
}

#[test]
fn keeps_other_tools_and_settings_but_no_other_rewriter() {
    let ran = succeed(launcher(&Folder::new(), &["-j3", "--placement=auto"]).arg("env").envs([
        ("HSA_TOOLS_LIB", "libprofiler.so /opt/libhsa-hotswap.so libhotswap_hsa.so"),
        ("HSA_HOTSWAP_ENABLE", "1"),
        ("LD_PRELOAD", &format!("{} libm.so.6", tool().display())),
        ("HOTSWAP_PLACEMENT", "inline"),
        ("HOTSWAP_ON_FAILURE", "trap"),
        ("HOTSWAP_LOG", "error"),
    ]));
    let mut variables: Vec<_> = ran.stdout.lines().filter(|line| line.starts_with('H')).collect();
    variables.sort();
    let tools =
        format!("HSA_TOOLS_LIB={} libprofiler.so", tool().canonicalize().unwrap().display());
    let expected = [
        "HOTSWAP_JOBS=3",
        "HOTSWAP_LOG=error",
        "HOTSWAP_ON_FAILURE=trap",
        "HOTSWAP_PLACEMENT=auto",
        "HSA_DISABLE_GFX12_STRICT=1",
        "HSA_HOTSWAP_DISABLE=1",
        &tools,
        "HSA_TOOLS_REPORT_LOAD_FAILURE=1",
        "HSA_TOOLS_ROCPROFILER_V1_TOOLS=1",
    ];
    assert_eq!(variables, expected);
    let preloaded = format!("LD_PRELOAD=libm.so.6:{}", tool().canonicalize().unwrap().display());
    assert!(ran.stdout.lines().any(|line| line == preloaded), "{ran:?}");
    assert!(ran.stderr.contains("libhsa-hotswap.so is left out"), "{ran:?}");
}

#[test]
fn the_programs_arguments_and_end_are_its_own() {
    let folder = Folder::new();
    let start = |words: &[&str]| run(launcher(&folder, &[]).args(words));
    let ran = start(&["sh", "-c", r#"printf '<%s>' "$@"; exit 42"#, "sh", "--help", "a b", "--"]);
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(42), "<--help><a b><-->"));
    assert_eq!(start(&["sh", "-c", "kill $$"]).code, None);
    assert_eq!(start(&["./missing"]).code, Some(127));
    assert_eq!(start(&["./text.co"]).code, Some(126));
    assert_eq!(start(&[]).code, Some(2));
}

#[test]
fn starts_nothing_without_a_tool_that_the_runtime_can_load() {
    let folder = Folder::new();
    succeed(folder.command("cp").arg(RELEASE.join("bin/hotswap-rewrite")).arg("."));
    fs::create_dir(folder.path("a b")).unwrap();
    fs::copy(tool(), folder.path("a b/libhotswap_hsa.so")).unwrap();
    let start = |command: &str, tools: &str| {
        let mut command = folder.command(folder.path(command));
        run(command.args(["--run", "--", "echo", "started"]).env("HSA_TOOLS_LIB", tools))
    };
    let alone = start("hotswap-rewrite", "");
    assert!(alone.code == Some(2) && alone.stderr.contains("tool is not at"), "{alone:?}");
    assert_eq!(start("hotswap-rewrite", tool().to_str().unwrap()).stdout, "started");

    fs::rename(folder.path("hotswap-rewrite"), folder.path("a b/hotswap-rewrite")).unwrap();
    let spaced = start("a b/hotswap-rewrite", "");
    assert!(spaced.code == Some(2) && spaced.stderr.contains("no spaces"), "{spaced:?}");
}
