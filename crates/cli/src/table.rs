//! Every option of `warpas`: its two spellings, what it takes, and its line of help.

use std::fmt::Write;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    /// `-x v` or `-x=v`; of several different values the last wins. The text stands for the value in the help.
    Value(&'static str),
    /// Values accumulate, and commas separate them.
    List(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Acts as in ptxas.
    Acts,
    /// Ours alone.
    Extra,
    /// Tunes something that warpas does not have, or asks for what it always does.
    Ignored,
    /// Promises a check or a binary format that warpas does not make.
    Refused,
}

pub struct Spec {
    /// After `--`.
    pub long: &'static str,
    /// After `-`.
    pub short: &'static str,
    pub takes: Takes,
    pub class: Class,
    pub help: &'static str,
}

const fn spec(
    class: Class,
    long: &'static str,
    short: &'static str,
    takes: Takes,
    help: &'static str,
) -> Spec {
    Spec { long, short: if short.is_empty() { long } else { short }, takes, class, help }
}

use Class::*;
use Takes::*;

const BOOLEAN: Takes = Value("true|false");

/// An empty short name is the long one with a single dash.
#[rustfmt::skip]
pub const OPTIONS: &[Spec] = &[
    spec(Acts, "gpu-name", "arch", Value("TARGET"), "The architecture; sm_75 by default. compute_NN only checks the PTX"),
    spec(Acts, "output-file", "o", Value("FILE"), "Where the cubin goes; elf.o by default"),
    spec(Acts, "opt-level", "O", Value("N"), "0 to 3, written -O2; 3 by default"),
    spec(Acts, "verbose", "v", Nothing, "Print the registers, stack and memory of each kernel"),
    spec(Acts, "verbose2", "v2", Nothing, "The same"),
    spec(Acts, "compile-only", "c", Nothing, "Make a relocatable object for nvlink"),
    spec(Acts, "entry", "e", List("KERNEL"), "Keep only these kernels"),
    spec(Acts, "fmad", "", BOOLEAN, "Fuse multiplications and additions; true by default"),
    spec(Acts, "disable-optimizer-constants", "disable-optimizer-consts", Nothing, "Keep f64 constants out of constant bank 2"),
    spec(Acts, "generate-line-info", "lineinfo", Nothing, "Add line tables"),
    spec(Acts, "device-debug", "g", Nothing, "No optimisation, and line tables"),
    spec(Acts, "suppress-debug-info", "", Nothing, "Leave the line tables out after all"),
    spec(Acts, "maxrregcount", "", Value("N|archmin|archmax"), "Registers a thread, for kernels with no bounds of their own"),
    spec(Acts, "device-function-maxrregcount", "func-maxrregcount", Value("N|archmin|archmax"), "The same for device functions, with -c"),
    spec(Acts, "maxntid", "", Value("X[,Y[,Z]]"), "The largest block, for kernels that declare none"),
    spec(Acts, "minnctapersm", "", Value("N"), "Blocks that must fit one multiprocessor"),
    spec(Acts, "override-directive-values", "", Nothing, "Let the limits above win over directives in the PTX"),
    spec(Acts, "def-load-cache", "dlcm", Value("ca|cg|cs|lu|cv"), "The cache operator of loads that name none"),
    spec(Acts, "def-store-cache", "dscm", Value("wb|cg|cs|wt"), "The cache operator of stores that name none"),
    spec(Acts, "force-load-cache", "flcm", Value("ca|cg|cs|lu|cv"), "The cache operator of all plain loads"),
    spec(Acts, "force-store-cache", "fscm", Value("wb|cg|cs|wt"), "The cache operator of all plain stores"),
    spec(Acts, "warn-on-spills", "warn-spills", Nothing, "Warn if a function spills registers"),
    spec(Acts, "warn-on-local-memory-usage", "warn-lmem-usage", Nothing, "Warn if a function has a stack frame"),
    spec(Acts, "warn-on-double-precision-use", "warn-double-usage", Nothing, "Warn at f64 arithmetic"),
    spec(Acts, "disable-warnings", "w", Nothing, "Print no warnings"),
    spec(Acts, "warning-as-error", "Werror", Nothing, "Fail on a warning"),
    spec(Acts, "split-compile", "", Value("N"), "Use at most N threads; 0, the default, is one for each core"),
    spec(Acts, "jobserver", "", Nothing, "Under GNU make, take a job slot for each further thread"),
    spec(Acts, "fdevice-time-trace", "", Value("FILE"), "Add the time of this run to a trace that nvcc has begun"),
    spec(Acts, "use-trace-pid", "", Value("N"), "The row of that trace"),
    spec(Acts, "ftrace-phase-after", "", Value("EVENT"), "The event of that trace that this run follows"),
    spec(Acts, "input-as-string", "ias", List("PTX"), "Take this text as an input"),
    spec(Acts, "options-file", "optf", List("FILE"), "Read more options from a file"),
    spec(Acts, "machine", "m", Value("64"), "The width of addresses"),
    spec(Acts, "version", "V", Nothing, "Print the version"),
    spec(Acts, "list-version", "version-ls", Nothing, "Print the PTX versions"),
    spec(Acts, "list-arch", "arch-ls", Nothing, "Print the numbers of the architectures"),
    spec(Acts, "help", "h", Nothing, "Print this text"),

    spec(Extra, "cuda-release", "", Value("X.Y[.Z]"), "Stand in for the ptxas of this toolkit, not of the newest"),
    spec(Extra, "profile", "", Value("FILE"), "Apply what `warpas-tools tune` found; WARPAS_PROFILE names the default"),
    spec(Extra, "explain", "", Nothing, "Print the reasons for the registers, spills and stalls"),
    spec(Extra, "explain-html", "", Value("FILE"), "Write them as a page, beside the PTX and the SASS"),
    spec(Extra, "explain-json", "", Value("FILE"), "Write them as JSON"),
    spec(Extra, "explain-block", "", Value("X[,Y[,Z]]"), "The block for which they give the occupancy"),
    spec(Extra, "explain-shared", "", Value("BYTES"), "Its dynamic shared memory"),
    spec(Extra, "explain-launch", "", Value("FILE"), "Take both from a launch file, for its kernel"),
    spec(Extra, "report-json", "", Value("FILE"), "Write the diagnostics and the figures of -v as JSON"),
    spec(Extra, "dump-after", "", List("PASS|all"), "Print each function after these passes"),
    spec(Extra, "skip", "", List("PASS"), "Leave out these optional passes"),
    spec(Extra, "set", "", List("[FUNCTION[@LINE]:]NAME=VALUE"), "Change a setting, for all functions, for one, or for the loop on a line"),
    spec(Extra, "list-settings", "", Nothing, "Print the settings, with their defaults and ranges"),
    spec(Extra, "time-passes", "", Nothing, "Print the time that each pass took"),
    spec(Extra, "verify-each", "", Nothing, "Check the function after every pass"),
    spec(Extra, "serialize", "", Nothing, "Let each instruction finish before the next one starts"),

    spec(Ignored, "Ofast-compile", "Ofc", Value(""), ""),
    spec(Ignored, "allow-expensive-optimizations", "", BOOLEAN, ""),
    spec(Ignored, "apply-controls", "", Value(""), ""),
    spec(Ignored, "compiler-annotations", "annotate", Nothing, ""),
    spec(Ignored, "device-stack-protector", "", BOOLEAN, ""),
    spec(Ignored, "dont-merge-basicblocks", "no-bb-merge", Nothing, ""),
    spec(Ignored, "enable-func-clone-sc", "", BOOLEAN, ""),
    spec(Ignored, "g-tensor-memory-access-check", "g-tmem-access-check", Nothing, ""),
    spec(Ignored, "gno-fabric-access-check", "", Nothing, ""),
    spec(Ignored, "gno-tensor-memory-access-check", "gno-tmem-access-check", Nothing, ""),
    spec(Ignored, "legacy-bar-warp-wide-behavior", "", Nothing, ""),
    spec(Ignored, "optimize-float-atomics", "opt-fp-atomics", Nothing, ""),
    spec(Ignored, "position-independent-code", "pic", BOOLEAN, ""),
    spec(Ignored, "regAllocOptLevel", "", Value(""), ""),
    spec(Ignored, "register-usage-level", "regUsageLevel", Value(""), ""),
    spec(Ignored, "return-at-end", "ret-end", Nothing, ""),
    spec(Ignored, "suppress-async-bulk-multicast-advisory-warning", "", Nothing, ""),
    spec(Ignored, "suppress-double-demote-warning", "", Nothing, ""),
    spec(Ignored, "suppress-position-independent-code-warning", "", Nothing, ""),
    spec(Ignored, "suppress-sparse-mma-advisory-info", "", Nothing, ""),
    spec(Ignored, "suppress-stack-size-warning", "", Nothing, ""),

    spec(Refused, "compile-as-tools-patch", "astoolspatch", Nothing, ""),
    spec(Refused, "extensible-whole-program", "ewp", Nothing, ""),
    spec(Refused, "make-errors-visible-at-exit", "", Nothing, ""),
    spec(Refused, "preserve-relocs", "", Nothing, ""),
    spec(Refused, "sanitize", "", Value(""), ""),
    spec(Refused, "sp-bounds-check", "", Nothing, ""),
];

pub fn help() -> String {
    let mut text = "warpas assembles PTX into a cubin. It takes the options of ptxas.\n\n\
                    Usage: warpas -arch=sm_90 kernel.ptx -o kernel.cubin\n\n\
                    Several inputs make one module, and - is standard input.\n\
                    WARPAS_LOG may name a file, which gets a line for each run.\n"
        .to_owned();
    // LLVM's test runner takes every quoted name here for a supported target.
    let targets: Vec<_> = warpas::Target::ALL.iter().map(|target| format!("'{target}'")).collect();
    let _ = writeln!(text, "Targets: {}.", targets.join(","));
    for (class, heading) in [(Acts, "Options"), (Extra, "Options that ptxas lacks")] {
        let _ = writeln!(text, "\n{heading}:");
        for spec in OPTIONS.iter().filter(|spec| spec.class == class) {
            let short = if spec.short == spec.long { String::new() } else { format!("-{}, ", spec.short) };
            let value = match spec.takes {
                Nothing => String::new(),
                Value(name) => format!(" <{name}>"),
                List(name) => format!(" <{name}>,..."),
            };
            let _ = writeln!(text, "  {short}--{}{value}\n        {}", spec.long, spec.help);
        }
    }
    for (class, heading) in [(Ignored, "Accepted, with no effect"), (Refused, "Not supported")] {
        let _ = writeln!(text, "\n{heading}:");
        for spec in OPTIONS.iter().filter(|spec| spec.class == class) {
            let _ = writeln!(text, "  --{}", spec.long);
        }
    }
    text
}
