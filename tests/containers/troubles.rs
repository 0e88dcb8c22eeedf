//! When the world around a run goes wrong: a clear message, no damaged file, no stray temporary.

use crate::a0;
use crate::support::fixture;
use crate::support::scratch::{REWRITER, Ran, Scratch};
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, chown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

const NOBODY: u32 = 65534;

fn is_root(scratch: &Scratch) -> bool {
    scratch.path("").metadata().unwrap().uid() == 0
}

#[test]
fn a_full_disk_leaves_each_file_old_or_new_and_a_rerun_finishes() {
    let (scratch, small, large) = (Scratch::new(), fixture("in_place"), fixture("gemm_fp8_banks"));
    scratch.write("in/large.co", &large).write("in/small.co", &small);
    let kibibytes = a0(&small).len() / 1024 + 1;
    for arguments in ["in/large.co --in-place", "in --in-place"] {
        let ran = scratch.shell(&format!("ulimit -f {kibibytes}; $0 {arguments}"));
        ran.expect(2, "cannot write in/large.co: File too large");
        assert!(scratch.read("in/large.co") == large);
        assert_eq!(scratch.list("in"), ["large.co", "small.co"]);
    }
    assert!(scratch.read("in/small.co") == a0(&small));
    scratch.run("in --in-place").expect(0, "1 of 2 code objects changed");
    assert!(scratch.read("in/large.co") == a0(&large));
    scratch.run("in --report /dev/full").expect(2, "No space left");
}

#[test]
fn a_read_only_folder_is_named() {
    let scratch = Scratch::new();
    scratch.write("in/k.co", fixture("calls"));
    scratch
        .shell("cp $0 rewriter; chmod 755 . rewriter; chmod 644 in/k.co; chmod 555 in")
        .expect(0, "");
    for arguments in ["in --in-place", "in/k.co -o in/out.co", "in/k.co --report in/report"] {
        let mut command = scratch.command(scratch.path("rewriter"), arguments);
        // No folder is read-only to root.
        if is_root(&scratch) {
            command.uid(NOBODY);
        }
        Ran::of(&mut command).expect(2, "cannot write in/").expect(2, "Permission denied");
        assert!(scratch.list("in") == ["k.co"] && scratch.read("in/k.co") == fixture("calls"));
    }
    scratch.shell("chmod 755 in").expect(0, "");
}

#[test]
fn a_file_keeps_who_may_use_it() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    let scratch = Scratch::new();
    scratch.write("k.co", fixture("calls"));
    let modes = scratch.shell("chmod 710 k.co; umask 22; $0 k.co -o new >&2; stat -c %a new");
    assert_eq!(modes.stdout, "710\n");
    // Not every file system has these. The rewrite must give what the original gave.
    let path = scratch.path("k.co");
    let _ = setxattr(&path, "user.origin", b"wheel", XattrFlags::empty());
    let size = || getxattr(&path, "user.origin", &mut [0u8; 8][..]);
    let before = size();
    scratch.run("k.co --in-place").expect(0, "");
    assert_eq!(size(), before);
}

#[test]
fn a_replaced_file_keeps_its_group() {
    let scratch = Scratch::new();
    scratch.write("in/k.co", fixture("calls"));
    let group = || scratch.path("in/k.co").metadata().unwrap().gid();
    let own = scratch.shell("id -G").expect(0, "").stdout;
    let mut allowed = own.split_whitespace().map(|it| it.parse().unwrap());
    let other = allowed.find(|&it| it != group()).or(is_root(&scratch).then_some(NOBODY));
    let other = other.expect("this test needs root, or a user who is in two groups");
    for arguments in ["in/k.co --in-place", "in --in-place"] {
        scratch.write("in/k.co", fixture("calls"));
        chown(scratch.path("in/k.co"), None, Some(other)).unwrap();
        scratch.run(arguments).expect(0, "");
        assert!(scratch.read("in/k.co") == a0(&fixture("calls")));
        assert_eq!(group(), other, "{arguments}");
    }
    if !is_root(&scratch) {
        // The harness does not capture this.
        let note = "note: only root can test that the group of another's file is kept";
        return writeln!(std::io::stderr(), "{note}").unwrap();
    }
    // A member cannot keep the owner, but can keep the group. A new file would get the folder's.
    scratch.write("in/k.co", fixture("calls"));
    let script = format!(
        "cp $0 rewriter && chmod 755 . rewriter && chown 1:1 in && chmod 2777 in && \
         chown 1:{NOBODY} in/k.co && chmod 6775 in/k.co"
    );
    scratch.shell(&script).expect(0, "");
    let mut command = scratch.command(scratch.path("rewriter"), "in/k.co --in-place");
    Ran::of(command.uid(NOBODY).gid(NOBODY)).expect(0, "");
    let new = scratch.path("in/k.co").metadata().unwrap();
    assert_eq!((new.uid(), new.gid(), new.mode() & 0o7777), (NOBODY, NOBODY, 0o775));
}

#[test]
fn a_closed_pipe_is_an_error_and_no_crash() {
    let scratch = Scratch::new();
    scratch.write("k.co", fixture("calls"));
    for arguments in ["k.co -o -", "k.co --diff", "k.co --check", "k.co --report -", "--list-rules"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        // A child that another test is starting holds the other end for a moment.
        while (&writer).write(b".").is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let ran = Ran::of(scratch.command(REWRITER, arguments).stdout(writer));
        ran.expect(2, "cannot write to standard output: Broken pipe");
    }
}

#[test]
fn an_interrupt_removes_the_temporary_file() {
    let scratch = Scratch::new();
    scratch.write("report", "old");
    // The report is opened first, and then the run waits for its input.
    let mut command = scratch.command(REWRITER, "- --report report");
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while scratch.list("").len() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    scratch.shell(&format!("kill -TERM {}", child.id())).expect(0, "");
    let mut said = String::new();
    child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert!(said.contains("interrupted"), "{said}");
    assert!(scratch.list("") == ["report"] && scratch.read("report") == b"old");
}

#[test]
fn an_input_that_changes_while_it_is_read_is_refused() {
    let (scratch, done) = (Scratch::new(), AtomicBool::new(false));
    let mut input = fixture("calls");
    input.resize(64 << 20, 0);
    scratch.write("k.co", &input);
    let file = std::fs::File::options().write(true).open(scratch.path("k.co")).unwrap();
    let refusal = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                file.write_all_at(&[0], 1 << 20).unwrap();
            }
        });
        // The writer may not get to run during one attempt.
        let attempt = |_| {
            let _ = std::fs::remove_file(scratch.path("out.co"));
            scratch.run("k.co -o out.co")
        };
        let refusal = (0..50).map(attempt).find(|ran| ran.status != 0);
        done.store(true, Ordering::Relaxed);
        refusal
    });
    refusal.unwrap().expect(2, "it changed while it was in use");
    assert_eq!(scratch.list(""), ["k.co"]);
}
