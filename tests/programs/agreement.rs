//! With a rule turned off, the check and the verifier both object to what is left.

use crate::assembly::{kernel_alone, site_names};
use hotswap::{Options, Verdict, VerifyOptions};
use std::collections::BTreeSet;

/// The sites at which these rules are more than a precaution.
const HARMFUL: [&str; 2] = [
    "s_barrier_signal_isfirst -3\ns_barrier_wait -3",
    "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2
     v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], 0
     ds_load_b32 v8, v30",
];
const PRECAUTIONS: [&str; 2] = ["barrier-isfirst", "wmma-completion-wait"];
/// What the original has on B0 as well is no finding.
const OF_BOTH_STEPPINGS: [&str; 4] =
    ["bank-switch-nop", "clause-nop", "perm-pk16-nop", "tensor-count-wait"];

/// Each rule that `body` needs, and whether the verifier rejects an output made without it.
fn verdicts(body: &str) -> Vec<(&'static str, bool)> {
    let input = kernel_alone(body).build().unwrap();
    let judge = |id| {
        let output = hotswap::rewrite(&input, &Options::new().rule(id, "off").unwrap()).unwrap();
        let check = hotswap::check(output.bytes(), &Options::new()).unwrap();
        let verification = hotswap::verify(&input, output.bytes(), &VerifyOptions::new()).unwrap();
        let is_rejected = !verification.findings().is_empty();
        let is_safe = check.verdict() == Verdict::Safe;
        assert!(!(is_safe && is_rejected), "without {id}, only the verifier rejects\n{body}");
        (!is_safe).then_some((id, is_rejected))
    };
    hotswap::rules().map(|rule| rule.id()).filter_map(judge).collect()
}

#[test]
fn the_verifier_rejects_what_the_check_says_a0_cannot_run() {
    let sites = site_names().map(|name| (format!("SITE_{name}"), &PRECAUTIONS[..]));
    let mut agreed = BTreeSet::from(OF_BOTH_STEPPINGS);
    for (body, excused) in sites.chain(HARMFUL.map(|body| (body.into(), &[][..]))) {
        for (id, is_rejected) in verdicts(&body) {
            let may_pass = excused.contains(&id) || OF_BOTH_STEPPINGS.contains(&id);
            assert!(is_rejected || may_pass, "without {id}, only the check rejects\n{body}");
            agreed.extend(is_rejected.then_some(id));
        }
    }
    let fixes = hotswap::rules().filter(|rule| rule.modes().next() != Some("warn"));
    assert_eq!(agreed, fixes.map(|rule| rule.id()).collect());
}
