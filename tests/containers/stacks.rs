//! The daily work on a whole stack: many inputs, exclusions, reports, links, and runs side by side.

use crate::samples::*;
use crate::shipped::{sh, workshop};
use serde_json::{Value, json};

#[test]
fn several_inputs_go_into_one_folder_under_their_names() {
    let scratch = workshop();
    sh(&scratch, "mkdir d; cp b0.co d; tar czf t.tgz b0.co; echo text > notes");
    let inputs = "b0.co d t.tgz notes";
    scratch.run(&format!("{inputs} --check")).expect(3, "");
    scratch.run(&format!("{inputs} -o out")).expect(0, "3 of 3 code objects changed");
    sh(&scratch, "cmp out/b0.co a0.co; cmp out/d/b0.co a0.co; cmp out/notes notes");
    sh(&scratch, &format!("$0 out/* --check; $0 {inputs} --verify out; cp b0.co out/d"));
    scratch.run(&format!("{inputs} --verify out")).expect(1, "fault in");
    scratch.run("b0.co d/b0.co -o clash").expect(2, "two inputs have one name");
    let isa = "amdgcn-amd-amdhsa--gfx1250";
    scratch.run(&format!("{inputs} {isa} {isa}:gfx1250-b0-specific+ --check")).expect(0, "");
    scratch
        .run(&format!("missing {inputs} --in-place --report d/report"))
        .expect(2, "cannot read missing");
    assert_eq!(scratch.list("d"), ["b0.co", "report"]);
    sh(&scratch, "cmp b0.co a0.co; cmp d/b0.co a0.co; tar xOf t.tgz | cmp - a0.co");
}

#[test]
fn excluded_files_are_copied_and_counted() {
    let scratch = workshop();
    scratch.write("in/tests/deep/stuck.co", unfixable()).write("in/a/cut.bin", &unfixable()[..999]);
    sh(&scratch, "cp b0.co in/a/tests.co; tar cf in/t.tar -C in tests a/tests.co");
    scratch.run("in --check --exclude tests").expect(2, "cut.bin");
    scratch.run("in --check --exclude tests --exclude /*.bin").expect(2, "cut.bin");
    scratch.run("in --check --exclude tests --exclude in/a/cut.bin").expect(3, "");
    scratch.run("in --exclude a[").expect(2, "bad glob");
    for globs in ["--exclude tests/ --exclude *.bin", "--exclude **/stuck.* --exclude /a/cut.bin"] {
        let ran = scratch.run(&format!("in -o out {globs}")).expect(0, "2 files excluded");
        ran.expect(0, "t.tar: tests/deep/stuck.co: it is excluded");
        sh(
            &scratch,
            "diff -r in/tests out/tests; cmp in/a/cut.bin out/a/cut.bin; cmp out/a/tests.co a0.co",
        );
        scratch.run(&format!("in --verify out {globs}")).expect(0, "");
        let verdict = scratch.run(&format!("out --check {globs}")).expect(0, "").stdout;
        assert!(verdict.ends_with("2 files excluded\n"), "{verdict}");
    }
}

#[test]
fn a_brief_report_has_counts_options_and_digests() {
    let scratch = workshop();
    let report = |arguments| -> Value {
        serde_json::from_str(&sh(&scratch, &format!("$0 b0.co --report - {arguments}"))).unwrap()
    };
    let (full, brief) = (report(""), report("--brief -o out --rule clause-nop=on"));
    let [full_object, object] = [&full, &brief].map(|it| &it["files"][0]["objects"][0]);
    assert!(object["sites"].is_null() && object["address_map"].is_null());
    assert!(full_object["sites"][0].is_object() && object["counts"] == full_object["counts"]);
    let digest = |name| sh(&scratch, &format!("sha256sum {name}"))[..64].to_owned();
    assert_eq!(
        brief["files"][0]["sha256"],
        json!({"before": digest("b0.co"), "after": digest("out")})
    );
    assert_eq!(full["files"][0]["sha256"], json!({"before": digest("b0.co"), "after": null}));
    for option in ["--brief", "--rule=clause-nop=on", "--placement=auto"] {
        assert!(brief["options"].as_array().unwrap().contains(&option.into()), "{brief}");
    }
    assert_eq!(brief["tool"], sh(&scratch, "$0 --version").trim());
}

#[test]
fn absolute_links_of_a_root_file_system_resolve_inside_it() {
    let scratch = workshop();
    sh(
        &scratch,
        "mkdir -p in/root/{etc,usr/lib} in/root/$PWD; cp b0.co in/root/$PWD; \
         ln -s $PWD/b0.co in/root/usr/lib/k.co; ln -s /usr/lib in/root/lib; ln -s /proc/mounts in/root/etc/mtab",
    );
    sh(&scratch, "$0 in -o out; $0 out --check; $0 out/root --check; $0 in --verify out");
    // Without the folders of a system, the link means this machine's file.
    sh(
        &scratch,
        "mkdir -p plain/$PWD outside; cp a0.co plain/$PWD/b0.co; ln -s $PWD/b0.co plain/k.co",
    );
    scratch.run("plain --in-place").expect(1, "to a file that is not safe");
    sh(
        &scratch,
        "rm plain/k.co; ln -s ../outside plain/folder; $0 plain --in-place; cp b0.co outside",
    );
    scratch.run("plain --in-place").expect(1, "to a folder that is not safe");
    scratch.run("plain --in-place --exclude folder").expect(0, "");
}

#[test]
fn runs_on_one_place_at_once_all_succeed() {
    let scratch = workshop();
    sh(
        &scratch,
        "mkdir in; for n in $(seq 30); do cp b0.co in/$n; done; cp b0.co one; cp -r in source",
    );
    for arguments in ["in --in-place", "one --in-place", "source -o out"] {
        let start = format!("for n in 1 2 3; do $0 {arguments} & all+=($!); done");
        sh(&scratch, &format!("{start}; for it in ${{all[@]}}; do wait $it; done"));
    }
    sh(&scratch, "for it in in/* out/* one; do cmp $it a0.co; done");
    assert_eq!(scratch.list("in").len(), 30);
}

#[test]
fn an_error_in_place_means_that_the_file_is_as_it_was() {
    let scratch = workshop();
    sh(&scratch, "(echo data; cat b0.co) > data; tar cf in b0.co data; cp in before");
    assert_eq!(scratch.run("in --in-place").expect(1, "left as it is").stdout, "RESULT: ERROR\n");
    scratch.run("in -o out").expect(1, "the rest of it was rewritten");
    sh(&scratch, "cmp in before; tar xOf out b0.co | cmp - a0.co");
}

#[test]
fn a_sparse_file_stays_sparse() {
    let scratch = workshop();
    sh(&scratch, "mkdir in; echo start > in/disk; truncate -s 200G in/disk; echo end >> in/disk");
    sh(
        &scratch,
        "cp b0.co in/k.co; truncate -s 64M in/k.co; $0 in -o out; $0 in/k.co -o out/single",
    );
    sh(&scratch, "test $(du -sk out | cut -f1) -lt 1000; $0 out --check; cmp out/k.co out/single");
    let ends =
        |name| sh(&scratch, &format!("stat -c %s {name}; head -c 9 {name}; tail -c 9 {name}"));
    assert_eq!(ends("in/disk"), ends("out/disk"));
}

#[test]
fn a_closed_standard_output_is_an_error() {
    let scratch = workshop();
    for arguments in ["b0.co -o -", "a0.co --check", "b0.co --report -"] {
        scratch.shell(&format!("$0 {arguments} >&-")).expect(2, "standard output: it is closed");
        scratch.shell(&format!("$0 {arguments} 1<>/dev/null")).expect(0, "");
    }
}

#[test]
fn no_limit_on_memory_makes_the_command_abort() {
    let scratch = workshop();
    let kernel = "ds_load_2addr_b32 v[0:1], v2 offset1:5\n";
    let source = format!("KERNEL k\n.rept 50000\n{kernel}.endr\ns_endpgm\nEND_KERNEL k");
    scratch.write("in/k.co", crate::support::llvm::code_object(&source));
    let mut statuses = std::collections::BTreeSet::new();
    for mebibytes in (16..64).step_by(4).chain([2048]) {
        let limit = format!("ulimit -v {}", mebibytes << 10);
        // Below some limit the system cannot even start it.
        if scratch.shell(&format!("{limit}; $0 --list-rules")).status == 0 {
            statuses.insert(scratch.shell(&format!("{limit}; $0 in --check")).status);
        }
    }
    assert_eq!(Vec::from_iter(statuses), [2, 3]);
}

#[test]
fn a_check_says_which_compilers_need_run() {
    let scratch = workshop();
    scratch.write("site/triton/backends/amd/compiler.py", "").write("other/triton.py", "");
    scratch
        .run("site --check")
        .expect(0, "Triton compiles kernels as a program runs; that code needs --run");
    assert_eq!(scratch.run("other --check").expect(0, "").stderr, "");
}

#[test]
fn the_man_page_lists_the_variables_of_the_manual() {
    let page = workshop().run("--generate man").expect(0, "").stdout;
    let rows = include_str!("../../docs/loaders.md")
        .lines()
        .filter_map(|it| it.strip_prefix("| `HOTSWAP_"));
    let names: Vec<_> = rows.filter_map(|row| row.split('`').next()).collect();
    assert!(names.len() >= 9);
    names.iter().for_each(|name| assert!(page.contains(&format!("HOTSWAP_{name}")), "{name}"));
}
