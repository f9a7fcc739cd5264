//! Stands in for a ptxas that has been started.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use interpose::Program;
use interpose::protocol::{Invocation, Outcome, Route, StandIn};
use warpas::CudaRelease;

use super::assembler::{reason_in, target_named};
use super::journal::{Caller, Journal};
use crate::programs::output_of;

pub struct StandIns<'a> {
    warpas: Vec<Vec<u8>>,
    /// Callers key their caches on the answer to `--version`.
    tag: &'a str,
    /// What each ptxas says to `--version`.
    versions: Mutex<HashMap<Vec<u8>, String>>,
}

impl<'a> StandIns<'a> {
    pub fn new(warpas: Vec<Vec<u8>>, tag: &'a str) -> Self {
        Self { warpas, tag, versions: Mutex::default() }
    }

    pub fn serve(&self, invocation: Invocation, program: &mut Program, journal: &Journal) {
        let words: Vec<_> = invocation.arguments.iter().map(|word| String::from_utf8_lossy(word)).collect();
        let words: Vec<&str> = words.iter().map(|word| &**word).collect();
        let (target, version) = (target_in(&words), self.version_of(&invocation.program));
        if version.contains("warpas") {
            return;
        }
        // Without a target it is a question, such as that for the newest PTX. A virtual one asks for a check.
        let assembles = target.is_some_and(|target| target.starts_with("sm_"));
        let release = CudaRelease::from_version_text(&version)
            .map_err(|_| "warpas does not know that ptxas".to_owned());
        let known =
            target.map(|target| target_named(&target.replace("compute_", "sm_").replace("lto_", "sm_")));
        let release = match known.transpose().and(release) {
            Ok(release) => release,
            Err(reason) if assembles => return program.answer(&journal.pass_on::<u8>(Caller::Ptxas, reason)),
            Err(_) => return,
        };
        let own = [&self.warpas[..], &[format!("--cuda-release={release}").into()]].concat();
        let asks_version = matches!(words[..], ["--version" | "-V"]);
        let trailer = if asks_version { format!("For {}\n", self.tag) } else { String::new() };
        let stand_in = StandIn { words: [&own, &invocation.arguments[..]].concat(), trailer };
        program.answer(&Route::Ok(Some(stand_in)));
        let Some(Outcome { code, messages }) = program.receive() else { return };
        // warpas has then used up the input.
        let reads_stream =
            words.iter().any(|word| *word == "-" || *word == "/dev/stdin" || word.starts_with("/dev/fd/"));
        program.answer(&match code {
            0 if assembles => {
                journal.count_assembled(Caller::Ptxas, false);
                Ok(Some(code))
            }
            _ if code == 0 || target.is_none() || reads_stream => Ok(Some(code)),
            _ if assembles => journal.pass_on(Caller::Ptxas, reason_in(&String::from_utf8_lossy(&messages))),
            _ => Ok(None),
        });
    }

    fn version_of(&self, ptxas: &[u8]) -> String {
        let ask = || output_of(Command::new(OsStr::from_bytes(ptxas)).arg("--version")).unwrap_or_default();
        self.versions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(ptxas.into())
            .or_insert_with(ask)
            .clone()
    }
}

fn target_in<'a>(words: &[&'a str]) -> Option<&'a str> {
    let is_option = |name: &str| ["-arch", "--gpu-name"].contains(&name);
    words.iter().enumerate().rev().find_map(|(at, word)| match word.split_once('=') {
        Some((name, value)) => is_option(name).then_some(value),
        None => words.get(at + 1).copied().filter(|_| is_option(word)),
    })
}
