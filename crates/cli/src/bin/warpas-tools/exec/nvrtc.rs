//! Stands in for the assembler within NVRTC.

use std::collections::HashMap;

use interpose::Program;
use interpose::protocol::{Compilation, Route};

use super::assembler::{Assembler, Recipe};
use super::journal::{Caller, Journal};

const ARCHITECTURE: &str = "gpu-architecture";
const PTXAS_OPTIONS: &str = "ptxas-options";
const RELOCATABLE: &str = "relocatable-device-code";
const LONG_NAMES: [(&str, &str); 9] = [
    ("arch", ARCHITECTURE),
    ("dc", "device-c"),
    ("dlto", "dlink-time-opt"),
    ("ewp", "extensible-whole-program"),
    ("G", "device-debug"),
    ("lineinfo", "generate-line-info"),
    ("rdc", RELOCATABLE),
    ("w", "disable-warnings"),
    ("Xptxas", PTXAS_OPTIONS),
];
/// NVRTC gives these to its own ptxas too.
const CARRIED_OVER: [&str; 4] = ["maxrregcount", "fmad", "split-compile", "device-stack-protector"];
/// If a linker refused our object later, there would be no way back to NVIDIA's.
const OBJECT: &str = "it is relocatable device code";
const OBSTACLES: [(&str, &str); 7] = [
    ("dlink-time-opt", "it is for link-time optimisation"),
    (RELOCATABLE, OBJECT),
    ("device-c", OBJECT),
    ("extensible-whole-program", OBJECT),
    ("optix-ir", "it is for OptiX"),
    ("fdevice-syntax-only", "only its syntax is to be checked"),
    ("fdevice-sanitize", "it is to be instrumented"),
];

/// NVRTC's options, by their long names.
#[derive(Default)]
struct Options {
    given: HashMap<String, String>,
    /// As they were, less the architecture.
    others: Vec<Vec<u8>>,
    for_ptxas: Vec<String>,
}

pub fn serve(compilation: &Compilation, program: &mut Program, assembler: &Assembler, journal: &Journal) {
    let options = Options::read(&compilation.options);
    // For a virtual architecture the program takes PTX, which the driver gets later.
    let Some(number) = options.given.get(ARCHITECTURE).and_then(|name| name.strip_prefix("sm_")) else {
        return;
    };
    let recipe = match options.recipe(&format!("sm_{number}"), &compilation.release) {
        Ok(recipe) => recipe,
        Err(reason) => return program.answer(&journal.pass_on::<u8>(Caller::Nvrtc, reason)),
    };
    let for_ptx = [&options.others[..], &[format!("--{ARCHITECTURE}=compute_{number}").into()]].concat();
    program.answer(&Route::Ok(Some(for_ptx)));
    let Some(ptx) = program.receive::<Option<Vec<u8>>>() else { return };
    let ptx = ptx.ok_or("NVRTC makes a cubin of it, but no PTX".into());
    program.answer(&match ptx.and_then(|ptx| assembler.assemble(&ptx, &recipe)) {
        Ok(made) => {
            journal.count_assembled(Caller::Nvrtc, made.was_cached);
            Ok(Some(made.cubin))
        }
        Err(reason) => journal.pass_on(Caller::Nvrtc, reason),
    });
}

impl Options {
    fn read(words: &[Vec<u8>]) -> Self {
        let (mut options, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            let text = String::from_utf8_lossy(word);
            let option = text.trim().strip_prefix('-').unwrap_or_default().trim_start_matches('-');
            let (name, value) =
                option.split_once(['=', ' ']).map_or((option, None), |(name, value)| (name, Some(value)));
            let name = LONG_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
            let takes_value = CARRIED_OVER.contains(&name)
                || [ARCHITECTURE, PTXAS_OPTIONS, RELOCATABLE, "dopt"].contains(&name);
            let next = (takes_value && value.is_none()).then(|| words.next()).flatten();
            let apart = next.map(|word| String::from_utf8_lossy(word));
            let value = value.or(apart.as_deref()).unwrap_or_default().trim();
            if name == PTXAS_OPTIONS {
                options.for_ptxas.extend(value.split_whitespace().map(Into::into));
            }
            if name != ARCHITECTURE {
                options.others.extend([word].into_iter().chain(next).cloned());
            }
            options.given.insert(name.into(), value.into());
        }
        options
    }

    fn recipe(&self, target: &str, release: &str) -> Result<Recipe, String> {
        let has = |name: &str| self.given.get(name).is_some_and(|value| value != "false");
        if let Some((_, reason)) = OBSTACLES.iter().find(|(name, _)| has(name)) {
            return Err((*reason).into());
        }
        let mut recipe = Recipe::new(target, release)?;
        let carried =
            CARRIED_OVER.iter().filter_map(|&name| Some(format!("--{name}={}", self.given.get(name)?)));
        recipe.options.extend(carried);
        if has("device-debug") && !has("dopt") {
            recipe.options.push("--device-debug".into());
        } else if has("device-debug") || has("generate-line-info") {
            recipe.options.push("--generate-line-info".into());
        }
        recipe.options.extend(has("disable-warnings").then(|| "--disable-warnings".into()));
        recipe.options.extend(self.for_ptxas.iter().cloned());
        Ok(recipe)
    }
}
