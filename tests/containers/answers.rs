//! `--check`, `--report` and `--diff`.

use crate::samples::*;
use crate::support::fixture;
use crate::support::llvm::{code_object, disassemble};
use crate::support::scratch::{REWRITER, Ran, Scratch};
use serde_json::{Value, json};
use std::collections::BTreeMap;

fn report(scratch: &Scratch, arguments: &str, status: i32) -> Value {
    let ran = scratch.run(&format!("{arguments} --report -")).expect(status, "");
    serde_json::from_str(&ran.stdout).unwrap()
}

fn words(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn check_has_three_answers_and_writes_nothing() {
    let scratch = Scratch::new();
    scratch.write("safe", crate::a0(&same_size())).write("b0", same_size());
    scratch.write("stuck", compressed_bundle(&[(GFX1250, &unfixable())]));
    let table = |arguments, status| words(&scratch.run(arguments).expect(status, "").stdout);
    assert_eq!(
        table("safe --check", 0)[1..],
        ["safe - 0 safe", "safe: no known A0 fault in 1 code object"]
    );
    assert_eq!(
        table("b0 --check", 3)[..2],
        ["OBJECT RULE SITES STATE", "b0 cluster-load 1 needs rewriting"]
    );
    assert_eq!(
        table("stuck --check", 1)[1..4],
        [
            "stuck",
            &format!("{GFX1250} barrier-isfirst 1 cannot be rewritten"),
            "clause-nop 1 needs rewriting"
        ]
    );
    assert_eq!(
        table(". --check", 1).last().unwrap(),
        "cannot be rewritten: 2 of 3 code objects cannot run on A0"
    );
    assert!(table("b0 --check --quiet", 3).is_empty());
    // Options cannot talk a fault away.
    table("b0 --check --rule all=off", 3);
    table("stuck --check --on-failure trap", 1);
    table("safe --check --entry-trampolines", 3);
    let isa = "amdgcn-amd-amdhsa--gfx1250";
    let for_b0 = scratch.run(&format!("b0 {isa} {isa}:gfx1250-b0-specific+ --check")).expect(0, "");
    assert!(!for_b0.stdout.contains("A0"));
    scratch.run("b0 --check -o out").expect(2, "cannot be used with");
    scratch.run("missing --check").expect(2, "cannot read missing");
    assert_eq!(scratch.list(""), ["b0", "safe", "stuck"]);
    assert!(scratch.read("b0") == same_size());
}

#[test]
fn the_report_agrees_with_llvm_about_both_files() {
    let (scratch, input) = (Scratch::new(), fixture("calls"));
    scratch.write("in", bundle(&[(GFX1250, &input)]));
    let report = report(&scratch, "in -o out --placement inline", 0);
    let output = unbundle(&scratch.read("out"), &[GFX1250]).remove(0);
    let (file, object) = (&report["files"][0], &report["files"][0]["objects"][0]);
    assert_eq!((&report["version"], &file["path"]), (&json!(1), &json!("in")));
    assert_eq!(
        file["size"],
        json!({"before": scratch.read("in").len(), "after": scratch.read("out").len()})
    );
    assert_eq!(object["size"], json!({"before": input.len(), "after": output.len()}));
    assert_eq!(
        (&object["location"], &object["verdict"]),
        (&json!(GFX1250), &json!("needs-rewrite"))
    );

    let [old, new] =
        [&input, &output].map(|it| disassemble(it).into_iter().collect::<BTreeMap<_, _>>());
    let (number, list) =
        (|value: &Value| value.as_u64().unwrap(), |key| object[key].as_array().unwrap());
    for site in list("sites") {
        assert_eq!(site["instruction"], old[&number(&site["address"])]);
        assert_ne!(site["instruction"], new[&number(&site["new_address"])]);
        assert_eq!(site["outcome"], "patched");
    }
    let splits = list("sites").iter().filter(|site| site["rule"] == "ds-2addr-split");
    let placements: Vec<_> = splits.map(|site| &site["placement"]).collect();
    let expected = old.values().filter(|text| text.contains("_2addr_")).count();
    assert!(expected > 0 && placements == vec!["inline"; expected]);
    let copied: Vec<_> = list("address_map").iter().filter(|it| it["replaced"] == false).collect();
    let mnemonic = |text: &String| text.split(' ').next().unwrap().to_owned();
    assert!(!copied.is_empty());
    for range in copied {
        let (before, after) = (&range["address"]["before"], &range["address"]["after"]);
        assert_eq!(mnemonic(&old[&number(before)]), mnemonic(&new[&number(after)]));
    }
    let images = [&input, &output].map(|bytes| crate::support::loader::load(bytes));
    assert!(!list("kernels").is_empty());
    for kernel in list("kernels") {
        let entries = images.each_ref().map(|image| image.entry(kernel["name"].as_str().unwrap()));
        assert_eq!(kernel["entry"], json!({"before": entries[0], "after": entries[1]}));
    }
}

/// The keys are a promise. One may be added, here and in `docs/report.md`; none may go.
#[test]
fn the_report_has_the_documented_keys_for_every_outcome() {
    fn keys(value: &Value, found: &mut std::collections::BTreeSet<String>) {
        value.as_array().into_iter().flatten().for_each(|element| keys(element, found));
        for (key, member) in value.as_object().into_iter().flatten() {
            found.insert(key.clone());
            keys(member, found);
        }
    }
    let scratch = Scratch::new();
    let every_vgpr: String =
        (0..16).map(|it| format!("global_store_b32 v0, v{it}, s[0:1]\n")).collect();
    let grows = format!("KERNEL k\nds_store_addtid_b32 v7\n{every_vgpr}s_endpgm\nEND_KERNEL k, 16");
    scratch.write("in/a-grows", code_object(&grows)).write("in/b-lines", fixture("gemm_fp8"));
    scratch.write("in/c-stuck", unfixable()).write("in/d-cut", &unfixable()[..999]);
    scratch.write("in/e-bitcode", bundle(&[(GFX1250, BITCODE)])).write("in/f-text", "text");
    let report = report(&scratch, "in -o out --rule clause-nop=off", 2);
    let files = report["files"].as_array().unwrap();
    let verdicts: Vec<_> = files.iter().map(|file| &file["verdict"]).collect();
    assert_eq!(verdicts, ["needs-rewrite", "needs-rewrite", "unfixable", "error", "unknown"]);
    assert_eq!(files[0]["objects"][0]["register_growth"][0]["vgprs"]["before"], 16);
    assert_eq!(files[2]["objects"][0]["failures"][0]["function"], "stuck");
    assert_eq!(files[2]["objects"][0]["sites"][0]["outcome"], "skipped");
    assert_eq!(files[4]["skipped"][0]["kind"], "bitcode");

    let mut found = Default::default();
    keys(&report, &mut found);
    let promised = "address address_map advice after archives before changed costs count counts entry error failures \
                    file files function instruction jumps kernel kernels kind line location \
                    loop_instructions loop_waits may_run message \
                    name new_address objects options outcome path placement reason register_growth registers replaced \
                    rule sgprs sha256 sites size skipped source tool verdict version vgprs warnings waves_per_simd";
    assert_eq!(Vec::from_iter(&found), promised.split(' ').collect::<Vec<_>>());
    let manual = include_str!("../../docs/report.md");
    found.iter().for_each(|key| assert!(manual.contains(&format!("`{key}`")), "{key}"));
}

#[test]
fn the_report_never_replaces_the_input_or_the_output() {
    let scratch = Scratch::new();
    scratch.write("k.co", same_size());
    for arguments in ["--report ./k.co", "-o out --report ./out", "-o - --report -"] {
        scratch.run(&format!("k.co {arguments}")).expect(2, "a file of its own");
    }
    scratch.run("k.co -o out --report missing/report").expect(2, "cannot write missing/report");
    assert!(scratch.list("") == ["k.co"] && scratch.read("k.co") == same_size());
    scratch.write("in/k.co", same_size()).write("in/text", "text");
    for arguments in ["--check --report in/k.co", "-o out --report out/text"] {
        scratch.run(&format!("in {arguments}")).expect(2, "a file of its own");
    }
}

#[test]
fn the_diff_shows_what_llvm_sees_under_demangled_names() {
    let kernel = |name| {
        format!(
            "KERNEL {name}\nds_load_2addr_b32 v[0:1], v2 offset1:5\ns_endpgm\nEND_KERNEL {name}\n"
        )
    };
    let (scratch, input) =
        (Scratch::new(), code_object(&(kernel("_Z4gemmIfEvPT_") + &kernel("f"))));
    scratch.write("in", bundle(&[(GFX1250, &input)]));
    let diff = scratch.run("in -o out --diff").expect(0, "").stdout;
    let output = unbundle(&scratch.read("out"), &[GFX1250]).remove(0);
    let mut shown = [0, 0];
    for (side, (sign, object)) in [('-', &input), ('+', &output)].into_iter().enumerate() {
        let listing = disassemble(object);
        for line in diff.lines().filter_map(|line| line.strip_prefix(sign)) {
            let (address, text) = line.trim().split_once("  ").unwrap();
            assert!(
                listing.contains(&(u64::from_str_radix(address, 16).unwrap(), text.into())),
                "{line}"
            );
            shown[side] += usize::from(text.starts_with("ds_load"));
        }
    }
    assert_eq!(shown, [2, 4]);
    let gemm = scratch.llvm("llvm-cxxfilt", "_Z4gemmIfEvPT_");
    let names = |arguments: &str| {
        let diff = scratch.run(&format!("in --diff {arguments}")).expect(0, "").stdout;
        let names = diff.lines().filter(|line| !line.starts_with(['=', '@', '+', '-']));
        names.map(|name| format!("{name}\n")).collect::<String>()
    };
    assert_eq!(names(""), format!("{gemm}f\n"));
    for pattern in ["gemm<float>", "_Z4gemm", "ge*(float*)"] {
        assert_eq!(names(&format!("--kernel {pattern}")), gemm);
    }
    scratch.run("in --diff --kernel softmax").expect(0, "matches no kernel");

    assert!(!diff.contains('\x1b'));
    let coloured =
        scratch.shell("TERM=xterm script -qec \"$0 in --diff\" /dev/null </dev/null").stdout;
    assert!(coloured.contains("\x1b[31m-") && coloured.contains("\x1b[32m+"), "{coloured}");
}

#[test]
fn the_diff_and_failures_name_the_source_line() {
    let scratch = Scratch::new();
    let source = "KERNEL k\n.file 1 \"k.hip\"\n.loc 1 7\ns_clause 0\ns_load_b32 s4, s[0:1], 0\n.loc 1 9\n\
                  s_barrier_signal_isfirst -3\ns_cselect_b32 s2, 1, 0\ns_endpgm\nEND_KERNEL k";
    scratch.write("in", code_object(source));
    let diff = scratch.run("in --diff").expect(1, "k.hip:9): s_barrier_signal_isfirst").stdout;
    assert!(
        diff.contains("k.hip:7): clause-nop") && diff.contains("k.hip:9): barrier-isfirst"),
        "{diff}"
    );
    assert_eq!(
        report(&scratch, "in", 1)["files"][0]["objects"][0]["failures"][0]["source"]["line"],
        9
    );
}

#[test]
fn names_from_the_input_stay_text() {
    // Each replaces a name of the same length.
    let (symbol, id) = ("\x1b\"\u{9b}\x07", "\x1b[2J\n\u{202e}\x7f\\");
    let replace = |mut bytes: Vec<u8>, old: &str, new: &str| {
        for start in memchr::memmem::find_iter(&bytes.clone(), old) {
            bytes[start..][..old.len()].copy_from_slice(new.as_bytes());
        }
        bytes
    };
    let input =
        replace(bundle(&[(GFX1250, &replace(unfixable(), "stuck", symbol))]), "amd-amdhsa", id);
    let scratch = Scratch::new();
    scratch
        .write("in/\x1b]0;title\x07", &input)
        .write("in/cut\x1b", &input[..5000])
        .write("file", &input);
    for arguments in [
        "in -o out",
        "in --check",
        "in --diff",
        "in --verify in",
        "file --verify file",
        "in --report -",
    ] {
        let ran = Ran::of(scratch.command(REWRITER, arguments).env("NO_COLOR", "1"));
        let text = ran.stdout + &ran.stderr;
        assert!(
            text.contains("[2J") && text.chars().all(|c| c == '\n' || (' '..='~').contains(&c)),
            "{text}"
        );
    }
    let object = &report(&scratch, "file", 1)["files"][0]["objects"][0];
    assert_eq!(object["failures"][0]["function"], symbol);
    assert!(object["location"].as_str().unwrap().contains(id));
}
