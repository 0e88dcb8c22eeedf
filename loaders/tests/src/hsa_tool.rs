//! `libhotswap_hsa`, in a host that plays a runtime with faults. `programs/host.cpp` has the
//! scenarios.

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
fn short_tables_and_reused_buffers_are_handled() {
    let (folder, log) = scenario("edges_of_readers", &[]);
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
fn a_ninth_runtime_is_turned_down_loudly_and_the_others_are_served() {
    let (folder, log) = scenario("many_runtimes", &[("HOTSWAP_LOG", "error")]);
    assert_eq!(log.matches("copies of the runtime; NOTHING will be").count(), 1, "{log}");
    folder.assert_output_is_fixed("faulty.co");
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
    with_tool(folder.command(&*HOST), &["a0", "faulty.co"], &[("HSA_TOOLS_LIB", &twice)]);
    folder.assert_output_is_fixed("faulty.co");
    scenario("around_another_tool", &[]).0.assert_output_is_fixed("faulty.co");
}
