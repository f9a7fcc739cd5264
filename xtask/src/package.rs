//! `xtask package`: installs warpas outside the checkout, as its users would, and tries it there.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
pub struct Arguments {
    /// Install with the dev profile, which builds sooner
    #[arg(long)]
    debug: bool,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
const EXAMPLE: &str = "examples/saxpy";

pub fn run(arguments: &Arguments) -> Result<()> {
    let repository = std::env::current_dir()?;
    ensure!(repository.join(EXAMPLE).is_dir(), "run this in the root of the repository");
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let cargo = |folder: &Path| {
        let mut command = Command::new("cargo");
        command.current_dir(folder).env("CARGO_TARGET_DIR", scratch.join("target"));
        command
    };
    let install = |root: &str, source: &[&str]| {
        let profile = arguments.debug.then_some("--debug");
        execute(
            cargo(scratch).arg("install").args(source).args(profile).arg("--root").arg(scratch.join(root)),
        )?;
        try_programs(&scratch.join(root).join("bin"), &repository, scratch)
    };

    install("from-git", &["--locked", "--git", &format!("file://{}", repository.display()), "warpas-cli"])?;
    println!("installed from git: both programs work");

    execute(cargo(&repository).args([
        "package",
        "--workspace",
        "--exclude=xtask",
        "--exclude=warpas-mock-driver",
        "--no-verify",
        "--allow-dirty",
    ]))?;
    unpack(scratch)?;
    install("from-packages", &["--path", &format!("warpas-cli-{VERSION}")])?;
    println!("installed from the packages: both programs work");

    let new_crate = scratch.join("new-crate");
    for file in ["Cargo.toml", "build.rs", "src/main.rs", "kernels/saxpy.ptx"] {
        let text = std::fs::read_to_string(repository.join(EXAMPLE).join(file))?;
        std::fs::create_dir_all(new_crate.join(file).parent().unwrap_or(&new_crate))?;
        std::fs::write(
            new_crate.join(file),
            text.replace(r#"path = "../../crates/build""#, &format!(r#"version = "{VERSION}""#)),
        )?;
    }
    execute(cargo(&new_crate).arg("build"))?;
    println!("a new crate builds with the package of warpas-build");
    Ok(())
}

/// Unpacks the packages into `scratch`, and makes them stand in for a registry's there.
fn unpack(scratch: &Path) -> Result<()> {
    let mut patches = "[patch.crates-io]\n".to_owned();
    for entry in std::fs::read_dir(scratch.join("target/package"))? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        let Some(name) = file.strip_suffix(&format!("-{VERSION}.crate")) else { continue };
        execute(Command::new("tar").current_dir(scratch).args(["-xzf", &format!("target/package/{file}")]))?;
        patches += &format!("{name} = {{ path = \"{name}-{VERSION}\" }}\n");
    }
    std::fs::create_dir(scratch.join(".cargo"))?;
    Ok(std::fs::write(scratch.join(".cargo/config.toml"), patches)?)
}

fn try_programs(bin: &Path, repository: &Path, scratch: &Path) -> Result<()> {
    let (fixture, cubin) = (repository.join("fixtures/saxpy"), scratch.join("saxpy.cubin"));
    execute(
        Command::new(bin.join("warpas"))
            .arg("-arch=sm_90")
            .arg(fixture.with_extension("ptx"))
            .arg("-o")
            .arg(&cubin),
    )?;
    execute(
        Command::new(bin.join("warpas-tools"))
            .arg("run")
            .arg(fixture.with_extension("json"))
            .arg("--cubin")
            .arg(&cubin),
    )
}

fn execute(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
