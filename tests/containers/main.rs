//! Containers, folders and answers. LLVM's tools and the system's loader judge what we write.

#![cfg(all(target_os = "linux", feature = "cli"))]

mod answers;
mod archives;
mod bundles;
mod caches;
mod folders;
mod hidden;
mod hosts;
mod images;
mod kpack;
mod limits;
mod names;
mod offload_binaries;
mod samples;
mod seeds;
mod shipped;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod tarballs;
mod troubles;
mod wheels;

use hotswap::{Options, Verdict, VerifyOptions};

/// What a bare code object becomes. Other suites judge that; here it must only arrive whole.
fn a0(object: &[u8]) -> Vec<u8> {
    let rewritten = hotswap::rewrite_object(object, &Options::new()).unwrap();
    assert!(rewritten.is_changed());
    rewritten.into_bytes()
}

/// Also requires that the result verifies, is safe, and is unchanged by a second rewrite.
fn rewritten(container: &[u8]) -> Vec<u8> {
    let options = Options::new();
    assert_eq!(hotswap::check(container, &options).unwrap().verdict(), Verdict::NeedsRewrite);
    let output = hotswap::rewrite(container, &options).unwrap().into_bytes();
    assert_eq!(hotswap::check(&output, &options).unwrap().verdict(), Verdict::Safe);
    assert!(!hotswap::rewrite(&output, &options).unwrap().is_changed());
    let verification = hotswap::verify(container, &output, &VerifyOptions::new()).unwrap();
    assert!(verification.passed() && verification.executed_sites() > 0, "{verification:?}");
    output
}

fn number(bytes: &[u8], offset: usize) -> usize {
    u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap()) as usize
}

fn set_number(bytes: &mut [u8], offset: usize, number: u64) {
    bytes[offset..][..8].copy_from_slice(&number.to_le_bytes());
}

fn position(bytes: &[u8], part: &[u8]) -> usize {
    memchr::memmem::find(bytes, part).unwrap()
}
