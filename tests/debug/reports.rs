//! Reports name the source file and line that `llvm-symbolizer` gives.

use crate::dump::symbolize;
use crate::inputs::{PROGRAM, assembled, compile, compiled, link};
use crate::support::fixture;
use crate::{SITE, rewritten};
use hotswap::{Error, Options};

/// `file:line` of the innermost function.
fn expected(input: &[u8], addresses: impl Iterator<Item = u64>) -> Vec<String> {
    let position =
        |answer: String| answer.lines().next().unwrap().rsplit_once(':').unwrap().0.to_owned();
    symbolize(input, "none", addresses).into_iter().map(position).collect()
}

#[test]
fn sites_have_their_source_line() {
    for input in [
        compiled(PROGRAM, "-O0 -gdwarf-4"),
        compiled(PROGRAM, "-O2 -gdwarf-5 -ffunction-sections"),
        link(&[compile(PROGRAM, "-O2 -g")], "--compress-debug-sections=zstd"),
        fixture("gemm_fp8_banks"),
    ] {
        let report = rewritten(&input, &Options::new()).1;
        let found: Vec<_> =
            report.sites().iter().map(|site| site.source().unwrap().to_string()).collect();
        assert!(found.len() > 4);
        assert_eq!(found, expected(&input, report.sites().iter().map(|site| site.address())));
    }
}

#[test]
fn a_site_has_no_line_unless_one_covers_it() {
    let source = format!(
        ".file 1 \"/src\" \"k.s\"\nKERNEL k\n{SITE}\n.loc 1 7\n{SITE}\n.loc 1 0\n{SITE}\ns_endpgm\nEND_KERNEL k"
    );
    let report = rewritten(&assembled(&source, ""), &Options::new()).1;
    let lines: Vec<_> =
        report.sites().iter().map(|site| site.source().map(|s| s.to_string())).collect();
    assert_eq!(lines, [None, Some("/src/k.s:7".into()), None]);
    let report = rewritten(&fixture("calls"), &Options::new()).1;
    assert!(report.sites().iter().all(|site| site.source().is_none()));
}

fn unfixable() -> Vec<u8> {
    let source = format!(
        ".file 1 \"/src\" \"k.s\"\nKERNEL k\n.loc 1 5\n{SITE}\n.loc 1 8\ns_add_pc_i64 0x100000\ns_endpgm\nEND_KERNEL k"
    );
    assembled(&source, "")
}

#[test]
fn a_failed_site_has_its_source_line() {
    let Err(Error::Unfixable(sites)) = hotswap::rewrite(&unfixable(), &Options::new()).map(drop)
    else {
        panic!("the jump out of the image was accepted")
    };
    assert_eq!(sites[0].source().unwrap().to_string(), "/src/k.s:8");
    assert!(sites[0].to_string().contains("/src/k.s:8"));
}

#[cfg(feature = "cli")]
#[test]
fn the_diff_and_the_json_report_name_the_source_line() {
    let input = fixture("gemm_fp8_inlined");
    let print = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_hotswap-rewrite"));
        crate::support::llvm::stdout_of(command.arg("-").args(arguments), &input)
    };
    let report: serde_json::Value = serde_json::from_slice(&print(&["--report", "-"])).unwrap();
    let diff = String::from_utf8(print(&["--diff"])).unwrap();
    let sites = report["files"][0]["objects"][0]["sites"].as_array().unwrap();
    let addresses = || sites.iter().map(|site| site["address"].as_u64().unwrap());
    assert!(sites.len() > 4);
    for ((site, address), line) in sites.iter().zip(addresses()).zip(expected(&input, addresses()))
    {
        let source = &site["source"];
        if line.ends_with(":0") {
            assert!(source.is_null());
        } else {
            assert_eq!(format!("{}:{}", source["file"].as_str().unwrap(), source["line"]), line);
            assert!(diff.contains(&format!("{address:#x} ({line})")), "{address:#x}");
        }
    }
}
