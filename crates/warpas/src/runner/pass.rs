//! A row of the pass table.

use super::Runner;
use crate::Options;
use crate::diagnostic::Problem;
use crate::link::Resolved;
use crate::settings::ModuleSettings;
use crate::unit::{Compiled, Cost, Job, Unit};

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    /// A pass that has several rows has one name, for `--skip`, `--dump-after` and `--time-passes`.
    pub name: &'static str,
    /// Left out at `-O0`, and by `--skip`.
    pub is_optional: bool,
    pub run: Run,
}

/// What a pass works on. The table has `Module` and `Function` first, then `Machine` and `Selected`, then
/// the other three in this order.
#[derive(Clone, Copy)]
pub(crate) enum Run {
    Module(fn(&mut ir::Module, &Options, &ModuleSettings) -> Result<(), Problem>),
    Function(ir::passes::Pass),
    Machine(fn(&mut Unit) -> Result<(), Problem>),
    Selected(isel::passes::Pass),
    /// May compile an allocated function again, and give better code. It runs only where it `applies`.
    Search {
        applies: fn(&Job) -> bool,
        run: Search,
    },
    Schedule(sched::passes::Pass),
    Section(fn(&mut Resolved) -> Result<(), Problem>),
}

type Search = fn(&Runner, &Unit, Cost, &ir::Function) -> Result<Option<Compiled>, Problem>;

pub(crate) const fn required(name: &'static str, run: Run) -> Pass {
    Pass { name, is_optional: false, run }
}

pub(crate) const fn optional(name: &'static str, run: Run) -> Pass {
    Pass { name, is_optional: true, run }
}
