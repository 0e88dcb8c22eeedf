//! The stored form of a report. It is spelled out here, apart from the types, so that renaming a
//! field of theirs cannot change it. `docs/report.md` describes it.

use super::{Action, ObjectReport, Report, SkippedCode, SkippedKind, Verdict};
use crate::options::Detail;
use crate::source_line::SourceLine;
use serde::Serializer;
use serde::ser::SerializeMap;
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::Path;

/// Raised only when a key changes its meaning or goes. New keys and values do not raise it.
const FORMAT_VERSION: u32 = 1;

/// Writes the reports of any number of files as one versioned JSON document.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let path = std::path::Path::new("fixtures/gemm_fp8.co");
/// let options = hotswap::Options::new().detail(hotswap::Detail::Code);
/// let report = hotswap::check(&std::fs::read(path)?, &options)?;
/// let mut json = hotswap::JsonWriter::new(Vec::new())?;
/// json.file(Some(path), &report)?;
/// assert!(String::from_utf8(json.finish()?)?.contains(r#""verdict":"needs-rewrite""#));
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct JsonWriter<W> {
    out: W,
    is_empty: bool,
}

impl<W: Write> JsonWriter<W> {
    /// Starts the document.
    pub fn new(out: W) -> io::Result<Self> {
        Self::start(out, None)
    }

    /// Starts a document that records the options of the run, as they are typed.
    pub fn with_options(out: W, options: &[String]) -> io::Result<Self> {
        Self::start(out, Some(options))
    }

    fn start(mut out: W, options: Option<&[String]>) -> io::Result<Self> {
        let tool = concat!("hotswap-rewrite ", env!("CARGO_PKG_VERSION"));
        write!(out, r#"{{"version":{FORMAT_VERSION},"tool":"{tool}","options":"#)?;
        let mut serializer = serde_json::Serializer::with_formatter(&mut out, TextOnly);
        serde::Serialize::serialize(&options, &mut serializer)?;
        out.write_all(br#","files":["#)?;
        Ok(JsonWriter { out, is_empty: true })
    }

    /// Adds a file's report.
    pub fn file(&mut self, path: Option<&Path>, report: &Report) -> io::Result<()> {
        self.file_with_digests(path, report, (None, None))
    }

    /// The same, with the SHA-256 of the input and of the output, in hexadecimal.
    pub fn file_with_digests(
        &mut self,
        path: Option<&Path>,
        report: &Report,
        digests: (Option<&str>, Option<&str>),
    ) -> io::Result<()> {
        self.add(path, verdict(report.verdict()), report, digests, None)
    }

    /// Adds a file that could not be read, understood or written.
    pub fn error(&mut self, path: Option<&Path>, message: &str) -> io::Result<()> {
        self.add(path, "error", &NOTHING, (None, None), Some(message))
    }

    /// Adds a path that may lead to code which was not examined.
    pub fn unknown(&mut self, path: Option<&Path>, message: &str) -> io::Result<()> {
        self.add(path, verdict(Verdict::Unknown), &NOTHING, (None, None), Some(message))
    }

    /// Ends the document.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(b"\n]}\n")?;
        Ok(self.out)
    }

    fn add(
        &mut self,
        path: Option<&Path>,
        verdict: &str,
        report: &Report,
        digests: (Option<&str>, Option<&str>),
        error: Option<&str>,
    ) -> io::Result<()> {
        self.out.write_all(if std::mem::take(&mut self.is_empty) { b"\n" } else { b",\n" })?;
        let mut serializer = serde_json::Serializer::with_formatter(&mut self.out, TextOnly);
        let mut file = serializer.serialize_map(None)?;
        file.serialize_entry("path", &path.map(Path::to_string_lossy))?;
        file.serialize_entry("verdict", verdict)?;
        file.serialize_entry("error", &error)?;
        file.serialize_entry("size", &error.is_none().then(|| pair(report.size)))?;
        file.serialize_entry("sha256", &digests.0.map(|_| pair(digests)))?;
        file.serialize_entry("objects", &Each(&report.objects, Object))?;
        file.serialize_entry("skipped", &Each(&report.skipped, skipped))?;
        Ok(file.end()?)
    }
}

pub fn document(report: &Report) -> String {
    let write = || {
        let mut writer = JsonWriter::new(Vec::new())?;
        writer.file(None, report)?;
        writer.finish()
    };
    // Writing to memory does not fail, and JSON is UTF-8.
    write().ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default()
}

/// Escapes all but printable ASCII, since JSON lets other control characters through.
struct TextOnly;

impl serde_json::ser::Formatter for TextOnly {
    fn write_string_fragment<W>(&mut self, out: &mut W, text: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        if text.bytes().all(|byte| byte <= b'~') {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}

/// For a file that was not examined.
static NOTHING: Report = Report { objects: Vec::new(), skipped: Vec::new(), size: (0, None) };

/// An array whose elements are made one at a time: a large library has millions.
struct Each<'a, T, F>(&'a [T], F);

impl<'a, T, V: serde::Serialize, F: Fn(&'a T) -> V> serde::Serialize for Each<'a, T, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(&self.1))
    }
}

struct Object<'a>(&'a ObjectReport);

impl serde::Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = self.0;
        let kernel =
            |kernel: &super::Kernel| json!({"name": kernel.name(), "entry": pair(kernel.entry())});
        let site = |site: &super::Site| {
            let (outcome, placement) = action(site.action());
            json!({
                "rule": site.rule(),
                "function": site.function(),
                "address": site.address(),
                "new_address": object.new_address(site.address()),
                "instruction": site.instruction(),
                "source": site.source().map(source),
                "outcome": outcome,
                "placement": placement,
            })
        };
        let count = |count: &super::SiteCount| {
            let (outcome, placement) = action(count.action());
            json!({
                "rule": count.rule(),
                "outcome": outcome,
                "placement": placement,
                "count": count.count(),
            })
        };
        let failure = |site: &crate::error::FailedSite| {
            json!({
                "rule": site.rule(),
                "function": site.function(),
                "address": site.address(),
                "instruction": site.instruction(),
                "source": site.source().map(source),
                "reason": site.reason(),
                "advice": site.advice(),
            })
        };
        let warning = |warning: &super::Warning| {
            json!({
                "rule": warning.rule(),
                "function": warning.function(),
                "address": warning.address(),
                "message": warning.message(),
            })
        };
        let growth = |growth: &super::KernelGrowth| {
            json!({
                "kernel": growth.kernel(),
                "vgprs": pair(growth.vgprs()),
                "sgprs": growth.sgprs().map(pair),
                "waves_per_simd": pair(growth.waves_per_simd()),
            })
        };
        let cost = |cost: &super::Cost| {
            json!({
                "function": cost.function(),
                "loop_instructions": cost.loop_instructions(),
                "loop_waits": cost.loop_waits(),
                "jumps": cost.jumps(),
                "registers": cost.registers().map(growth),
            })
        };
        let range = |range: &super::MappedRange| {
            json!({
                "address": pair((range.old, range.new)),
                "size": pair((range.old_size, range.new_size)),
                "replaced": range.is_replaced,
            })
        };
        let holds = |detail| object.detail >= detail;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("location", object.location())?;
        map.serialize_entry("verdict", verdict(object.verdict()))?;
        map.serialize_entry("changed", &object.is_changed())?;
        map.serialize_entry("size", &pair(object.size))?;
        map.serialize_entry(
            "kernels",
            &holds(Detail::Code).then(|| Each(object.kernels(), kernel)),
        )?;
        map.serialize_entry("counts", &Each(object.counts(), count))?;
        map.serialize_entry("sites", &holds(Detail::Sites).then(|| Each(object.sites(), site)))?;
        map.serialize_entry("failures", &Each(object.failures(), failure))?;
        map.serialize_entry("warnings", &Each(object.warnings(), warning))?;
        map.serialize_entry("register_growth", &Each(object.growth(), growth))?;
        map.serialize_entry("costs", &holds(Detail::Sites).then_some(Each(object.costs(), cost)))?;
        map.serialize_entry("address_map", &object.address_map().map(|map| Each(map, range)))?;
        map.end()
    }
}

fn pair<A: Into<Value>, B: Into<Value>>((before, after): (A, B)) -> Value {
    json!({"before": before.into(), "after": after.into()})
}

fn source(source: &SourceLine) -> Value {
    json!({"file": source.file(), "line": source.line()})
}

fn skipped(code: &SkippedCode) -> Value {
    let kind = match code.kind {
        SkippedKind::Bitcode => "bitcode",
        SkippedKind::SpirV => "spir-v",
        SkippedKind::Generic => "generic",
        SkippedKind::Unlinked => "unlinked",
        SkippedKind::UnknownFormat => "unknown-format",
        SkippedKind::Embedded => "embedded",
        SkippedKind::Kpack => "kpack",
        SkippedKind::Excluded => "excluded",
    };
    json!({
        "location": code.location,
        "kind": kind,
        "may_run": code.may_run,
        "message": code.message,
        "archives": code.archives,
    })
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Safe => "safe",
        Verdict::NeedsRewrite => "needs-rewrite",
        Verdict::Unknown => "unknown",
        Verdict::Unfixable => "unfixable",
    }
}

/// The outcome, and where the new code went.
fn action(action: Action) -> (&'static str, Option<&'static str>) {
    match action {
        Action::InPlace => ("patched", Some("in-place")),
        Action::Trampoline => ("patched", Some("trampoline")),
        Action::Inline => ("patched", Some("inline")),
        Action::Warned => ("warned", None),
        Action::Skipped => ("skipped", None),
        Action::Trapped => ("trapped", Some("in-place")),
    }
}
