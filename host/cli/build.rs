//! Links the code of `run` in one piece. The kernel maps 64 KiB around each page that is touched,
//! so code scattered among the other commands would make nearly the whole binary resident.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|it| it == value);
    // A linker of the user's own choosing may not read linker scripts.
    let has_own_linker = env::var_os("RUSTC_LINKER").is_some()
        || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux") && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/hot-code.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
