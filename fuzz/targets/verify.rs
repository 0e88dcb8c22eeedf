//! The verifier, on an object and its rewritten form.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::verify(data));
