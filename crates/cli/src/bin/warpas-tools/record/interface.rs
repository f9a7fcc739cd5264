//! What a kernel takes from its program: parameters and variables. warpas's own cubin of it tells.

use std::collections::HashSet;

use cubin::{Cubin, Function, Home, Relocation, RelocationKind, Symbol};
use interpose::protocol::Extent;
use sass::{Mod, Op, Src, Target};
use sass_encoders::INSTRUCTION_BYTES;
use warpas::{Options, Severity};

use super::source::Source;

pub struct Interface {
    /// `None` if every target takes the PTX.
    pub oldest_target: Option<Target>,
    pub parameters: Vec<Extent>,
    pub variables: Vec<Variable>,
}

pub struct Variable {
    pub name: String,
    pub role: Role,
}

pub enum Role {
    /// A `.global` that the code names.
    Named,
    /// A `.global` that only a pointer can lead to.
    Unnamed,
    /// A `.const`, with its initial value.
    Constant(Vec<u8>),
}

impl Interface {
    /// For a GPU of compute capability `sm`. The error says why the kernel cannot be recorded.
    pub fn of(source: &Source, entry: &str, sm: u32) -> Result<Self, String> {
        // The newest includes what is specific to its architecture.
        let target = warpas::Target::ALL.iter().rfind(|target| {
            let (major, minor) = target.compute_capability();
            10 * major + minor <= sm
        });
        let mut options = Options::new(*target.ok_or("warpas has no target for this GPU")?);
        (options.opt_level, options.entries) = (0, vec![entry.into()]);
        let assembly = warpas::assemble(&source.ptx, &options).map_err(|error| {
            let first = error.diagnostics.iter().find(|each| each.severity == Severity::Error);
            format!(
                "warpas refuses its PTX ({})",
                first.map_or_else(|| error.to_string(), |it| it.message.clone())
            )
        })?;
        let cubin = Cubin::read(&assembly.cubin).map_err(|error| error.to_string())?;
        let kernel = cubin.kernel(entry).ok_or("its PTX lacks it")?;
        let decode = |(word, offset)| sass_encoders::decode(cubin.target, word, offset).ok();
        let insts = || kernel.words().zip((0..).step_by(INSTRUCTION_BYTES as usize)).filter_map(decode);
        if insts().any(|inst| inst.op.position_of(Src::Handle).is_some()) {
            return Err("it uses textures or surfaces".into());
        } else if insts().any(|inst| inst.op == Op::CALL && inst.has(Mod::REL) && !inst.uses().is_empty()) {
            return Err("it calls through function pointers, whose values depend on the assembler".into());
        }
        let extent = |each: &cubin::Parameter| Extent { start: each.offset.into(), size: each.size.into() };
        Ok(Self {
            oldest_target: harness::cases::target_of(&source.ptx).and_then(Target::from_name),
            parameters: kernel.parameters.iter().map(extent).collect(),
            variables: variables(&cubin, kernel),
        })
    }
}

/// A variable that starts with the address of code, or an offset in a bank, is left to the loader.
fn variables(cubin: &Cubin, kernel: &Function) -> Vec<Variable> {
    let sections =
        [&cubin.addresses, &kernel.code, &kernel.tables, &cubin.initialized_globals, &cubin.constants];
    let named: HashSet<_> =
        sections.iter().flat_map(|data| &data.relocations).map(|each| each.symbol).collect();
    let is_pointer = |relocation: &Relocation| match relocation.symbol {
        Symbol::Variable(index) if cubin.variables[index].home != Home::Constants => true,
        symbol => matches!(symbol, Symbol::Variable(_)) && relocation.kind == RelocationKind::GENERIC_ADDRESS,
    };
    let variable = |(index, variable): (usize, &cubin::Variable)| {
        let relocations = cubin.data(variable.home).map_or(&[][..], |data| &data.relocations);
        let from = |offset| relocations.partition_point(|each| each.offset < offset);
        let own = &relocations[from(variable.offset)..from(variable.offset + variable.size)];
        let role = match variable.home {
            _ if !own.iter().all(is_pointer) => return None,
            Home::Constants => Role::Constant(cubin.initial_bytes(variable)?.into()),
            _ if named.contains(&Symbol::Variable(index)) => Role::Named,
            _ => Role::Unnamed,
        };
        Some(Variable { name: variable.name.clone(), role })
    };
    cubin.variables.iter().enumerate().filter_map(variable).collect()
}
