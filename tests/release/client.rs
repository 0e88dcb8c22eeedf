//! A Rust program written for the first release. It names every public item with its type.

use crate::{A0, B0, read};
use hotswap::*;
use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::io;
use std::ops::Range;
use std::path::Path;

/// Fails to compile unless each method takes `&self` alone and returns that type.
macro_rules! getters {
    ($($owner:ident { $($method:ident: $result:ty),* })*) => {
        $($(const _: fn(&$owner) -> $result = $owner::$method;)*)*
    };
}

getters! {
    Report {
        objects: &[ObjectReport], skipped: &[SkippedCode], size: (u64, Option<u64>),
        verdict: Verdict, to_json: String
    }
    ObjectReport {
        location: &str, verdict: Verdict, is_changed: bool, size: (u64, Option<u64>),
        failures: &[FailedSite], kernels: &[Kernel], changes: &[Change], counts: &[SiteCount],
        sites: &[Site], warnings: &[Warning], growth: &[KernelGrowth],
        address_map: Option<&[MappedRange]>
    }
    Site {
        rule: &str, function: &str, address: u64, instruction: String,
        source: Option<&SourceLine>, action: Action
    }
    FailedSite {
        rule: &str, function: &str, address: u64, instruction: &str, source: Option<&SourceLine>,
        location: &str, reason: &str, advice: &str
    }
    SiteCount { rule: &str, action: Action, count: usize }
    SkippedCode { location: &str, kind: SkippedKind, may_run: bool, message: &str, archives: &[String] }
    Warning { rule: Option<&str>, function: Option<&str>, address: Option<u64>, message: &str }
    KernelGrowth { kernel: &str, vgprs: (u32, u32), sgprs: Option<(u32, u32)>, waves_per_simd: (u32, u32) }
    MappedRange { input: Range<u64>, output: Range<u64>, is_replaced: bool }
    Kernel { name: &str, entry: (u64, u64) }
    Change { function: &str, before: &Listing, after: &Listing }
    Listing { addresses: Range<u64> }
    SourceLine { file: &str, line: u64 }
    Rule { id: &'static str, summary: &'static str }
    Verification {
        passed: bool, findings: &[Finding], unchanged_instructions: usize, executed_sites: usize,
        rounding_difference: Option<f64>
    }
    Finding {
        kind: FindingKind, location: &str, symbol: &str, original_address: u64,
        rewritten_address: u64, detail: &str
    }
}

const _: () = {
    const fn shared<T: Clone + Debug + Send + Sync + 'static>() {}
    const fn printed<T: Display>() {}
    const fn plain<T: Copy + Debug + Eq>(_: &[T]) {}
    shared::<(Options, VerifyOptions, Report, ObjectReport, Error, Verification)>();
    printed::<FailedSite>();
    printed::<Warning>();
    printed::<SkippedCode>();
    printed::<SourceLine>();
    printed::<Finding>();
    plain(&[Placement::Auto, Placement::Trampoline, Placement::Inline]);
    plain(&[OnFailure::Error, OnFailure::Trap]);
    plain(&[Detail::Counts, Detail::Sites, Detail::Code]);
    plain(&[Action::InPlace, Action::Trampoline, Action::Inline]);
    plain(&[Action::Warned, Action::Skipped, Action::Trapped]);
    plain(&[FindingKind::Difference, FindingKind::Fault, FindingKind::NotVerified]);
    plain(&[SkippedKind::Bitcode, SkippedKind::SpirV, SkippedKind::Generic, SkippedKind::Kpack]);
    plain(&[SkippedKind::Unlinked, SkippedKind::UnknownFormat, SkippedKind::Embedded]);
};
const _: [fn(String) -> Error; 2] = [Error::TooLarge, Error::Internal];
const _: fn(usize) -> Error = Error::OutOfMemory;
const _: fn(&str) -> Cow<'_, str> = printable;

#[test]
fn rewrites_reports_and_verifies() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let input = read("original/wmma.co");
    assert!(may_hold_code(&input));
    let options = Options::default().isa(B0, A0)?.rule("wmma-k128", "scaled")?.jobs(1);
    let options = options.placement(Placement::Auto).on_failure(OnFailure::Error);
    let options = options.entry_trampolines(false).strict_mode(false).detail(Detail::Code);
    let rewritten: Rewritten<'static> = rewrite(&input, &options)?.into_owned();
    assert!(rewritten.is_changed());
    assert!(rewrite_object(&input, &options)?.into_bytes() == rewritten.bytes());

    let object = &rewritten.report().objects()[0];
    let site = object.sites().iter().find(|site| site.rule() == "wmma-k128").unwrap();
    let new_code = object.changes().iter().flat_map(|change| change.after().instructions());
    assert!(object.new_address(site.address()).is_some());
    let new_code: Vec<(u64, String)> = new_code.collect();
    assert!(new_code.iter().any(|(_, text)| text.starts_with("v_wmma_scale_f32")));
    assert!(rules().any(|rule| rule.modes().any(|mode: &'static str| mode == "scaled")));

    let checks = VerifyOptions::new().isa(B0, A0)?.strict_mode(false).jobs(1).progress(|_: f64| ());
    assert!(verify(&input, rewritten.bytes(), &checks)?.passed());
    let unfixed = verify(&input, &input, &VerifyOptions::default())?;
    let finding = &unfixed.findings()[0];
    assert_eq!(finding.kind(), FindingKind::Fault);
    assert!(finding.original_code().chain(finding.rewritten_code()).any(|it| !it.is_empty()));

    let mut json: JsonWriter<Vec<u8>> = JsonWriter::new(Vec::new())?;
    json.file(Some(Path::new("a")), &rewritten.into_report())?;
    json.error(None, "why")?;
    json.unknown(None, "why")?;
    let json: io::Result<Vec<u8>> = json.finish();
    let json: serde_json::Value = serde_json::from_slice(&json?)?;
    let verdicts = [0, 1, 2].map(|index| json["files"][index]["verdict"].clone());
    assert_eq!(verdicts, ["needs-rewrite", "error", "unknown"]);
    Ok(())
}

#[test]
fn tells_failures_and_verdicts_apart() {
    let options = Options::new();
    let error = |name| rewrite(&read(name), &options).unwrap_err();
    assert!(matches!(error("report.json"), Error::WrongInput(_)));
    assert!(matches!(error("reported/damaged.co"), Error::Malformed(_)));
    assert!(matches!(error("reported/unfixable.co"), Error::Unfixable(sites) if sites.len() == 1));
    assert!(matches!(Options::new().rule("all", "sideways"), Err(Error::InvalidOption(_))));
    assert!(!rewrite(b"text", &Options::new().pass_through(true)).unwrap().is_changed());

    let names = ["safe.co", "grows.co", "portable.bundle", "unfixable.co"];
    let verdicts =
        names.map(|it| check(&read(&format!("reported/{it}")), &options).unwrap().verdict());
    assert_eq!(
        verdicts,
        [Verdict::Safe, Verdict::NeedsRewrite, Verdict::Unknown, Verdict::Unfixable]
    );
    assert!(verdicts.is_sorted());
    assert_eq!(check_object(&read("reported/safe.co"), &options).unwrap().verdict(), Verdict::Safe);
}
