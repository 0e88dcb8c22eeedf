//! `libhotswap_comgr`, from clients that use AMD's header.

use crate::support::{A0, B0, Folder, GFX1250, compile, llvm, succeed};
use std::path::PathBuf;
use std::sync::LazyLock;

static CLIENT: LazyLock<PathBuf> =
    LazyLock::new(|| compile("comgr_rewrite", "comgr_rewrite.c", &["-lhotswap_comgr"]));

#[track_caller]
fn assert_status(folder: &Folder, arguments: [&str; 4], status: &str) {
    let ran = succeed(folder.command(&*CLIENT).args(arguments));
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), (status, ""), "{arguments:?}");
}

#[test]
fn data_objects_behave_as_those_of_amds_library() {
    let folder = Folder::new();
    succeed(&mut folder.command(compile("amd_data", "comgr_data.c", &["-lamd_comgr"])));
    succeed(&mut folder.memory_checked(&compile("our_data", "comgr_data.c", &["-lhotswap_comgr"])));
}

#[test]
fn misuse_is_an_invalid_argument_and_nothing_leaks() {
    succeed(Folder::new().memory_checked(&CLIENT).args(["misuse", "faulty.co"]));
}

#[test]
fn steppings_and_flags_choose_the_work() {
    let folder = Folder::new();
    for (source, target, flags) in [(GFX1250, GFX1250, "0"), (B0, A0, "0"), (B0, A0, "2")] {
        assert_status(&folder, ["faulty.co", source, target, flags], "SUCCESS");
        folder.assert_output_is_fixed("faulty.co");
    }
    let gfx1251 = "amdgcn-amd-amdhsa--gfx1251";
    for (input, source, target) in [
        ("faulty.co", A0, GFX1250),
        ("faulty.co", B0, B0),
        ("data.co", B0, A0),
        ("gfx1251.co", gfx1251, gfx1251),
    ] {
        assert_status(&folder, [input, source, target, "0"], "SUCCESS");
        folder.assert_output_is(input);
    }
    assert_status(&folder, ["faulty.co", B0, B0, "1"], "SUCCESS");
    folder.assert_output_has(&["global_prefetch_b8", "s_clause"], &["s_getreg_b32"]);
    assert_status(&folder, ["faulty.co", B0, B0, "2"], "SUCCESS");
    folder.assert_output_has(&["s_getreg_b32", "s_clause"], &["global_prefetch_b8"]);
}

#[test]
fn each_cause_has_comgrs_status() {
    let folder = Folder::new();
    let named = |target| format!("amdgcn-amd-amdhsa--{target}");
    for name in [
        String::new(),
        "nonsense".into(),
        named("gfx942"),
        named("gfx1251:gfx1250-b0-specific+"),
        named("gfx1250:gfx1250-b0-specific+:gfx1250-b0-specific-"),
    ] {
        assert_status(&folder, ["faulty.co", &name, &name, "0"], "INVALID_ARGUMENT");
    }
    assert_status(&folder, ["faulty.co", GFX1250, &named("gfx1251"), "0"], "INVALID_ARGUMENT");
    for input in ["stub.co", "text.co", "no_text.co", "gfx942.co"] {
        assert_status(&folder, [input, B0, A0, "0"], "INVALID_ARGUMENT");
    }
    for input in ["unfixable.co", "full.co"] {
        assert_status(&folder, [input, B0, A0, "0"], "ERROR");
    }
    succeed(folder.command(&*CLIENT).args(["starved", "huge.co"]));
}

#[test]
fn logs_only_when_asked() {
    let folder = Folder::new();
    let log = |input, switch| {
        let mut client = folder.command(&*CLIENT);
        succeed(client.args([input, B0, A0, "0"]).env("AMD_COMGR_EMIT_VERBOSE_LOGS", switch)).stderr
    };
    let (failure, success) = (log("unfixable.co", "1"), log("faulty.co", "1"));
    assert!(failure.contains("isfirst -3"), "{failure}");
    assert!(failure.lines().all(|line| line.starts_with("hotswap: error: ")), "{failure}");
    assert!(success.starts_with("hotswap: ") && success.contains("clause-nop: 1"), "{success}");
    assert_eq!(log("unfixable.co", "0"), "");
}

#[test]
fn names_the_isa_of_an_object() {
    let folder = Folder::new();
    let name = |input| succeed(folder.command(&*CLIENT).args(["isa", input])).stdout;
    let notes = succeed(llvm("llvm-readelf").arg("--notes").arg(folder.path("calls.co"))).stdout;
    let by_clang = notes.lines().find_map(|line| line.strip_prefix("amdhsa.target:")).unwrap();
    assert_eq!(name("calls.co"), by_clang.trim());
    for (input, target) in [
        ("gfx1251.co", "gfx1251"),
        ("generic.co", "gfx12-5-generic"),
        ("strict.co", "gfx1250-strict"),
        ("features.co", "gfx1250:sramecc+:xnack-"),
    ] {
        assert_eq!(name(input), format!("amdgcn-amd-amdhsa--{target}"));
    }
    assert_eq!(["stub.co", "gfx942.co"].map(name), ["", ""]);
}
