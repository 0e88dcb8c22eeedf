//! Any bytes as one of the debug sections.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::debug(data));
