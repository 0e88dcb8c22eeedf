//! Presents what came of each file, in every form that was asked for.

use crate::args::Args;
use crate::console::{Console, complain, described, joined, plural, shown};
use crate::diff::Diff;
use crate::exit::Exit;
use crate::flood::Flood;
use crate::output::{Output, cannot_write};
use crate::summary::Tally;
use crate::table::Table;
use crate::task::{FileOutcome, leaves_faults};
use anyhow::{Context, Result};
use hotswap::{JsonWriter, SkippedCode, Verdict};
use std::io::BufWriter;
use std::path::Path;

pub struct Results<'a> {
    args: &'a Args,
    console: Console,
    has_many_files: bool,
    json: Option<(JsonWriter<BufWriter<Output>>, &'a Path)>,
    diff: Option<Diff>,
    table: Table,
    flood: Flood,
    tally: Tally,
    is_bare_object: bool,
    verdict: Verdict,
    /// A line for each file that failed.
    failures: Vec<String>,
    exit: Exit,
}

impl<'a> Results<'a> {
    /// Opens the report, so that a bad path for it is found before anything is done.
    pub fn new(args: &'a Args) -> Result<Self> {
        let has_many_files = !args.is_one_file();
        let open = |path: &'a Path| {
            let open = || {
                anyhow::Ok(JsonWriter::with_options(
                    BufWriter::new(Output::named(path, 0o666)?),
                    &args.settings,
                )?)
            };
            open().map(|writer| (writer, path)).with_context(|| cannot_write(path))
        };
        Ok(Results {
            args,
            console: args.console(),
            has_many_files,
            json: args.report.as_deref().map(open).transpose()?,
            diff: args.diff.then(|| Diff::new(&args.kernels)),
            table: Table::default(),
            flood: Flood::default(),
            tally: Tally::default(),
            is_bare_object: !has_many_files,
            verdict: Verdict::Safe,
            failures: Vec::new(),
            exit: Exit::Done,
        })
    }

    /// `is_covered` tells of skipped code whether this run meets it in another file.
    pub fn report(
        &mut self,
        path: &Path,
        FileOutcome { report, digests, is_written }: &FileOutcome,
        is_covered: impl Fn(&SkippedCode) -> bool,
    ) -> Result<()> {
        if self.has_many_files && report.objects().is_empty() && report.skipped().is_empty() {
            return Ok(());
        }
        if let Some((json, to)) = &mut self.json {
            json.file_with_digests(
                Some(path),
                report,
                (digests.0.as_deref(), digests.1.as_deref()),
            )
            .with_context(|| cannot_write(to))?;
        }
        let (file, mut messages) = (shown(path), String::new());
        let prefix = if self.has_many_files { file.as_str() } else { "" };
        let failures: Vec<_> = report.objects().iter().flat_map(|it| it.failures()).collect();
        let is_withheld = !failures.is_empty() || self.args.writes() && !is_written;
        for object in report.objects() {
            let (name, place) =
                (joined([&file, object.location()]), joined([prefix, object.location()]));
            for warning in object.warnings() {
                let cause = joined([warning.rule().unwrap_or_default(), warning.message()]);
                messages +=
                    &self.flood.line("warning", &cause, joined([&place, &warning.to_string()]));
            }
            if self.args.costs {
                self.console.show(&crate::costs::table(&name, object))?;
            }
            if let Some(diff) = &mut self.diff {
                self.console.show(&diff.object(&name, object))?;
            }
            if self.args.check {
                self.table.object(&file, object);
                self.verdict = self.verdict.max(object.verdict());
            }
            // A file with a failure is not written, so nothing was done to its other objects.
            if !self.args.quiet && (!is_withheld || self.args.check) {
                self.tally.add(object);
            }
            self.is_bare_object &= object.location().is_empty();
        }
        for code in report.skipped().iter().filter(|code| !is_covered(code)) {
            let (level, rest) = match code.may_run() {
                true => ("warning", "; until then it is not known to be safe on A0"),
                false => ("note", ""),
            };
            let message = joined([prefix, &code.to_string()]) + rest;
            messages += &self.flood.line(level, code.message(), message);
            self.table.skipped(&file, code);
            self.tally.unknown += usize::from(code.may_run());
            self.tally.unexamined += usize::from(!code.may_run());
            self.verdict =
                self.verdict.max(if code.may_run() { Verdict::Unknown } else { Verdict::Safe });
        }
        if let Some(twin) =
            crate::twin::lacking(self.args, path, report).filter(|_| self.args.check)
        {
            let cause = "an A0 that is called gfx1250-strict looks for it as";
            messages +=
                &self.flood.line("warning", cause, format!("{file}: {cause} {}", shown(&twin)));
            self.verdict = self.verdict.max(Verdict::NeedsRewrite);
        }
        let separator = if self.has_many_files { ": " } else { "" };
        for site in &failures {
            let cause = joined([site.rule(), site.reason()]);
            messages +=
                &self.flood.line("error", &cause, format_args!("{prefix}{separator}{site}"));
        }
        complain(&messages);
        if !failures.is_empty() && !self.args.check {
            let count = plural(failures.len(), "site");
            self.fail(
                format!("{file}: {count} cannot be rewritten; nothing was written"),
                Exit::Failed,
            );
        } else if leaves_faults(report) && !self.args.check {
            let rest = match (is_written, self.args.writes()) {
                (true, _) => "; the rest of it was rewritten",
                (false, true) => "; it was left as it is, and --output would rewrite the rest",
                (false, false) => "",
            };
            self.fail(
                format!("{file}: it holds B0 code that cannot be changed there{rest}"),
                Exit::Failed,
            );
        }
        Ok(())
    }

    pub fn error(&mut self, path: &Path, error: &anyhow::Error) -> Result<()> {
        if let Some((json, to)) = &mut self.json {
            json.error(Some(path), &format!("{error:#}")).with_context(|| cannot_write(to))?;
        }
        // The library's errors do not know the file's name.
        let file = if error.is::<hotswap::Error>() { shown(path) } else { String::new() };
        self.fail(joined([&file, &described(error)]), Exit::of_error(error));
        Ok(())
    }

    /// Something that a folder leads to, and that this run does not cover.
    pub fn out_of_reach(&mut self, path: &Path, why: &str) -> Result<()> {
        let level = if self.args.check { "warning" } else { "error" };
        let cause = why.split(':').next().unwrap_or_default();
        complain(&self.flood.line(level, cause, format_args!("{}: {why}", shown(path))));
        self.exit = self.exit.max(Exit::Failed);
        self.verdict = self.verdict.max(Verdict::Unknown);
        self.tally.unknown += 1;
        let Some((json, to)) = &mut self.json else { return Ok(()) };
        json.unknown(Some(path), why).with_context(|| cannot_write(to))
    }

    pub fn excluded(&mut self, count: usize) {
        self.tally.excluded += count;
    }

    /// Advice that a check gives, and that leaves its verdict alone.
    pub fn note(&self, note: &str) {
        if self.args.check {
            complain(&format!("note: {note}"));
        }
    }

    fn fail(&mut self, line: String, exit: Exit) {
        self.failures.push(line);
        self.exit = self.exit.max(exit);
    }

    pub fn finish(mut self) -> Result<Exit> {
        let (args, tally, failures) = (self.args, &self.tally, &self.failures);
        complain(&self.flood.rest());
        let has_answer = self.has_many_files || failures.is_empty();
        if args.check {
            self.exit = self.exit.max(Exit::of_verdict(self.verdict));
        }
        if args.check && !args.quiet && has_answer {
            let verdict =
                if failures.is_empty() { self.verdict } else { self.verdict.max(Verdict::Unknown) };
            self.console.show(&(self.table.text() + &tally.of_check(verdict, args.names_isa())))?;
        } else if !args.quiet && (failures.is_empty() || tally.objects != 0) {
            complain(&tally.of_rewrite(self.is_bare_object));
            if !args.writes() && tally.changed != 0 {
                complain("dry run: use --output to write the result");
            }
        }
        for choice in args.only.iter().filter(|choice| !choice.has_matched() && has_answer) {
            let text = hotswap::printable(&choice.text);
            complain(&format!("warning: --only {text} matches no kernel or function"));
        }
        if self.diff.is_some_and(|diff| diff.is_empty) && !args.kernels.is_empty() && has_answer {
            complain("warning: --kernel matches no kernel or function that has a site");
        }
        complain(&failures.iter().map(|line| format!("error: {line}\n")).collect::<String>());
        if self.has_many_files && !failures.is_empty() {
            complain(&format!("error: {} failed", plural(failures.len(), "file")));
        }
        if let Some((json, to)) = self.json {
            let finish = || json.finish()?.into_inner()?.commit();
            finish().with_context(|| cannot_write(to))?;
        }
        Ok(self.exit)
    }
}
