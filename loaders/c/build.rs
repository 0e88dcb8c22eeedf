fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Worker threads may still be ending when a call returns, so `dlclose` must not unmap us.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete,-soname,libhotswap.so.0");
    }
}
