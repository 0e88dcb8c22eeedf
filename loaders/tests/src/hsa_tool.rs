//! `libhotswap_hsa`, in a host that plays the runtime. `programs/host.cpp` has the scenarios.

use crate::support::{Folder, RELEASE, Ran, compile, succeed};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

pub static HOST: LazyLock<PathBuf> = LazyLock::new(|| {
    let flags = ["-DAMD_INTERNAL_BUILD", "-isystem", "/usr/include/hsa", "-pthread", "-ldl"];
    compile("host", "host.cpp", &flags)
});

pub fn tool() -> PathBuf {
    RELEASE.join("lib/libhotswap_hsa.so")
}

#[track_caller]
fn with_tool(mut host: Command, arguments: &[&str], variables: &[(&str, &str)]) -> Ran {
    host.args(arguments).env("HSA_TOOLS_LIB", tool()).env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    succeed(host.envs(variables.iter().copied()))
}

/// Runs under the memory checker, and returns the log.
#[track_caller]
fn scenario(name: &str, variables: &[(&str, &str)]) -> (Folder, String) {
    let folder = Folder::new();
    let log = with_tool(folder.memory_checked(&HOST), &[name], variables).stderr;
    (folder, log)
}

/// Returns the log.
#[track_caller]
fn load(folder: &Folder, what: [&str; 2], variables: &[(&str, &str)], status: &str) -> String {
    let ran = with_tool(folder.command(&*HOST), &what, variables);
    assert_eq!(ran.stdout, status, "{}", ran.stderr);
    ran.stderr
}

const INFO: (&str, &str) = ("HOTSWAP_LOG", "info");
const NO_CACHE: (&str, &str) = ("HOTSWAP_CACHE_MIB", "0");

#[test]
fn eight_a0s_share_one_rewrite_and_other_agents_get_none() {
    let (folder, log) = scenario("mixed_agents", &[INFO]);
    folder.assert_output_is_fixed("faulty.co");
    assert_eq!(log.matches(": rewritten, ").count(), 1, "{log}");
    assert_eq!(log.matches("warning: gfx12-5-generic").count(), 1, "{log}");
}

#[test]
fn function_pointers_follow_moved_code_in_the_loaded_image() {
    let (folder, _) = scenario("relocations", &[("HOTSWAP_PLACEMENT", "inline")]);
    folder.assert_output_is_fixed("calls.co");
}

#[test]
fn every_kind_of_reader_is_covered() {
    let (folder, log) = scenario("all_readers", &[]);
    folder.assert_output_is_fixed("faulty.co");
    assert_eq!(log, "");
}

#[test]
fn each_refusal_fails_the_load_and_is_printed() {
    let variables = [("HOTSWAP_LOG", "error"), ("HOTSWAP_REFUSED_DIR", "refused/new")];
    let (folder, log) = scenario("refusals", &variables);
    assert_eq!(log.matches("hotswap: error: refusing to load").count(), 8, "{log}");
    assert_eq!(log.matches("s_barrier_signal_isfirst -3").count(), 2, "{log}");

    let saved = folder.path("refused/new").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let saved = saved.inspect(|path| assert!(log.contains(path.to_str().unwrap()), "{log}"));
    let mut saved: Vec<_> = saved.map(|path| std::fs::read(path).unwrap()).collect();
    saved.sort_by_key(Vec::len);
    assert!(saved == [&folder.read("faulty.co")[..500], &folder.read("unfixable.co")]);
}

#[test]
fn code_lives_as_long_as_its_executable_even_after_a_late_failure() {
    assert_eq!(scenario("lifetimes", &[NO_CACHE]).1, "");
}

#[test]
fn restarts_free_no_code_and_do_not_read_the_settings_again() {
    let (folder, _) = scenario("restarts", &[NO_CACHE]);
    folder.assert_output_is_fixed("faulty.co");
}

#[test]
fn an_unknown_table_is_left_alone_loudly() {
    let (_, log) = scenario("unknown_tables", &[("HOTSWAP_LOG", "error")]);
    assert_eq!(log.matches("NOTHING will be rewritten").count(), 3, "{log}");
}

#[test]
fn a_second_runtime_is_turned_down_loudly_and_the_first_is_still_served() {
    let (folder, log) = scenario("second_runtime", &[("HOTSWAP_LOG", "error")]);
    assert!(log.contains("another runtime") && log.contains("NOTHING will be rewritten"), "{log}");
    folder.assert_output_is_fixed("faulty.co");
}

#[test]
fn work_that_was_asked_for_on_b0_is_not_skipped_in_silence() {
    let (_, log) = scenario("covered_b0", &[("HOTSWAP_STRICT_MODE", "1")]);
    assert_eq!(log.matches("refusing to load").count(), 3, "{log}");
    assert!(!log.contains("A0") && log.contains("without the changes that were asked"), "{log}");
}

#[test]
fn sixteen_threads_share_one_rewrite() {
    // The memory checker runs one thread at a time, so the threads also run without it.
    let (folder, checked) = scenario("threads", &[INFO]);
    let parallel = with_tool(folder.command(&*HOST), &["threads"], &[INFO]).stderr;
    for log in [checked, parallel] {
        assert_eq!(log.matches(": rewritten, ").count(), 2, "{log}");
    }
    folder.assert_output_has(&["ds_load_b32"], &["s_clause", "_2addr_"]);
}

#[test]
fn a_lack_of_memory_fails_the_load_and_is_not_remembered() {
    let folder = Folder::new();
    let log = with_tool(folder.command(&*HOST), &["starved"], &[]).stderr;
    assert_eq!(log.matches("refusing to load").count(), 2, "{log}");
    folder.assert_output_has(&["ds_load_b32"], &["s_clause", "_2addr_"]);
}

#[test]
fn listing_the_tool_twice_does_no_harm() {
    let (folder, twice) = (Folder::new(), format!("{0} {0}", tool().display()));
    load(&folder, ["a0", "faulty.co"], &[("HSA_TOOLS_LIB", &twice)], "0");
    folder.assert_output_is_fixed("faulty.co");
}

#[test]
fn a_mistake_in_a_setting_fails_loads_on_a0_only() {
    let folder = Folder::new();
    for variable in ["HOTSWAP_RULES", "HOTSWAP_PLACEMENT", "HOTSWAP_ON_FAILURE", "HOTSWAP_JOBS"] {
        let log = load(&folder, ["a0", "faulty.co"], &[(variable, "oops")], "0x1000");
        assert!(log.contains(&format!("refusing to load a code object: {variable}")), "{log}");
        load(&folder, ["b0", "faulty.co"], &[(variable, "oops")], "0");
    }
    for variable in ["HOTSWAP_LOG", "HOTSWAP_CACHE_MIB"] {
        let log = load(&folder, ["a0", "faulty.co"], &[(variable, "oops")], "0");
        assert!(log.contains(&format!("warning: {variable}")), "{log}");
    }
    let log =
        load(&folder, ["a0", "unfixable.co"], &[("HOTSWAP_REFUSED_DIR", "safe.co")], "0x1010");
    assert!(log.contains("isfirst -3") && log.contains("cannot be saved"), "{log}");
}

#[test]
fn switches_are_read_as_the_runtime_reads_its_own() {
    let folder = Folder::new();
    for off in ["", "0", "OFF", "False", "no", "n", "f"] {
        let variables = [("HOTSWAP_STRICT_MODE", off), ("HOTSWAP_ENTRY_TRAMPOLINES", off)];
        load(&folder, ["b0", "faulty.co"], &variables, "0");
        folder.assert_output_is("faulty.co");
    }
    load(&folder, ["b0", "faulty.co"], &[("HOTSWAP_STRICT_MODE", "yes")], "0");
    folder.assert_output_has(&["s_getreg_b32", "s_clause"], &[]);
}

#[test]
fn warnings_appear_unless_turned_off() {
    let (folder, trap) = (Folder::new(), ("HOTSWAP_ON_FAILURE", "trap"));
    let log = load(&folder, ["a0", "unfixable.co"], &[trap], "0");
    assert!(log.starts_with("hotswap: warning: ") && log.contains("elects"), "{log}");
    assert_eq!(load(&folder, ["a0", "unfixable.co"], &[trap, ("HOTSWAP_LOG", "error")], "0"), "");
}
