//! Stands in for the assembler within the driver.

use cubin::fatbin::{self, Kind};
use interpose::Program;
use interpose::protocol::{JitOption, Load, Route};

use super::assembler::{Assembler, Made, Recipe};
use super::journal::{Caller, Journal};
use crate::modules::entries_for;

pub fn serve(load: &Load, program: &mut Program, assembler: &Assembler, journal: &Journal) {
    let Made { cubin, was_cached } = match assemble(load, assembler) {
        Ok(made) => made,
        Err(reason) => return program.answer(&journal.pass_on::<u8>(Caller::Driver, reason)),
    };
    program.answer(&Route::Ok(Some(cubin)));
    let Some(status) = program.receive::<u32>() else { return };
    program.answer(&match status {
        0 => {
            journal.count_assembled(Caller::Driver, was_cached);
            Ok(Some(0u8))
        }
        _ => journal.pass_on(Caller::Driver, format!("the driver gives error {status} for warpas's cubin")),
    });
}

/// The error says why warpas cannot.
fn assemble(load: &Load, assembler: &Assembler) -> Result<Made, String> {
    let sm = load.devices.first().filter(|&first| load.devices.iter().all(|sm| sm == first));
    let &sm = sm.ok_or("it is for GPUs of several kinds at once")?;
    if load.image.is_linked {
        return Err("it is relocatable device code".into());
    }
    let (bytes, mut options) = (&load.image.bytes[..], Vec::new());
    let ptx = if bytes.starts_with(&fatbin::MAGIC) {
        let entries = entries_for(bytes, sm)?;
        let entry =
            entries.iter().find(|entry| entry.kind == Kind::Ptx).ok_or("it has no PTX for this GPU")?;
        options.extend(entry.options.split_whitespace().map(String::from));
        entry.contents().map_err(|error| error.to_string())?
    } else {
        bytes.split(|&byte| byte == 0).next().unwrap_or_default().into()
    };
    let is_specific =
        harness::cases::target_of(&String::from_utf8_lossy(&ptx)).is_some_and(|name| name.ends_with('a'));
    let mut recipe = Recipe::new(&format!("sm_{sm}{}", if is_specific { "a" } else { "" }), &load.release)?;
    recipe.options.extend(options);
    for option in &load.options {
        recipe.options.extend(translate(option)?);
    }
    assembler.assemble(&ptx, &recipe)
}

/// The option of ptxas for a `CUjit_option`, if it has an effect on the code.
fn translate(&JitOption { name, value }: &JitOption) -> Result<Option<String>, String> {
    let if_set = |option: &str| (value != 0).then(|| option.into());
    Ok(match name {
        0 => if_set(&format!("--maxrregcount={value}")),
        7 => Some(format!("-O{}", value.min(3))),
        11 => if_set("--device-debug"),
        13 => if_set("--generate-line-info"),
        14 => {
            [None, Some("-dlcm=cg"), Some("-dlcm=ca")].get(value as usize).copied().flatten().map(Into::into)
        }
        31 => if_set(&format!("--minnctapersm={value}")),
        32 => if_set(&format!("--maxntid={value}")),
        33 => if_set("--override-directive-values"),
        // Logs, the choice of the target, and the speed of the compile.
        2..=6 | 8..=10 | 12 | 16 | 30 | 34 => None,
        _ => return Err(format!("warpas has nothing for the driver's option {name}")),
    })
}
