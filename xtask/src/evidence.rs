//! `xtask evidence`: checks the tools against ptxas's cubins, and then warpas's cubins with those tools.
//!
//! `WARPAS_OLDER_PTXAS` may list, in the manner of `PATH`, further ptxas programs whose cubins the tools must read.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use cubin::Cubin;
use emulator::Launch;
use rayon::prelude::*;
use sass::Target;

use crate::assembler::{Assembler, Assemblers};
use crate::cases::{Case, Selection, parse_target, ptx_of};

/// nvdisasm 13 says these of every cubin in the layout of ptxas 12.9, that assembler's own included.
const OLD_LAYOUT_NOTICES: [&str; 2] =
    ["not supported yet, switching to Old format", "Dataflow analysis disabled due to previous warnings"];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// sm_90a takes only the cases that need it
    #[arg(long, value_delimiter = ',', default_value = "sm_75,sm_89,sm_90", value_parser = parse_target)]
    target: Vec<Target>,
    /// warpas-tools is expected beside warpas
    #[command(flatten)]
    assemblers: Assemblers,
    #[arg(long, default_value = "nvdisasm")]
    nvdisasm: PathBuf,
    /// Keep the cubins, as FOLDER/{ptxas,warpas,older1,...}/TARGET/NAME.cubin
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (cases, scratch, mut failures) = (arguments.selection.cases()?, tempfile::tempdir()?, 0);
    let folder = arguments.keep.as_deref().unwrap_or(scratch.path());
    let older = arguments.assemblers.older();
    older.iter().for_each(|ptxas| println!("also reading the cubins of {}", ptxas.path().display()));
    for &target in &arguments.target {
        let verdicts: Vec<_> =
            cases.par_iter().map(|case| arguments.examine(case, target, &older, folder)).collect();
        let passed = verdicts.iter().filter(|verdict| matches!(verdict, Ok(true))).count();
        let failed = verdicts.iter().filter(|verdict| verdict.is_err()).count();
        for (case, verdict) in cases.iter().zip(verdicts) {
            verdict.inspect_err(|error| println!("FAIL {target} {}: {error:#}", case.name)).ok();
        }
        println!(
            "{target}: {passed} passed, {failed} failed, {} are for other targets",
            cases.len() - passed - failed
        );
        failures += failed;
    }
    ensure!(failures == 0, "{failures} cases failed");
    Ok(())
}

/// Gives what the program prints. Fails unless it succeeds and has no complaint.
fn call(program: &Path, words: &[&str], files: &[&OsStr]) -> Result<String> {
    let output = Command::new(program).args(words).args(files).output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let (errors, out) = (String::from_utf8_lossy(&output.stderr), String::from_utf8_lossy(&output.stdout));
    // An indented line is the excerpt of the message above it.
    let complaints: Vec<_> = errors
        .lines()
        .filter(|line| !line.starts_with(' ') || !output.status.success())
        .filter(|line| !line.contains(": note: "))
        .filter(|line| !OLD_LAYOUT_NOTICES.iter().any(|notice| line.ends_with(notice)))
        .collect();
    let excerpt: Vec<_> = complaints.iter().copied().chain(out.lines()).take(4).collect();
    ensure!(
        output.status.success() && complaints.is_empty(),
        "{}: {}",
        words.join(" "),
        excerpt.join("\n  ")
    );
    Ok(out.into_owned())
}

/// Through `disasm --editable` and `asm` the cubin must keep its bits and its interface. Without its control
/// fields it must get ones that pass the checker, and still `run`.
fn round_trip(tools: &Path, cubin: &Path, run: impl Fn(&Path) -> Result<()>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [text, again] = ["text.sass", "again.cubin"].map(|name| scratch.path().join(name));
    let assemble = |options: &[&str]| {
        std::fs::write(
            &text,
            call(tools, &[&["disasm", "--editable"], options].concat(), &[cubin.as_ref()])?,
        )?;
        call(tools, &["asm", "-o"], &[again.as_ref(), text.as_ref()])
    };
    let code = |path: &Path| -> Result<Vec<_>> {
        Ok(Cubin::read(&std::fs::read(path)?)?.functions.into_iter().map(|it| it.code.bytes).collect())
    };
    assemble(&[])?;
    ensure!(code(cubin)? == code(&again)?, "asm gives other bits");
    call(tools, &["diff"], &[cubin.as_ref(), again.as_ref()]).context("after asm")?;
    assemble(&["--no-control"]).and_then(|_| run(&again)).context("without control fields")
}

/// Lowers the `.version` if the assembler lacks it. Gives nothing if the PTX or the target needs a newer one.
fn assemble_with_older(ptxas: &Assembler, ptx: &str, target: Target) -> Result<Option<Vec<u8>>> {
    let refusal = match ptxas.assemble(ptx, target, &[])? {
        Ok(cubin) => return Ok(Some(cubin)),
        Err(refusal) => refusal,
    };
    if refusal.0.contains("is not defined for option 'gpu-name'") {
        return Ok(None);
    }
    let version = refusal.newest_version().with_context(|| refusal.summary())?;
    Ok(ptxas.assemble(&harness::cases::with_directive(ptx, ".version", version), target, &[])?.ok())
}

impl Arguments {
    /// Whether the case is for this target.
    fn examine(&self, case: &Case, target: Target, older: &[Assembler], folder: &Path) -> Result<bool> {
        let launch = Launch::read(&case.path)?;
        if launch.target > Some(target) || (target == Target::Sm90a && launch.target != Some(target)) {
            return Ok(false);
        }
        let (ptx, tools) = (ptx_of(&launch)?, self.assemblers.ours().path().with_file_name("warpas-tools"));
        let check = |cubin: Vec<u8>, name: &str, run: &[&str]| -> Result<PathBuf> {
            let path = folder.join(format!("{name}/{target}/{}.cubin", case.name));
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(&path, cubin)?;
            call(&tools, &["disasm", "--verify", "--quiet"], &[path.as_ref()])?;
            call(&tools, &["check"], &[path.as_ref()])?;
            let run = |cubin: &Path| match launch.is_benchmark {
                true => Ok(()),
                false => {
                    call(&tools, run, &[case.path.as_ref(), "--cubin".as_ref(), cubin.as_ref()]).map(drop)
                }
            };
            run(&path)?;
            round_trip(&tools, &path, run)?;
            Ok(path)
        };
        let checked_cubin = |assembler: Assembler, name: &str, run: &[&str]| {
            check(
                assembler.assemble(&ptx, target, &[])?.map_err(|refusal| anyhow!(refusal.summary()))?,
                name,
                run,
            )
        };
        let theirs = checked_cubin(self.assemblers.theirs(), "ptxas", &["run", "--strict"])
            .context("ptxas's cubin")?;
        let ours = checked_cubin(self.assemblers.ours(), "warpas", &["run", "--strict", "--preempt"])
            .context("warpas's cubin")?;
        call(&tools, &["diff"], &[ours.as_ref(), theirs.as_ref()])?;
        call(&self.nvdisasm, &["--print-code"], &[ours.as_ref()]).context("nvdisasm")?;
        for (ptxas, number) in older.iter().zip(1..) {
            let program = ptxas.path().display();
            let compare = || match assemble_with_older(ptxas, &ptx, target)? {
                Some(cubin) => {
                    let theirs = check(cubin, &format!("older{number}"), &["run", "--strict"])?;
                    call(&tools, &["diff"], &[ours.as_ref(), theirs.as_ref()]).map(drop)
                }
                None => {
                    println!("not checked: {target} {} is too new for {program}", case.name);
                    Ok(())
                }
            };
            compare().with_context(|| format!("the cubin of {program}"))?;
        }
        Ok(true)
    }
}
