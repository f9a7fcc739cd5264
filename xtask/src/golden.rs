//! `xtask golden`: remakes what NVIDIA's tools contribute to the fixtures.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use cubin::Cubin;
use emulator::{Launch, Settings};
use sass::Target;
use serde_json::Value;

use crate::assembler::Assemblers;
use crate::cases::{Case, Selection, ptx_of};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    assemblers: Assemblers,
    /// Compile each `.cu` source to PTX first, with this nvcc
    #[arg(long)]
    nvcc: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    for case in arguments.selection.cases()? {
        arguments.remake(&case).with_context(|| case.name.clone())?;
    }
    Ok(())
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

impl Arguments {
    fn remake(&self, case: &Case) -> Result<()> {
        // The files of expected results may not exist yet, so the launch is read without them.
        let folder = case.path.parent().context("a launch file has a folder")?;
        let mut file: Value = serde_json::from_slice(&std::fs::read(&case.path)?)?;
        let buffers = file["buffers"].as_array_mut().into_iter().flatten();
        let recordings: Vec<_> =
            buffers.map(|buffer| Some(folder.join(buffer["expect"].take().as_str()?))).collect();
        let launch =
            Launch::parse(file.to_string().as_bytes(), folder).map_err(|problem| anyhow!(problem))?;
        let oldest = launch.target.unwrap_or(Target::Sm75);
        if let Some(nvcc) = &self.nvcc
            && case.path.with_extension("cu").exists()
        {
            compile(nvcc, &case.path.with_extension("cu"), oldest)?;
        }
        let mut newest = Vec::new();
        for target in
            Target::ALL.into_iter().filter(|&target| (oldest..=oldest.max(Target::Sm90)).contains(&target))
        {
            let cubin = self.assemblers.theirs().assemble(&ptx_of(&launch)?, target, &[])?;
            newest = cubin.map_err(|refusal| anyhow!(refusal.summary()))?;
            write(&self.selection.folder.join(format!("golden/{target}/{}.cubin", case.name)), &newest)?;
        }
        let outcome = emulator::run(&Cubin::read(&newest)?, &launch, &Settings::default())?;
        for (path, contents) in recordings.iter().zip(&outcome.buffers) {
            path.iter().try_for_each(|path| write(path, contents))?;
        }
        Launch::read(&case.path)?.check(&outcome).map_err(|difference| anyhow!(difference))
    }
}

fn compile(nvcc: &Path, source: &Path, target: Target) -> Result<()> {
    let (name, ptx) = (source.file_name().context("a source has a name")?, source.with_extension("ptx"));
    let mut command = Command::new(nvcc);
    command
        .current_dir(source.with_file_name("."))
        .arg("-ptx")
        .arg(format!("-arch={}", target.name().replace("sm", "compute")))
        .arg(name);
    ensure!(command.status().context("cannot run nvcc")?.success(), "nvcc failed");
    let text = std::fs::read_to_string(&ptx)?;
    let code = text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("//"));
    let heading = format!("// Compiled from {} by nvcc; `cargo xtask golden` remakes it.\n", name.display());
    write(&ptx, code.fold(heading, |text, line| text + line + "\n").as_bytes())
}
