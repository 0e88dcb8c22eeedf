//! What release 0.1.0 promised to C programs. Add to it for a later release; never take from it.

use crate::hsa_tool::{HOST, tool};
use crate::support::{Folder, RELEASE, compile, llvm, succeed};

#[test]
fn its_client_runs_as_it_was_built_and_when_it_is_built_again() {
    for (name, header) in [("installed", "-UTODAYS_HEADER"), ("rebuilt", "-DTODAYS_HEADER")] {
        let folder = Folder::new();
        succeed(&mut folder.command(compile(name, "first_release.c", &[header, "-lhotswap"])));
        folder.assert_output_is_fixed("faulty.co");
    }
}

#[test]
fn its_symbols_are_exported_under_its_file_names() {
    let c_api = "result_bytes result_error result_free result_json result_message result_skipped \
        rewrite version";
    let comgr = "create_data get_data get_data_isa_name get_data_kind get_version hotswap_rewrite \
        hotswap_rewrite_with_options release_data set_data status_string";
    for (library, prefix, names) in [
        ("libhotswap.so.0", "hotswap_", c_api),
        ("libhotswap_comgr.so", "amd_comgr_", comgr),
        ("libhotswap_hsa.so", "", "OnLoad OnUnload"),
    ] {
        let mut nm = llvm("llvm-nm");
        nm.args(["--dynamic", "--defined-only", "--just-symbol-name"]);
        let exported = succeed(nm.arg(RELEASE.join("lib").join(library))).stdout;
        for name in names.split(' ').map(|name| format!("{prefix}{name}")) {
            assert!(exported.lines().any(|line| line == name), "{library} lacks {name}");
        }
    }
}

#[test]
fn its_variables_have_their_effect() {
    let folder = Folder::new();
    // All that a load shows: its status, its log, the code, and whether a copy was kept.
    let load = |what: [&str; 2], variables: &[(&str, &str)]| {
        let mut host = folder.command(&*HOST);
        host.env("HSA_TOOLS_LIB", tool()).env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
        let ran = succeed(host.args(what).envs(variables.iter().copied()));
        let copies = folder.path("refused").read_dir().map_or(0, Iterator::count);
        (ran.stdout, ran.stderr, std::fs::read(folder.path("out.co")).ok(), copies)
    };
    let (faulty, unfixable) = (["a0", "faulty.co"], ["a0", "unfixable.co"]);
    for (what, variable, value) in [
        (faulty, "HOTSWAP_RULES", "all=off,wmma-k128=scaled"),
        (faulty, "HOTSWAP_PLACEMENT", "inline"),
        (faulty, "HOTSWAP_ENTRY_TRAMPOLINES", "1"),
        (faulty, "HOTSWAP_LOG", "info"),
        (["b0", "faulty.co"], "HOTSWAP_STRICT_MODE", "1"),
        (unfixable, "HOTSWAP_ON_FAILURE", "trap"),
        (unfixable, "HOTSWAP_REFUSED_DIR", "refused"),
    ] {
        let (unset, set) = (load(what, &[]), load(what, &[(variable, value)]));
        assert!(unset != set && !set.1.contains(&format!("{variable} is")), "{variable}");
    }
    // These change no result, so only a bad value shows that they are read.
    for variable in ["HOTSWAP_JOBS", "HOTSWAP_CACHE_MIB"] {
        assert!(load(faulty, &[(variable, "many")]).1.contains(variable), "{variable}");
        assert!(load(faulty, &[(variable, "2")]) == load(faulty, &[]), "{variable}");
    }
}
