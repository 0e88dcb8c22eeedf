//! The HSA tool's variables, in AMD's runtime.

use crate::machine::Gpu;
use crate::rocr::{A0, B0, with_tool};
use crate::support::{Folder, succeed};

/// Returns the log.
#[track_caller]
fn load(
    folder: &Folder,
    (gpu, file): (Gpu, &str),
    variables: &[(&str, &str)],
    status: &str,
) -> String {
    let mut client = with_tool(folder, &[gpu]);
    let ran = succeed(client.arg(format!("memory:{file}")).envs(variables.iter().copied()));
    assert_eq!(ran.stdout.split(' ').next(), Some(status), "{}", ran.stderr);
    ran.stderr
}

#[test]
fn a_mistake_in_a_setting_fails_loads_on_a0_only() {
    let folder = Folder::new();
    for variable in ["HOTSWAP_RULES", "HOTSWAP_PLACEMENT", "HOTSWAP_ON_FAILURE", "HOTSWAP_JOBS"] {
        let log = load(&folder, (A0, "faulty.co"), &[(variable, "oops")], "0x1000");
        assert!(log.contains(&format!("refusing to load a code object: {variable}")), "{log}");
        load(&folder, (B0, "faulty.co"), &[(variable, "oops")], "0");
    }
    for variable in ["HOTSWAP_LOG", "HOTSWAP_CACHE_MIB"] {
        let log = load(&folder, (A0, "faulty.co"), &[(variable, "oops")], "0");
        assert!(log.contains(&format!("warning: {variable}")), "{log}");
    }
    let log = load(&folder, (A0, "unfixable.co"), &[("HOTSWAP_REFUSED_DIR", "safe.co")], "0x1010");
    assert!(log.contains("isfirst -3") && log.contains("cannot be saved"), "{log}");
}

#[test]
fn switches_are_read_as_the_runtime_reads_its_own() {
    let folder = Folder::new();
    for off in ["", "0", "OFF", "False", "no", "n", "f"] {
        let variables = [("HOTSWAP_STRICT_MODE", off), ("HOTSWAP_ENTRY_TRAMPOLINES", off)];
        load(&folder, (B0, "faulty.co"), &variables, "0");
        folder.assert_output_is("faulty.co");
    }
    load(&folder, (B0, "faulty.co"), &[("HOTSWAP_STRICT_MODE", "yes")], "0");
    folder.assert_output_has(&["s_getreg_b32", "s_clause"], &[]);
}

#[test]
fn warnings_appear_unless_turned_off() {
    let (folder, trap) = (Folder::new(), ("HOTSWAP_ON_FAILURE", "trap"));
    let log = load(&folder, (A0, "unfixable.co"), &[trap], "0");
    assert!(log.starts_with("hotswap: warning: ") && log.contains("elects"), "{log}");
    assert_eq!(load(&folder, (A0, "unfixable.co"), &[trap, ("HOTSWAP_LOG", "error")], "0"), "");
}

#[test]
fn work_that_was_asked_for_on_b0_is_not_skipped_in_silence() {
    let (folder, strict) = (Folder::new(), [("HOTSWAP_STRICT_MODE", "1")]);
    succeed(with_tool(&folder, &[B0]).arg("deprecated:faulty.co").envs(strict));
    folder.assert_output_has(&["s_getreg_b32", "s_clause"], &[]);
    let ran = succeed(with_tool(&folder, &[B0]).arg("program:faulty.co").envs(strict));
    assert!(ran.stdout == "0x100d" && ran.stderr.contains("for no agent"), "{ran:?}");
    // This runtime does not know the generic processor.
    let log = succeed(with_tool(&folder, &[B0]).arg("memory:generic.co").envs(strict)).stderr;
    assert!(!log.contains("A0") && log.contains("without the changes that were asked"), "{log}");
}
