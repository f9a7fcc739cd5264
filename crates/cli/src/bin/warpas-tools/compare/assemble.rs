//! Makes the cubins of each launch, on all cores and ahead of the GPU.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};

use anyhow::{Context, Result};
use emulator::Launch;
use harness::assembler::Assembler;
use harness::cases::{Case, options_for};
use sass::Target;
use tempfile::TempDir;

use super::protocol::{Finding, Verdict};

pub struct Variant {
    pub label: String,
    pub maker: Maker,
}

pub enum Maker {
    /// A warpas, and its options.
    Assembler(Assembler, Vec<String>),
    Cubin(Vec<u8>),
}

pub struct Assemblers {
    ptxas: Option<Assembler>,
    variants: Vec<Variant>,
    newest: Target,
    scratch: TempDir,
    /// Launches of one kernel share their cubins.
    made: Mutex<HashMap<Recipe, Arc<OnceLock<Cubins>>>>,
    files: AtomicUsize,
}

/// The PTX, the target and the options.
type Recipe = (PathBuf, Target, Vec<String>);

/// The file of each cubin, or why there is none.
#[derive(Clone)]
pub struct Cubins {
    pub reference: Result<PathBuf, String>,
    /// Variants that gave the same bytes have the same file.
    pub variants: Vec<Result<PathBuf, Finding>>,
}

pub struct Assembled {
    pub outline: Launch,
    pub target: Target,
    pub ptxas: Option<PathBuf>,
    pub cubins: Cubins,
}

impl Assemblers {
    pub fn new(ptxas: Option<Assembler>, variants: Vec<Variant>, newest: Target) -> Result<Self> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        Ok(Self { ptxas, variants, newest, scratch, made: Mutex::default(), files: 0.into() })
    }

    /// Hands `work` the cases in order.
    pub fn for_each(
        &self,
        cases: &[Case],
        mut work: impl FnMut(&Case, Assembled) -> Result<()>,
    ) -> Result<()> {
        let (next, (sender, receiver)) = (&AtomicUsize::new(0), mpsc::channel());
        // One core is left to the worker, which has to keep ahead of the GPU.
        let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get).max(2) - 1;
        std::thread::scope(move |scope| {
            for sender in std::iter::repeat_n(sender, threads) {
                scope.spawn(move || {
                    let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    let mut taken = indices.map_while(|index| Some((index, cases.get(index)?)));
                    taken.all(|(index, case)| sender.send((index, self.assemble(case))).is_ok())
                });
            }
            let (mut early, mut done) = (HashMap::new(), 0);
            for (index, assembled) in receiver {
                early.insert(index, assembled);
                while let Some(assembled) = early.remove(&done) {
                    work(&cases[done], assembled)?;
                    done += 1;
                }
            }
            Ok(())
        })
    }

    fn assemble(&self, case: &Case) -> Assembled {
        let (outline, target, cubins) = match Launch::read_outline(&case.path) {
            Err(error) => (Launch::default(), None, self.none(Verdict::Invalid, error.to_string())),
            Ok(outline) => {
                let target = outline.target_on(self.newest);
                let cubins = match (target, &outline.ptx) {
                    (None, _) => self.none(Verdict::Skipped, "it needs another GPU".into()),
                    (_, None) => self.none(Verdict::Invalid, "the launch file names no PTX".into()),
                    (Some(target), Some(ptx)) => self.cubins((ptx.clone(), target, options_for(&outline))),
                };
                (outline, target, cubins)
            }
        };
        let ptxas = self.ptxas.as_ref().map(|ptxas| ptxas.path().into());
        Assembled { outline, target: target.unwrap_or(self.newest), ptxas, cubins }
    }

    fn none(&self, verdict: Verdict, why: String) -> Cubins {
        let variants = vec![Err(Finding::new(verdict, &why)); self.variants.len()];
        Cubins { reference: Err(why), variants }
    }

    fn cubins(&self, recipe: Recipe) -> Cubins {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = made.entry(recipe.clone()).or_default().clone();
        drop(made);
        let failed = |error| self.none(Verdict::Invalid, format!("{error:#}"));
        cell.get_or_init(|| self.make(&recipe).unwrap_or_else(failed)).clone()
    }

    fn make(&self, (ptx, target, options): &Recipe) -> Result<Cubins> {
        std::fs::File::open(ptx).with_context(|| format!("cannot read {}", ptx.display()))?;
        let reference = match &self.ptxas {
            None => Err("there is no ptxas on PATH; name one with --ptxas".into()),
            Some(ptxas) => match ptxas.assemble_file(ptx, *target, options)? {
                Ok(cubin) => Ok(self.keep(&cubin)?),
                Err(refusal) => Err(format!("ptxas refuses it: {}", refusal.summary())),
            },
        };
        let (mut variants, mut distinct) = (Vec::new(), HashMap::new());
        for variant in &self.variants {
            let made = match &variant.maker {
                Maker::Assembler(assembler, own) => {
                    assembler.assemble_file(ptx, *target, &[&options[..], own].concat())?
                }
                Maker::Cubin(cubin) => Ok(cubin.clone()),
            };
            variants.push(match made {
                Err(refusal) => Err(Finding::new(Verdict::Refused, refusal.summary())),
                Ok(cubin) => {
                    let file = distinct.get(&cubin).cloned().map_or_else(|| self.keep(&cubin), Ok)?;
                    Ok(distinct.entry(cubin).or_insert(file).clone())
                }
            });
        }
        Ok(Cubins { reference, variants })
    }

    fn keep(&self, cubin: &[u8]) -> Result<PathBuf> {
        let path = self.scratch.path().join(format!("{}.cubin", self.files.fetch_add(1, Ordering::Relaxed)));
        std::fs::write(&path, cubin).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
