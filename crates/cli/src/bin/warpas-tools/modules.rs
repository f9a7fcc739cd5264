//! The cubins in a file: itself, or those in a fat binary, a host object, a library or a program.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use cubin::{Cubin, Omission, ReadError, fatbin};

#[derive(clap::Args)]
pub struct Choice {
    /// Of a fat binary, only the cubins for this target
    #[arg(long, value_name = "sm_NN")]
    arch: Option<String>,
    /// Of a program or a library, only this fat binary; nvcc makes one for each source file, and the first is 0
    #[arg(long, value_name = "NUMBER")]
    module: Option<usize>,
}

pub struct Module {
    pub cubin: Cubin,
    pub omitted: BTreeSet<Omission>,
    /// Which fat binary of the file it is in; none if it is the file.
    pub number: Option<usize>,
}

impl Module {
    /// Such as `module 2, sm_90`.
    pub fn label(&self) -> String {
        let number = self.number.map_or(String::new(), |number| format!("module {number}, "));
        format!("{number}{}", self.cubin.target)
    }

    /// The file, and the label if it holds more.
    pub fn place(&self, path: &Path) -> String {
        format!("{}{}", path.display(), self.number.map_or(String::new(), |_| format!(" ({})", self.label())))
    }
}

impl Choice {
    /// Unpacks one cubin at a time, since a library may hold gigabytes. Fails if there is none.
    pub fn for_each(&self, path: &Path, mut visit: impl FnMut(Module) -> Result<()>) -> Result<()> {
        let name = || path.display().to_string();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", name()))?;
        let is_wanted = |target: &str| self.arch.as_ref().is_none_or(|arch| arch == target);
        let entries = match Cubin::read_with_omissions(&bytes) {
            Ok((cubin, _)) if !is_wanted(cubin.target.name()) => bail!("{} is for {}", name(), cubin.target),
            Ok((cubin, omitted)) => return visit(Module { cubin, omitted, number: None }),
            Err(error @ ReadError::NotCubin(_)) => match fatbin::entries(&bytes) {
                Err(fatbin::Error::Unknown) => return Err(error).with_context(name),
                entries => entries.with_context(name)?,
            },
            Err(error) => return Err(error).with_context(name),
        };
        let (mut is_found, mut unsupported) = (false, BTreeSet::new());
        for entry in entries.iter().filter(|entry| entry.kind == fatbin::Kind::Cubin) {
            let (number, target) = (entry.module, entry.target_name());
            if !is_wanted(&target) || self.module.is_some_and(|wanted| wanted != number) {
                continue;
            } else if sass::Target::from_name(&target).is_none() {
                unsupported.insert(target);
                continue;
            }
            let place = || format!("{} (module {number}, {target})", name());
            let (cubin, omitted) =
                Cubin::read_with_omissions(&entry.contents().with_context(place)?).with_context(place)?;
            is_found = true;
            visit(Module { cubin, omitted, number: Some(number) })?;
        }
        if !is_found {
            bail!("{} has no cubin to read: it holds {}", name(), summary(&entries));
        } else if !unsupported.is_empty() {
            let targets = Vec::from_iter(unsupported).join(", ");
            writeln!(warpas_cli::stderr(), "{}: note: the cubins for {targets} are not supported", name())?;
        }
        Ok(())
    }

    pub fn all(&self, path: &Path) -> Result<Vec<Module>> {
        let mut modules = Vec::new();
        self.for_each(path, |module| {
            modules.push(module);
            Ok(())
        })?;
        Ok(modules)
    }
}

fn summary(entries: &[fatbin::Entry]) -> String {
    let Some(last) = entries.last() else { return "no device code".into() };
    let describe = |entry: &fatbin::Entry| match entry.kind {
        fatbin::Kind::Cubin => format!("cubins for {}", entry.target_name()),
        fatbin::Kind::Ptx => format!("PTX for {}", entry.target_name()),
        fatbin::Kind::Other => "code of another kind".into(),
    };
    let kinds: BTreeSet<_> = entries.iter().map(describe).collect();
    format!("{}, in modules 0 to {}", Vec::from_iter(kinds).join(", "), last.module)
}

/// What a GPU of compute capability `sm` could take of a fat binary, the newest first.
#[cfg(target_os = "linux")]
pub fn entries_for(bytes: &[u8], sm: u32) -> Result<Vec<fatbin::Entry<'_>>, String> {
    let mut entries = fatbin::entries(bytes).map_err(|error| format!("its code cannot be read ({error})"))?;
    entries.retain(|entry| entry.sm == sm || (entry.sm < sm && !entry.is_arch_specific));
    entries.sort_by_key(|entry| {
        std::cmp::Reverse((entry.sm, entry.is_arch_specific, entry.kind == fatbin::Kind::Ptx))
    });
    Ok(entries)
}
