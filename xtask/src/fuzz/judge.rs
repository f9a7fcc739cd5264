//! Decides whether warpas got a program right, and if results differ, whose fault that is.

use std::fmt;
use std::iter::once;
use std::rc::Rc;

use anyhow::{Result, ensure};
use cubin::Cubin;
use emulator::Settings;
use sass::Target;
use suites::random::{Program, module};

use crate::assembler::Assembler;
use crate::gpu::{Gpu, Module};

/// For the code under test.
const INSTRUCTION_LIMIT: u64 = 2_000_000;
/// A reference at `-O0` runs far more instructions for the same program.
const REFERENCE_LIMIT: u64 = 4 * INSTRUCTION_LIMIT;
/// Without the program's register limit, under which ptxas may give up.
const UNOPTIMISED: [&str; 3] = ["-O0", "-maxrregcount=255", "--override-directive-values"];

type Buffers = Vec<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// warpas made no cubin.
    Refused,
    /// Its code stopped the emulator.
    Faulted,
    Wrong,
    /// The GPU agrees with neither the emulator nor the reference, which points to a hazard.
    WrongOnGpu,
    /// Right on the GPU, and wrong in the emulator.
    EmulatorWrong,
    /// There are no reference results, so the generator or the emulator is at fault.
    NoReference,
    /// The optimised reference differs, crashes or stops the emulator, and a ptxas at `-O0` agrees with warpas.
    ReferenceWrong,
}

#[derive(Clone)]
pub struct Finding {
    pub kind: Kind,
    detail: String,
}

impl Finding {
    /// The same for failures that look alike.
    pub fn signature(&self) -> String {
        let words = self
            .detail
            .split_whitespace()
            .filter(|word| !word.contains(|symbol: char| symbol.is_ascii_digit()));
        format!("{:?} {}", self.kind, words.take(8).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}: {}", self.kind, self.detail.lines().take(3).collect::<String>())
    }
}

fn blame<T>(kind: Kind, result: Result<T, impl fmt::Display>) -> Result<T, Finding> {
    result.map_err(|error| Finding { kind, detail: format!("{error:#}") })
}

pub struct Judge<'gpu> {
    pub ours: Assembler,
    pub theirs: Assembler,
    /// Asked where `theirs` differs even at `-O0`, since each version has faults of its own.
    pub older: Vec<Assembler>,
    pub reference_is_ours: bool,
    pub target: Target,
    pub gpu: Option<&'gpu Gpu>,
}

struct Code {
    cubin: Cubin,
    bytes: Vec<u8>,
}

impl Code {
    fn emulate(
        &self,
        program: &Program,
        preempts: bool,
        instruction_limit: u64,
    ) -> Result<Buffers, emulator::Fault> {
        let settings = Settings { seed: program.seed, preempts, instruction_limit, ..Settings::strict() };
        emulator::run(&self.cubin, &program.launch(), &settings)?.into_buffers()
    }

    /// With and without preemption, which find different faults.
    fn emulate_both_ways(&self, program: &Program) -> Result<Buffers> {
        let results = self.emulate(program, false, INSTRUCTION_LIMIT)?;
        if program.may_be_preempted {
            ensure!(
                self.emulate(program, true, INSTRUCTION_LIMIT)? == results,
                "the results depend on how paths interleave"
            );
        }
        Ok(results)
    }

    /// The emulator goes first, since a fault or a hang would end the GPU's context.
    fn run_on(&self, gpu: &Gpu, program: &Program) -> Result<Buffers> {
        self.emulate(program, false, REFERENCE_LIMIT)?;
        gpu.load(&self.bytes)?.run(&program.launch())
    }
}

impl Judge<'_> {
    /// The outer error is a failure to run the assembler at all.
    fn build(
        &self,
        assembler: &Assembler,
        programs: &[Program],
        options: &[String],
    ) -> Result<Result<Code, String>> {
        let read = |bytes: Vec<u8>| Cubin::read(&bytes).map(|cubin| Code { cubin, bytes });
        let bytes = assembler.assemble(&module(programs, self.target), self.target, options)?;
        Ok(bytes
            .map_err(|refusal| refusal.summary())
            .and_then(|bytes| read(bytes).map_err(|error| format!("{error:#}"))))
    }

    fn reference(&self, programs: &[Program]) -> Result<Result<Code, String>> {
        self.build(&self.theirs, programs, &Vec::from_iter(self.reference_is_ours.then(|| "-O0".into())))
    }

    /// The results of a program at `-O0`.
    fn unoptimised(&self, assembler: &Assembler, program: &Program) -> Option<Buffers> {
        let options = UNOPTIMISED.map(String::from);
        let code = self.build(assembler, std::slice::from_ref(program), &options).ok()?.ok()?;
        // In a cycle with two entries, ptxas may set a barrier that other lanes still need. Preemption allows that.
        code.emulate(program, false, REFERENCE_LIMIT)
            .or_else(|_| code.emulate(program, true, REFERENCE_LIMIT))
            .ok()
    }

    pub fn expected(&self, program: &Program) -> Option<Buffers> {
        self.reference(std::slice::from_ref(program))
            .ok()?
            .ok()?
            .emulate(program, false, REFERENCE_LIMIT)
            .ok()
    }

    /// Assembles the programs together, or one by one if an assembler refuses that.
    pub fn try_all(&self, programs: &[Program], options: &[String]) -> Result<Vec<(Program, Finding)>> {
        let (ours, theirs) = (self.build(&self.ours, programs, options)?, self.reference(programs)?);
        let loaded =
            self.gpu.zip(ours.as_ref().ok()).and_then(|(gpu, ours)| gpu.load(&ours.bytes).ok()).map(Rc::new);
        let mut findings = Vec::new();
        for program in programs {
            let (alone, splits) = (std::slice::from_ref(program), programs.len() > 1);
            let own =
                (ours.is_err() && splits).then(|| self.build(&self.ours, alone, options)).transpose()?;
            let other = (theirs.is_err() && splits).then(|| self.reference(alone)).transpose()?;
            let verdict = self.verdict(
                program,
                own.as_ref().unwrap_or(&ours),
                other.as_ref().unwrap_or(&theirs),
                loaded.clone(),
            );
            findings.extend(verdict.err().map(|finding| (program.clone(), finding)));
        }
        Ok(findings)
    }

    /// Our code on the GPU must agree with ours in the emulator, and that with ptxas's in the emulator. ptxas's
    /// code runs on the GPU only to settle a difference, since some of it faults there.
    fn verdict(
        &self,
        program: &Program,
        ours: &Result<Code, String>,
        theirs: &Result<Code, String>,
        loaded: Option<Rc<Module>>,
    ) -> Result<(), Finding> {
        let launch = program.launch();
        let ours = blame(Kind::Refused, ours.as_ref())?;
        let got = blame(Kind::Faulted, ours.emulate_both_ways(program))?;
        if let Some(gpu) = self.gpu {
            let loaded = loaded.map_or_else(|| gpu.load(&ours.bytes).map(Rc::new), Ok);
            let loaded = blame(Kind::WrongOnGpu, loaded)?;
            let on_gpu = blame(Kind::WrongOnGpu, loaded.run(&launch))?;
            if let Err(difference) = launch.compare(&on_gpu, &got) {
                let gpu_is_right = theirs
                    .as_ref()
                    .is_ok_and(|theirs| theirs.run_on(gpu, program).is_ok_and(|want| want == on_gpu));
                return blame(
                    if gpu_is_right { Kind::EmulatorWrong } else { Kind::WrongOnGpu },
                    Err(difference),
                );
            }
        }
        let want = blame(Kind::NoReference, theirs.as_ref())
            .and_then(|theirs| blame(Kind::NoReference, theirs.emulate(program, false, REFERENCE_LIMIT)));
        want.and_then(|want| blame(Kind::Wrong, launch.compare(&got, &want))).map_err(|finding| {
            let agrees = |ptxas| self.unoptimised(ptxas, program).is_some_and(|plain| plain == got);
            let vindicated = !self.reference_is_ours && once(&self.theirs).chain(&self.older).any(agrees);
            Finding { kind: if vindicated { Kind::ReferenceWrong } else { finding.kind }, ..finding }
        })
    }

    /// A test for smaller programs that fail as `finding` does. It spares ptxas, which is slow, where it can.
    pub fn reproducer<'a>(
        &'a self,
        finding: &'a Finding,
        options: &'a [String],
    ) -> impl FnMut(&Program) -> bool + 'a {
        let mut unoptimised_is_right = None;
        move |program| {
            let alone = std::slice::from_ref(program);
            let Ok(ours) = self.build(&self.ours, alone, options) else { return false };
            let own =
                || blame(Kind::Faulted, blame(Kind::Refused, ours.as_ref())?.emulate_both_ways(program));
            let plain = || self.unoptimised(&self.ours, program);
            match finding.kind {
                Kind::Refused | Kind::Faulted => {
                    own().is_err_and(|again| again.signature() == finding.signature())
                }
                Kind::Wrong
                    if *unoptimised_is_right.get_or_insert_with(|| plain() == self.expected(program)) =>
                {
                    own().is_ok_and(|got| plain().is_some_and(|want| got != want))
                }
                kind => self.reference(alone).is_ok_and(|theirs| {
                    self.verdict(program, &ours, &theirs, None).is_err_and(|again| again.kind == kind)
                }),
            }
        }
    }
}
