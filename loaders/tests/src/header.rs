//! `hotswap.h` is committed, and generated from the C API's source.

use std::path::Path;

/// A stale header fails this test once, and is replaced.
#[test]
fn is_fresh() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../c");
    let config = cbindgen::Config::from_file(dir.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(dir.join("src/lib.rs"));
    let was_stale = builder.generate().unwrap().write_to_file(dir.join("hotswap.h"));
    assert!(!was_stale, "loaders/c/hotswap.h was stale and is now generated anew; commit it");
}
