fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The runtime closes its tools at shutdown, but profilers read our buffers at exit.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
