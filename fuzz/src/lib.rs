//! What must hold for every input. Besides these, nothing may panic, hang or fill the memory.

mod archives;
mod graft;

pub use archives::{aotriton, compressed_file, image, record, search, tarball};

use graft::with_section;
use hotswap::{Error, FindingKind, OnFailure, Options, Placement, VerifyOptions};
use std::sync::LazyLock;

const PLAIN: &[u8] = include_bytes!("../../fixtures/in_place.co");
const WITH_DEBUG_DATA: &[u8] = include_bytes!("../../fixtures/debug.co");

/// It is kept, since most inputs have the same sites as some earlier one.
static VERIFIER: LazyLock<VerifyOptions> = LazyLock::new(|| VerifyOptions::new().jobs(1));

/// Either an error that is the input's fault, or an output that can be read again.
fn rewritten(input: &[u8], options: &Options) -> Option<Vec<u8>> {
    let output = match hotswap::rewrite(input, options) {
        Err(Error::Internal(why)) => panic!("internal error: {why}"),
        result => result.ok().filter(|output| output.is_changed())?.into_bytes(),
    };
    // It may find more to do: a trap or a move changes how garbage that never runs is decoded.
    if let Err(error) = hotswap::rewrite(&output, options) {
        assert!(matches!(error, Error::Unfixable(_)), "the output is refused: {error}");
    }
    Some(output)
}

/// The length chooses, so that a seed can be a plain file.
fn options_for(data: &[u8]) -> Options {
    let choice = data.len() / 4 + usize::from(data.last().copied().unwrap_or(0));
    Options::new()
        .jobs(1)
        .placement([Placement::Auto, Placement::Trampoline, Placement::Inline][choice % 3])
        .on_failure([OnFailure::Error, OnFailure::Trap][choice / 3 % 2])
        .entry_trampolines(choice / 6 % 4 == 3)
}

pub fn rewrite(data: &[u8]) {
    let options = options_for(data).detail(hotswap::Detail::Code);
    rewritten(data, &options);
    if let Ok(report) = hotswap::check(data, &options) {
        assert!(report.to_json().is_ascii());
    }
}

/// The verifier shares no rule with the rewriter. No fault that it can reach may be left, whatever
/// the rewrite has warned of.
fn assert_has_no_fault(input: &[u8], options: Options) {
    let Ok(output) = hotswap::rewrite(input, &options.on_failure(OnFailure::Error)) else { return };
    let Ok(verification) = hotswap::verify(input, output.bytes(), &VERIFIER) else { return };
    // Code that was skipped is reported as such, and past what it cannot follow the verifier may pair
    // the wrong instructions.
    let has_lost_its_way =
        verification.findings().iter().any(|it| it.kind() == FindingKind::NotVerified);
    if has_lost_its_way || !output.report().skipped().is_empty() {
        return;
    }
    let fault = verification.findings().iter().find(|it| it.kind() == FindingKind::Fault);
    assert!(fault.is_none(), "{fault:?}");
}

pub fn verify(data: &[u8]) {
    // A run of a kernel that loops takes a hundred times as long as the rest.
    let runs_kernels = data.iter().fold(0, |sum, byte| sum ^ byte) % 16 == 0;
    let _ = hotswap::verify(data, data, &VERIFIER.clone().run_kernels(runs_kernels));
    assert_has_no_fault(data, options_for(data));
}

pub fn instructions(data: &[u8]) {
    #[cfg(fuzzing)]
    assert!(hotswap::disassemble(data).all(|(_, text)| !text.is_empty()));
    // The next segment leaves room for this much.
    let code = &data[..data.len().min(4096)];
    let (input, options) = (with_section(PLAIN, ".text", code), options_for(data));
    rewritten(&input, &options);
    assert_has_no_fault(&input, options);
}

pub fn elf(data: &[u8]) {
    let b0 = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";
    rewritten(data, &Options::new().isa(b0, b0).expect("a valid name").entry_trampolines(true));
}

pub fn metadata(data: &[u8]) {
    const NT_AMDGPU_METADATA: u32 = 32;
    let header = [7, data.len() as u32, NT_AMDGPU_METADATA].map(u32::to_le_bytes).concat();
    let mut note = [&header, &b"AMDGPU\0\0"[..], data].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    // The prefix raises the register counts, so the note is written too.
    rewritten(&with_section(PLAIN, ".note", &note), &Options::new().entry_trampolines(true));
}

/// The section's name, a zero, and its bytes.
pub fn debug(data: &[u8]) {
    let Some(end) = data.iter().position(|&byte| byte == 0) else { return };
    let name = String::from_utf8_lossy(&data[..end]);
    if name.starts_with(".debug_") {
        let input = with_section(WITH_DEBUG_DATA, &name, &data[end + 1..]);
        assert!(rewritten(&input, &options_for(data)).is_some(), "debug data vetoes it");
    }
}

/// Two names, on a line each.
pub fn isa_name(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (first, second) = text.split_once('\n').unwrap_or((&text, &text));
    let accepted = Options::new().isa(first, second).is_ok();
    assert_eq!(accepted, VerifyOptions::new().isa(first, second).is_ok());
    if let Err(error) = Options::new().rule(first, second) {
        assert!(!error.to_string().contains(char::is_control));
    }
}

pub fn container(magic: &[u8], data: &[u8]) {
    if data.starts_with(magic) {
        rewrite(data);
    }
}
