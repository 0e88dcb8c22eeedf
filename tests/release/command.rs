//! The command's flags, rule modes, status lines and exit statuses.

use crate::{A0, B0, workplace};

/// Each also takes `on` and `off`.
const RULES: [(&str, &[&str]); 20] = [
    ("cluster-load", &["global", "mask"]),
    ("ds-2addr-split", &["drain", "no-drain"]),
    ("ds-addtid", &[]),
    ("tensor-load-mask", &[]),
    ("flat-scratch-base", &[]),
    ("wmma-k128", &["split", "scaled"]),
    ("wmma-m32-split", &[]),
    ("wmma-scale-wrap", &[]),
    ("wmma-scale-src2", &[]),
    ("wmma-spacing", &[]),
    ("wmma-completion-wait", &[]),
    ("cvt-e5m3", &[]),
    ("cvt-scale-block16", &[]),
    ("clause-nop", &[]),
    ("barrier-isfirst", &["unread", "always"]),
    ("barrier-state", &["warn"]),
    ("setreg-mode-nops", &[]),
    ("monitor-sleep", &[]),
    ("sethalt-nop", &["warn"]),
    ("add-pc", &[]),
];

#[test]
fn every_rule_is_listed_and_takes_its_modes() {
    let scratch = workplace();
    let listing = scratch.run("--list-rules").expect(0, "").stdout;
    for (id, modes) in RULES {
        assert!(listing.lines().any(|line| line.split(' ').next() == Some(id)), "{id}");
        let flags = modes.iter().chain(&["off", "on"]).map(|mode| format!(" --rule {id}={mode}"));
        scratch.run(&format!("original/wmma.co{}", flags.collect::<String>())).expect(0, "");
    }
}

#[test]
fn each_use_ends_with_its_status() {
    let scratch = workplace();
    for (arguments, status, on_stdout) in [
        ("original/calls.co", 0, "RESULT: SUCCESS"),
        ("original/calls.co -q -j 1 --rule all=off --rule all=on", 0, "RESULT: SUCCESS"),
        ("original/calls.co --quiet --jobs 2 --placement auto", 0, "RESULT: SUCCESS"),
        ("original/calls.co --placement trampoline", 0, "RESULT: SUCCESS"),
        ("original/calls.co --placement inline", 0, "RESULT: SUCCESS"),
        ("original/wmma.co --diff --kernel once_*", 0, "once_f16"),
        ("original/calls.co --dump dumped --check-idempotent", 0, "REWRITE: SUCCESS"),
        ("original/calls.co --check-idempotent", 0, "IDEMPOTENT: YES"),
        ("original/calls.co --expect-status SUCCESS", 0, "RESULT: SUCCESS"),
        ("original/calls.co --expect-status OUT_OF_RESOURCES", 1, "RESULT: SUCCESS"),
        ("reported/unfixable.co --expect-status ERROR", 0, "RESULT: ERROR"),
        ("reported/damaged.co --expect-status INVALID_ARGUMENT", 0, "RESULT: INVALID_ARGUMENT"),
        ("reported/unfixable.co", 1, "RESULT: ERROR"),
        ("reported/unfixable.co --on-failure error", 1, "RESULT: ERROR"),
        ("reported/unfixable.co --on-failure trap", 0, "RESULT: SUCCESS"),
        ("reported/damaged.co", 2, "RESULT: INVALID_ARGUMENT"),
        ("original/calls.co no-isa no-isa", 2, "RESULT: INVALID_ARGUMENT"),
        ("original/calls.co --rule no-such-rule=on", 2, ""),
        ("original/calls.co --no-such-flag", 2, ""),
        ("missing.co", 2, ""),
        ("reported/safe.co --check", 0, ""),
        ("reported/warned.co --check", 0, ""),
        ("original --check", 3, ""),
        ("original/calls.co --check --rule all=off", 3, ""),
        ("reported/unfixable.co --check", 1, ""),
        ("reported/portable.bundle --check", 1, ""),
        ("reported --check", 2, ""),
        ("original/calls.co --verify rewritten/calls.co", 0, ""),
        ("original/calls.co --verify original/calls.co", 1, ""),
        ("--generate man", 0, ".TH"),
        ("--generate bash", 0, "complete"),
        ("--generate zsh", 0, "#compdef"),
        ("--generate fish", 0, "complete"),
        ("-h", 0, "--run"),
        ("--help", 0, "--run"),
        ("-V", 0, "hotswap-rewrite "),
        ("--version", 0, "hotswap-rewrite "),
    ] {
        let ran = scratch.run(arguments);
        assert!(ran.status == status && ran.stdout.contains(on_stdout), "{arguments}: {ran:#?}");
    }
}

#[test]
fn every_way_to_name_the_output_gives_the_same_file() {
    let scratch = workplace();
    let script = format!(
        "set -e; cp original/calls.co in-place; $0 in-place --in-place
        $0 original/calls.co -o short; $0 original/calls.co --output long
        $0 original/calls.co --dump dumped; $0 - -o - <original/calls.co >piped
        $0 original/calls.co {B0} {A0} -o named; $0 original -o folder; $0 short --check"
    );
    scratch.shell(&script).expect(0, "");
    for name in ["in-place", "long", "dumped", "piped", "named", "folder/calls.co"] {
        assert!(scratch.read(name) == scratch.read("short"), "{name}");
    }
}

#[test]
fn the_steppings_and_switches_choose_the_work() {
    let scratch = workplace();
    let tensor = "KERNEL k\ntensor_load_to_lds s[0:3], s[4:11]\ns_endpgm\nEND_KERNEL k";
    scratch.write("in", crate::support::llvm::code_object(tensor));
    for (arguments, changes) in [
        (format!("{B0} {A0}"), true),
        (format!("{A0} {A0}"), false),
        (format!("{B0} {B0}"), false),
        (format!("{B0} {B0} --strict-mode"), true),
        (format!("{A0} {A0} --entry-trampolines"), true),
    ] {
        scratch.run(&format!("in {arguments} -o out")).expect(0, "");
        assert_eq!(scratch.read("in") != scratch.read("out"), changes, "{arguments}");
    }
}
