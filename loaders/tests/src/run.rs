//! `hotswap-rewrite --run`.

use crate::hsa_tool::{HOST, tool};
use crate::support::{Folder, RELEASE, run, succeed};
use std::fs;
use std::process::Command;

fn launcher(folder: &Folder, flags: &[&str]) -> Command {
    let mut command = folder.command(RELEASE.join("bin/hotswap-rewrite"));
    command.arg("--run").args(flags).arg("--");
    command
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
        |flags: &[&str], what: [&str; 2]| succeed(launcher(&folder, flags).arg(&*HOST).args(what));
    load(&["--rule", "all=off", "--rule=clause-nop=on"], ["a0", "faulty.co"]);
    folder.assert_output_has(&["_2addr_"], &["s_clause"]);
    load(&["--placement", "trampoline", "--placement", "inline"], ["a0", "faulty.co"]);
    folder.assert_output_has(&["ds_load_b32"], &["s_branch"]);
    folder.assert_output_has(&[], &["s_wait_dscnt"]);
    load(&["--preset", "cautious"], ["a0", "faulty.co"]);
    folder.assert_output_has(&["s_wait_dscnt"], &[]);
    load(&["--on-failure", "trap"], ["a0", "unfixable.co"]);
    folder.assert_output_has(&["s_trap 2"], &["isfirst"]);
    load(&["--entry-trampolines"], ["a0", "safe.co"]);
    folder.assert_output_has(&["global_prefetch_b8"], &[]);
    load(&["--strict-mode"], ["b0", "faulty.co"]);
    folder.assert_output_has(&["s_getreg_b32", "s_clause"], &[]);
}

#[test]
fn keeps_other_tools_and_settings_but_no_other_rewriter() {
    let ran = succeed(launcher(&Folder::new(), &["-j3", "--placement=auto"]).arg("env").envs([
        ("HSA_TOOLS_LIB", "libprofiler.so /opt/libhsa-hotswap.so libhotswap_hsa.so"),
        ("HSA_HOTSWAP_ENABLE", "1"),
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
