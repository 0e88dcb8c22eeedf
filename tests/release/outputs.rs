//! Files that users rewrote with the first release stay good.

use crate::read;
use crate::support::rewriting::PLACEMENTS;
use hotswap::{Options, Verdict, VerifyOptions};

const FILES: [&str; 7] = [
    "calls.co",
    "gemm_fp8.co",
    "wmma.co",     // --placement trampoline --rule wmma-k128=scaled
    "debug.co",    // --placement inline
    "in_place.co", // --entry-trampolines
    "plain.bundle",
    "compressed.bundle",
];

#[test]
fn they_check_as_safe_and_their_originals_do_not() {
    for name in FILES {
        let verdict = |folder: &str| {
            hotswap::check(&read(&format!("{folder}/{name}")), &Options::new()).unwrap().verdict()
        };
        assert_eq!(verdict("original"), Verdict::NeedsRewrite, "{name}");
        assert_eq!(verdict("rewritten"), Verdict::Safe, "{name}");
    }
}

#[test]
fn they_verify_against_their_originals() {
    for name in FILES {
        let (old, new) = (read(&format!("original/{name}")), read(&format!("rewritten/{name}")));
        let verification = hotswap::verify(&old, &new, &VerifyOptions::new()).unwrap();
        assert!(verification.passed(), "{name}: {}", verification.findings()[0]);
    }
}

#[test]
fn they_pass_through_unchanged() {
    for (name, placement) in FILES.into_iter().flat_map(|name| PLACEMENTS.map(|it| (name, it))) {
        let input = read(&format!("rewritten/{name}"));
        let options = Options::new().placement(placement).entry_trampolines(name == "in_place.co");
        assert!(hotswap::rewrite(&input, &options).unwrap().bytes() == input, "{name}");
    }
}
