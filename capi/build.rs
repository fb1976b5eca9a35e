//! Gives the shared library the name that it is installed under.

fn main() {
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    println!("cargo::rerun-if-changed=build.rs");
    // The number is the ABI's, which only grows, and not the release's.
    if target("VENDOR") == "apple" {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libhalvik.1.dylib");
    } else if target("FAMILY") == "unix" {
        // Its threads may outlive a `dlclose`, so it stays loaded.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libhalvik.so.1,-z,nodelete");
    }
}
