//! What goes to standard error, in the formats that ptxas's callers parse.

use std::fmt::Write as _;

use warpas::{Assembly, Diagnostic, Resources, Severity, Target};

/// A reason to stop that has nothing to do with the PTX.
pub struct Fatal {
    message: String,
    hint: Option<String>,
}

impl Fatal {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn unwritten(what: &str, error: &std::io::Error) -> Self {
        Self::new(format!("{what} could not be written")).hint(error.to_string())
    }

    pub fn aborted() -> Self {
        Self::new("Ptx assembly aborted due to errors")
    }
}

/// Holds the text until the end, when `-w` and `-Werror` are known wherever they stood.
#[derive(Default)]
pub struct Messages {
    /// The part before the severity, the severity (none for information), and the rest.
    entries: Vec<(String, Option<Severity>, String)>,
    pub hide_warnings: bool,
    pub warnings_are_errors: bool,
}

impl Messages {
    pub fn warn(&mut self, message: impl Into<String>) {
        self.entries.push((String::new(), Some(Severity::Warning), message.into() + "\n"));
    }

    pub fn notice(&mut self, message: impl Into<String>) {
        self.entries.push((String::new(), None, message.into() + "\n"));
    }

    pub fn fatal(&mut self, Fatal { message, hint }: Fatal) {
        let hint = hint.map_or(String::new(), |hint| format!("  help: {hint}\n"));
        self.entries.push((String::new(), Some(Severity::Fatal), format!("{message}\n{hint}")));
    }

    pub fn diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            let place =
                diagnostic.location.as_ref().map(|place| format!("{}, line {}; ", place.file, place.line));
            let text = format!("{}\n{}", diagnostic.message, diagnostic.details());
            self.entries.push((place.unwrap_or_default(), Some(diagnostic.severity), text));
        }
    }

    /// Whether `-Werror` has turned a warning into an error.
    pub fn has_failing_warning(&self) -> bool {
        self.warnings_are_errors
            && !self.hide_warnings
            && self.entries.iter().any(|(_, severity, _)| *severity == Some(Severity::Warning))
    }

    /// The report of `-v`. Kernels come last first, as in ptxas.
    pub fn resources(&mut self, assembly: &Assembly, target: Target) {
        // ptxas says nothing of constant banks from sm_90 on.
        let banks = |banks: &[(u8, u32)]| -> String {
            let shown = banks.iter().filter(|_| target < Target::Sm90);
            shown.map(|(number, bytes)| format!(", {bytes} bytes cmem[{number}]")).collect()
        };
        self.notice(format!("{} bytes gmem{}", assembly.global_bytes, banks(&assembly.constant_banks)));
        for function in assembly.functions.iter().rev() {
            if function.is_kernel {
                self.notice(format!("Compiling entry function '{}' for '{target}'", function.name));
            }
            self.properties(function);
            if function.is_kernel {
                let mut used =
                    format!("Used {} registers, used {} barriers", function.registers, function.barriers);
                for (bytes, what) in
                    [(function.stack_bytes, "cumulative stack size"), (function.shared_bytes, "smem")]
                {
                    if bytes != 0 {
                        let _ = write!(used, ", {bytes} bytes {what}");
                    }
                }
                self.notice(used + &banks(&function.constant_banks));
            }
            self.notice(format!("Compile time = {:.3} ms", function.compile_time.as_secs_f64() * 1e3));
            function.callees.iter().for_each(|callee| self.properties(callee));
        }
    }

    fn properties(&mut self, function: &Resources) {
        self.notice(format!(
            "Function properties for {}\n    {} bytes stack frame, {} bytes spill stores, {} bytes spill loads",
            function.name, function.frame_bytes, function.spill_store_bytes, function.spill_load_bytes
        ));
    }

    /// Prints what has gathered since the last time.
    pub fn print(&mut self) -> Result<(), Fatal> {
        let mut text = String::new();
        for (place, severity, rest) in std::mem::take(&mut self.entries) {
            let label = match severity {
                None => "info".to_owned(),
                Some(Severity::Info | Severity::Warning) if self.hide_warnings => continue,
                Some(Severity::Warning) if self.warnings_are_errors => Severity::Error.to_string(),
                Some(severity) => severity.to_string(),
            };
            // Callers match on this name, whatever the program's file is called.
            let _ = write!(text, "ptxas {place}{label:8}: {rest}");
        }
        warpas_cli::stderr().put(&text).map_err(|error| Fatal::unwritten("Standard error", &error))
    }
}
