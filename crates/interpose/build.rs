//! Compiles the hooks into a shared library, which the crate embeds: `cargo install` installs only programs.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    for source in ["hooks", "src/image.rs", "src/protocol.rs", "src/wire.rs"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["hooks/lib.rs", "--crate-name=warpas_hooks", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["--target", &variable("TARGET"), "--cap-lints=allow"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(["-Copt-level=1", "-Cpanic=abort", "-Cstrip=symbols", "-Ctarget-feature=-crt-static"]);
    let status = rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")).join("hooks.so")).status();
    assert!(status.as_ref().is_ok_and(|status| status.success()), "{rustc:?} failed: {status:?}");
}
