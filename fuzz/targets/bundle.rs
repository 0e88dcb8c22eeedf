//! Offload bundles.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::container(
    b"__CLANG_OFFLOAD_BUNDLE__",
    data
));
