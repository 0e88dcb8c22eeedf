//! What the tests of wheels, tarballs, images and caches share. Other programs make and judge all files.

use crate::a0;
use crate::support::fixture;
use crate::support::scratch::Scratch;

/// A folder with `b0.co`, and with `a0.co`, which it must become.
pub fn workshop() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("b0.co", fixture("calls")).write("a0.co", a0(&fixture("calls")));
    scratch
}

/// Every command of the script must succeed. Returns what it printed.
/// Give `-i` to a `tar` that reads a pipe: it otherwise stops at the end mark, and its writer
/// may die of SIGPIPE.
#[track_caller]
pub fn sh(scratch: &Scratch, script: &str) -> String {
    scratch.shell(&format!("set -exo pipefail; {script}")).expect(0, "").stdout
}

#[track_caller]
pub fn python(scratch: &Scratch, program: &str) -> String {
    scratch.write("program.py", program);
    sh(scratch, "python3 program.py")
}

/// Rewrites `input` to `output`, which must be safe, verify, stay as it is in a second pass, and
/// be the same with one thread.
#[track_caller]
pub fn convert(scratch: &Scratch, input: &str, output: &str) {
    scratch.run(&format!("{input} --check")).expect(3, "");
    scratch.run(&format!("{input} -o {output}")).expect(0, "");
    scratch.run(&format!("{output} --check")).expect(0, "");
    scratch.run(&format!("{input} --verify {output}")).expect(0, "verified on the model");
    scratch.run(&format!("{input} --verify {input}")).expect(1, "fault in");
    let same = |from| format!("$0 {from} -j1 -o same; diff -r {output} same; rm -r same");
    sh(scratch, &format!("{}; {}", same(input), same(output)));
}
