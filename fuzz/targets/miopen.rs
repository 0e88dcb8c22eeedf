//! MIOpen's databases.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::container(b"SQLite format 3", data));
