//! What `cargo xtask dist` packs.

use crate::hsa_tool::tool;
use crate::support::{Folder, RELEASE, llvm, run, succeed, unpack};
use std::fs;

#[test]
fn the_example_builds_and_runs_where_the_tarball_is_unpacked() {
    let (folder, elsewhere) = (Folder::new(), tempfile::tempdir().unwrap());
    let release = unpack(elsewhere.path());
    fs::copy(release.join("share/doc/hotswap-rewrite/example.c"), folder.path("example.c"))
        .unwrap();
    let shell = |script: &str| {
        let mut shell = folder.command("sh");
        succeed(shell.args(["-ec", script]).env("PKG_CONFIG_PATH", release.join("lib/pkgconfig")))
    };
    shell(
        "cc='cc -std=c99 -pedantic -Wall -Wextra -Werror example.c'
        $cc $(pkg-config --cflags --libs hotswap) -o shared
        $cc $(pkg-config --cflags --libs --static hotswap) -static -o static
        echo '#include <hotswap.h>
            int main() { return !hotswap_version(); }' |
            c++ -xc++ -Wall -Werror - $(pkg-config --cflags --libs hotswap) -o from-c++",
    );
    // A program needs only the name with the ABI's version.
    fs::remove_file(release.join("lib/libhotswap.so")).unwrap();
    let example = |name: &str, input: &str| {
        let mut example = folder.command(folder.path(name));
        run(example.args([input, "out.co"]).env("LD_LIBRARY_PATH", release.join("lib"))).code
    };
    for name in ["shared", "static"] {
        assert_eq!(example(name, "faulty.co"), Some(0));
        folder.assert_output_is_fixed("faulty.co");
        assert_eq!(example(name, "unfixable.co"), Some(1));
        assert!(!folder.path("out.co").exists());
    }
}

#[test]
fn each_library_exports_only_its_own_symbols() {
    let c_api = "result_bytes result_error result_free result_json result_message result_skipped \
        rewrite version";
    let comgr = "create_data get_data get_data_isa_name get_data_kind get_version hotswap_rewrite \
        hotswap_rewrite_with_options release_data set_data status_string";
    for (library, table, prefix, names) in [
        ("libhotswap.so", "--dynamic", "hotswap_", c_api),
        ("libhotswap.a", "--extern-only", "hotswap_", c_api),
        ("libhotswap_comgr.so", "--dynamic", "amd_comgr_", comgr),
        ("libhotswap_hsa.so", "--dynamic", "", "HSA_AMD_TOOL_PRIORITY OnLoad OnUnload"),
    ] {
        let mut nm = llvm("llvm-nm");
        nm.args([table, "--defined-only", "--just-symbol-name"]);
        let listing = succeed(nm.arg(RELEASE.join("lib").join(library))).stdout;
        let found: Vec<_> = listing.split_whitespace().filter(|it| !it.ends_with(':')).collect();
        let expected: Vec<_> = names.split(' ').map(|name| format!("{prefix}{name}")).collect();
        assert_eq!(found, expected, "{library}");
    }
}

#[test]
fn the_libraries_cannot_be_unloaded() {
    for library in ["libhotswap.so", "libhotswap_comgr.so", "libhotswap_hsa.so"] {
        let dynamic =
            succeed(llvm("llvm-readelf").arg("-d").arg(RELEASE.join("lib").join(library)));
        assert!(dynamic.stdout.contains("NODELETE"), "{library}");
    }
}

#[test]
fn the_hsa_tool_has_at_most_2_mb() {
    let size = tool().metadata().unwrap().len();
    assert!(size <= 2_000_000, "it has {size} bytes");
}

#[test]
fn holds_the_man_page_and_completions() {
    for (path, mark) in [
        ("man/man1/hotswap-rewrite.1", ".TH hotswap-rewrite 1"),
        ("bash-completion/completions/hotswap-rewrite", "complete -F"),
        ("zsh/site-functions/_hotswap-rewrite", "#compdef hotswap-rewrite"),
        ("fish/vendor_completions.d/hotswap-rewrite.fish", "complete -c hotswap-rewrite"),
    ] {
        let text = fs::read_to_string(RELEASE.join("share").join(path)).unwrap();
        assert!(text.contains(mark) && text.contains("placement"), "{path}");
    }
}
