//! The whole rewrite of a code object, with any options.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::rewrite(data));
