//! How much a report holds.

use crate::SITE;
use crate::support::llvm::code_object;
use hotswap::{Action, Detail, ObjectReport, Options, Verdict};

const LEVELS: [Detail; 3] = [Detail::Counts, Detail::Sites, Detail::Code];

/// A kernel that stays, with two trampolines, and one that moves for the three sites in its loop.
fn source() -> String {
    format!(
        "KERNEL straight\n{SITE}\n{SITE}\ns_clause 0\ns_endpgm\nEND_KERNEL straight
         KERNEL looping\n1: s_clause 0\ns_nop 0\n.rept 3\n{SITE}\n.endr\ns_cbranch_scc0 1b\ns_endpgm
         END_KERNEL looping\n"
    )
}

fn counts(report: &ObjectReport) -> Vec<(&str, Action, usize)> {
    report.counts().iter().map(|it| (it.rule(), it.action(), it.count())).collect()
}

#[test]
fn each_level_adds_lists_and_none_changes_the_output() {
    let input = code_object(&source());
    let usual = hotswap::rewrite(&input, &Options::new()).unwrap();
    for (detail, sites, kernels) in
        [(Detail::Counts, 0, 0), (Detail::Sites, 7, 0), (Detail::Code, 7, 2)]
    {
        let rewritten = hotswap::rewrite(&input, &Options::new().detail(detail)).unwrap();
        assert!(rewritten.bytes() == usual.bytes());
        let report = &rewritten.report().objects()[0];
        let expected = [
            ("clause-nop", Action::InPlace, 2),
            ("ds-2addr-split", Action::Trampoline, 2),
            ("ds-2addr-split", Action::Inline, 3),
        ];
        assert_eq!((counts(report), report.verdict()), (expected.into(), Verdict::NeedsRewrite));
        assert_eq!((report.sites().len(), report.kernels().len()), (sites, kernels));
        assert_eq!(report.new_address(0), (detail != Detail::Counts).then_some(0));

        // An empty list would say that there is none.
        let json: serde_json::Value = serde_json::from_str(&rewritten.report().to_json()).unwrap();
        let is_listed = |key| !json["files"][0]["objects"][0][key].is_null();
        assert_eq!(
            ["sites", "address_map", "kernels"].map(is_listed),
            [sites != 0, sites != 0, kernels != 0]
        );
    }
}

#[test]
fn no_level_hides_a_warning_or_a_failure() {
    let input = code_object(&source());
    let stuck = code_object(&(source() + "KERNEL stuck\n.long -1\ns_endpgm\nEND_KERNEL stuck"));
    for options in LEVELS.map(|detail| Options::new().detail(detail)) {
        let without_rule = options.clone().rule("ds-2addr-split", "off").unwrap();
        let report = hotswap::check(&input, &without_rule).unwrap();
        let [warning] = report.objects()[0].warnings() else { panic!("{report:?}") };
        assert!(warning.message().contains("5 site(s) stay unfixed"), "{warning}");

        let report = hotswap::check(&stuck, &options).unwrap();
        let object = &report.objects()[0];
        assert_eq!(
            (object.verdict(), object.failures()[0].function()),
            (Verdict::Unfixable, "stuck")
        );
        assert_eq!((counts(object).len(), object.new_address(0)), (3, None));

        let trapping =
            hotswap::check(&stuck, &options.on_failure(hotswap::OnFailure::Trap)).unwrap();
        assert_eq!(trapping.verdict(), Verdict::Unfixable);
        assert_eq!(trapping.objects()[0].warnings()[0].function(), Some("stuck"));
    }
}
