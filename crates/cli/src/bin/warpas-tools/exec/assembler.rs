//! Makes cubins of the PTX that a program holds in memory.

use std::process::Command;

use anyhow::Result;
use harness::assembler::Refusal;
use sass::Target;
use warpas::CudaRelease;

use super::cache::{Cache, digest};
use crate::programs::{output_of, warpas_beside};

pub struct Assembler {
    warpas: harness::assembler::Assembler,
    /// What `--version` prints, which names the build and the profile.
    version: String,
    profile: Option<String>,
    cache: Cache,
}

/// All that a cubin depends on, beside its PTX.
pub struct Recipe {
    pub target: Target,
    pub options: Vec<String>,
}

pub struct Made {
    pub cubin: Vec<u8>,
    pub was_cached: bool,
}

impl Recipe {
    /// For the tool of `release`. The error says why warpas cannot stand in for it.
    pub fn new(target: &str, release: &str) -> Result<Self, String> {
        let release: CudaRelease =
            release.parse().map_err(|_| format!("warpas does not know CUDA {release}"))?;
        Ok(Self { target: target_named(target)?, options: vec![format!("--cuda-release={release}")] })
    }
}

pub fn target_named(name: &str) -> Result<Target, String> {
    Target::from_name(name).ok_or_else(|| format!("warpas has no target {name}"))
}

/// The first error among an assembler's messages.
pub fn reason_in(messages: &str) -> String {
    let first =
        messages.lines().find_map(|line| line.split_once("error   :").or(line.split_once("fatal   :")));
    format!("warpas refuses it: {}", first.map_or(messages, |(_, message)| message).trim())
}

impl Assembler {
    pub fn new(cache: Cache, profile: Option<String>) -> Result<Self> {
        let program = warpas_beside()?;
        let version = output_of(Command::new(&program).args(&profile).arg("--version"))?;
        Ok(Self { warpas: harness::assembler::Assembler(program), version, profile, cache })
    }

    /// The program, and the options that it always gets.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let program = self.warpas.path().as_os_str().as_encoded_bytes().into();
        [program].into_iter().chain(self.profile.clone().map(Into::into)).collect()
    }

    /// Changes whenever the cubins may.
    pub fn identity(&self) -> String {
        digest([self.version.as_bytes()])[..16].into()
    }

    /// The error says why there is no cubin.
    pub fn assemble(&self, ptx: &[u8], Recipe { target, options }: &Recipe) -> Result<Made, String> {
        let words = [&self.version, target.name()].into_iter().chain(options.iter().map(String::as_str));
        let key = digest(words.map(str::as_bytes).chain([ptx]));
        if let Some(cubin) = self.cache.get(&key) {
            return Ok(Made { cubin, was_cached: true });
        }
        let options = [self.profile.as_slice(), options].concat();
        let outcome = self.warpas.assemble(&String::from_utf8_lossy(ptx), *target, &options);
        let cubin = outcome
            .map_err(|error| format!("{error:#}"))?
            .map_err(|Refusal(messages)| reason_in(&messages))?;
        self.cache.put(&key, &cubin);
        Ok(Made { cubin, was_cached: false })
    }
}
