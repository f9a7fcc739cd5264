//! `xtask mutate-inputs`: bad input must get a message, never a crash, a hang or a damaged output file.
//!
//! The programs run as processes, so that an overflowing stack or an endless loop is seen as well as a panic.

mod damage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use emulator::Launch;
use fastrand::Rng;
use rayon::prelude::*;
use sass::Target;
use serde_json::Value;

use crate::assembler::Assemblers;
use crate::cases::{Case, Selection, ptx_of};

/// Larger files make the runs slow, and hold little that small ones do not.
const LARGEST_SEED: usize = 100_000;
/// In each of the ways that nvcc packs its output.
const FAT_BINARIES: [&str; 3] = ["fill.o", "lz4.fatbin", "grouped.fatbin"];
const FAT_BINARY_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/cubin/tests/cubin/fatbins");

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    assemblers: Assemblers,
    #[arg(long, value_delimiter = ',', default_value = "ptx,cubin,launch,sass,fatbin,profile")]
    input: Vec<Input>,
    /// For each kind of input
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// Seconds after which one run counts as hanging
    #[arg(long, default_value_t = 10)]
    patience: u64,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Save the smallest input for each distinct fault in this folder
    #[arg(long)]
    keep: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Input {
    Ptx,
    Cubin,
    Launch,
    /// What `disasm --editable` prints.
    Sass,
    Fatbin,
    Profile,
}

/// A launch that works.
struct Seed {
    target: Target,
    ptx: String,
    cubin: Vec<u8>,
    /// With control fields, and without.
    editable: [String; 2],
    /// With absolute paths, so that it can be moved.
    launch: String,
    /// With an entry for the launch's kernel.
    profile: String,
}

struct Finding {
    input: Vec<u8>,
    command: String,
    count: usize,
}

fn make_paths_absolute(value: &mut Value, folder: &Path) {
    match value {
        Value::String(name) if folder.join(&name).is_file() => {
            *name = folder.join(&name).display().to_string()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| make_paths_absolute(item, folder)),
        Value::Object(fields) => fields.values_mut().for_each(|field| make_paths_absolute(field, folder)),
        _ => {}
    }
}

/// It names no code, so that its settings and moves are applied whatever they give.
fn profile_for(ptx: &str, kernel: &str, target: Target) -> Result<String> {
    let mut options = warpas::Options::new(target.name().parse()?);
    options.profile = Some(warpas::Profile::default());
    let assembly = warpas::assemble(ptx, &options)?;
    let identity = assembly.kernel(kernel).and_then(warpas::internal::identity).context("no such kernel")?;
    Ok(format!(
        "warpas profile 1\n\nkernel {kernel} sm_{} {}\n  # a remark\n  set scheduling.register-target=40\n  \
         set selection.uniform=false\n  loop 0 optimizer.partial-unroll-factor=8\n  move 5 +3\n  move 12 -9\n",
        target.sm(),
        identity.key
    ))
}

impl Arguments {
    fn seed_of(&self, case: &Case) -> Result<Option<Seed>> {
        let launch = Launch::read(&case.path)?;
        let (ptx, target) = (ptx_of(&launch)?, launch.target.unwrap_or(Target::Sm90));
        if ptx.len() > LARGEST_SEED || launch.is_benchmark {
            return Ok(None);
        }
        let entry = launch.entry;
        let mut json = serde_json::from_slice(&std::fs::read(&case.path)?)?;
        make_paths_absolute(&mut json, std::path::absolute(&case.path)?.parent().context("no folder")?);
        let launch = serde_json::to_string_pretty(&json)?;
        let Ok(cubin) = self.assemblers.ours().assemble(&ptx, target, &[])? else { return Ok(None) };
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, &cubin)?;
        let editable = |options: &[&str]| -> Result<String> {
            let mut tools = Command::new(self.assemblers.ours().path().with_file_name("warpas-tools"));
            let output = tools.args(["disasm", "--editable"]).args(options).arg(file.path()).output()?;
            ensure!(output.status.success(), "{}: {}", case.name, String::from_utf8_lossy(&output.stderr));
            Ok(String::from_utf8(output.stdout)?)
        };
        Ok(Some(Seed {
            target,
            profile: profile_for(&ptx, &entry, target)?,
            ptx,
            cubin,
            editable: [editable(&[])?, editable(&["--no-control"])?],
            launch,
        }))
    }

    /// Writes the files for one run. Gives the damaged one, and the command.
    fn prepare(
        &self,
        input: Input,
        seed: &Seed,
        folder: &Path,
        random: &mut Rng,
    ) -> Result<(Vec<u8>, Command)> {
        let warpas = self.assemblers.ours();
        let warpas =
            if warpas.path().is_file() { &std::path::absolute(warpas.path())? } else { warpas.path() };
        let mut command = Command::new(if matches!(input, Input::Ptx | Input::Profile) {
            warpas.into()
        } else {
            warpas.with_file_name("warpas-tools")
        });
        let emulate = ["run", "input.json", "--cubin", "input.cubin", "--limit", "20000"];
        let (name, damaged) = match input {
            Input::Ptx => {
                let newer: Vec<_> = Target::ALL.into_iter().filter(|&target| target >= seed.target).collect();
                command.arg(format!("-arch={}", newer[random.usize(..newer.len())]));
                command.args([
                    ["-O3", "-O3", "-O0", "-c", "-lineinfo", "-maxrregcount=24"][random.usize(..6)],
                    "input.ptx",
                    "-o",
                    "output",
                ]);
                ("input.ptx", damage::text(&seed.ptx, damage::PTX_WORDS, random))
            }
            Input::Cubin => {
                std::fs::write(folder.join("input.json"), &seed.launch)?;
                std::fs::write(folder.join("good.cubin"), &seed.cubin)?;
                let tools: [&[&str]; 5] = [
                    &["check", "input.cubin"],
                    &["disasm", "--verify", "input.cubin"],
                    &["disasm", "--editable", "input.cubin"],
                    &["diff", "input.cubin", "good.cubin"],
                    &emulate,
                ];
                command.args(tools[random.usize(..tools.len())]);
                ("input.cubin", damage::bytes(&seed.cubin, random))
            }
            Input::Launch => {
                std::fs::write(folder.join("input.cubin"), &seed.cubin)?;
                command.args(emulate);
                ("input.json", damage::text(&seed.launch, damage::JSON_WORDS, random))
            }
            Input::Sass => {
                command.args(["asm", "input.sass", "-o", "output"]);
                command.args(random.bool().then_some("--allow-hazards"));
                ("input.sass", damage::text(&seed.editable[random.usize(..2)], damage::SASS_WORDS, random))
            }
            Input::Profile => {
                std::fs::write(folder.join("input.ptx"), &seed.ptx)?;
                command.arg(format!("-arch={}", seed.target));
                command.args(["--profile", "input.profile", "input.ptx", "-o", "output"]);
                ("input.profile", damage::text(&seed.profile, damage::PROFILE_WORDS, random))
            }
            Input::Fatbin => {
                let good =
                    Path::new(FAT_BINARY_FOLDER).join(FAT_BINARIES[random.usize(..FAT_BINARIES.len())]);
                match random.bool() {
                    true => command.args(["disasm", "input.fatbin"]),
                    false => command.args(["diff", "input.fatbin"]).arg(&good),
                };
                ("input.fatbin", damage::bytes(&std::fs::read(good)?, random))
            }
        };
        std::fs::write(folder.join(name), &damaged)?;
        Ok((damaged, command))
    }

    /// The exit code, or what went wrong.
    fn execute(&self, command: &mut Command, folder: &Path) -> Result<Result<i32, String>> {
        let (log, output, start) = (folder.join("log"), folder.join("output"), Instant::now());
        let _ = std::fs::remove_file(&output);
        command.current_dir(folder).env("RAYON_NUM_THREADS", "1").env_remove("RUST_BACKTRACE");
        let mut child = command
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log)?)
            .spawn()
            .context("cannot run warpas")?;
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if start.elapsed().as_secs() >= self.patience => {
                    child.kill().and_then(|()| child.wait())?;
                    return Ok(Err("hangs".into()));
                }
                None => std::thread::sleep(Duration::from_micros(200) + start.elapsed() / 8),
            }
        };
        let printed = String::from_utf8_lossy(&std::fs::read(&log)?).into_owned();
        // What follows the name of the function, without its numbers, tells one fault from another.
        let internal = printed.lines().find_map(|line| line.split_once("Internal error")?.1.split_once(": "));
        Ok(
            match (status.code(), internal, printed.lines().find_map(|line| line.split_once("panicked at ")))
            {
                (_, _, Some((_, place))) => Err(format!("panics at {place}")),
                (_, Some((_, what)), _) => Err(what
                    .split(|next: char| next.is_ascii_digit())
                    .collect::<Vec<_>>()
                    .concat()
                    .chars()
                    .take(70)
                    .collect()),
                (Some(1 | 255), ..) if output.exists() => Err("fails and leaves an output file".into()),
                (Some(255), ..) if printed.is_empty() => Err("fails without a message".into()),
                (Some(code @ (0 | 1 | 255)), ..) => Ok(code),
                _ => Err(format!("ends with {status}")),
            },
        )
    }

    fn explore(&self, input: Input, seeds: &[Seed]) -> Result<BTreeMap<String, Finding>> {
        let (findings, start) = (Mutex::new(BTreeMap::<String, Finding>::new()), Instant::now());
        let [runs, accepted] = [0, 0].map(AtomicUsize::new);
        (0..rayon::current_num_threads() as u64).into_par_iter().try_for_each(|worker| -> Result<()> {
            let (folder, mut random) = (tempfile::tempdir()?, Rng::with_seed(self.seed << 16 | worker));
            while start.elapsed().as_secs() < self.seconds {
                let (damaged, mut command) =
                    self.prepare(input, &seeds[random.usize(..seeds.len())], folder.path(), &mut random)?;
                let outcome = self.execute(&mut command, folder.path())?;
                runs.fetch_add(1, Ordering::Relaxed);
                accepted.fetch_add(usize::from(outcome == Ok(0)), Ordering::Relaxed);
                let (Err(fault), Ok(mut findings)) = (outcome, findings.lock()) else { continue };
                let command =
                    command.get_args().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
                let known = findings.entry(fault).or_insert_with(|| Finding {
                    input: damaged.clone(),
                    command: command.clone(),
                    count: 0,
                });
                known.count += 1;
                if damaged.len() < known.input.len() {
                    (known.input, known.command) = (damaged, command);
                }
            }
            Ok(())
        })?;
        println!(
            "{input:?}: {} runs from {} seeds, {} accepted",
            runs.into_inner(),
            seeds.len(),
            accepted.into_inner()
        );
        Ok(findings.into_inner().unwrap_or_default())
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let seeds = arguments
        .selection
        .cases()?
        .par_iter()
        .filter_map(|case| arguments.seed_of(case).transpose())
        .collect::<Result<Vec<_>>>()?;
    ensure!(!seeds.is_empty(), "no launch file has PTX that assembles");
    let mut faults = 0;
    for &input in &arguments.input {
        for (fault, finding) in arguments.explore(input, &seeds)? {
            faults += 1;
            let name = format!("{faults}.{input:?}").to_lowercase();
            println!("FAIL {name} ({} times) {}: {fault}", finding.count, finding.command);
            if let Some(folder) = &arguments.keep {
                std::fs::create_dir_all(folder)?;
                std::fs::write(folder.join(name), finding.input)?;
            }
        }
    }
    ensure!(faults == 0, "{faults} distinct faults");
    Ok(())
}
