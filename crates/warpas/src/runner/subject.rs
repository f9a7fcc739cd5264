//! What a pass works on, as the runner sees it: something to print and to verify.

use sched::passes::Schedule;

use crate::link::Resolved;
use crate::listing;
use crate::unit::Unit;

pub(super) trait Subject {
    fn text(&self) -> String;
    fn verify(&self) -> Result<(), String>;
}

impl Subject for ir::Module {
    fn text(&self) -> String {
        self.to_string()
    }

    fn verify(&self) -> Result<(), String> {
        self.functions.values().filter(|function| function.is_defined()).try_for_each(ir::verify)
    }
}

impl Subject for ir::Function {
    fn text(&self) -> String {
        self.to_string()
    }

    fn verify(&self) -> Result<(), String> {
        ir::verify(self)
    }
}

impl Subject for Unit<'_> {
    fn text(&self) -> String {
        listing::function(&self.machine)
    }

    /// The allocator has a checker of its own.
    fn verify(&self) -> Result<(), String> {
        if self.allocation.is_some() {
            return Ok(());
        }
        ir::ssa::verify_ssa(&self.machine.body, self.machine.virtuals.count())
            .map_err(|fault| format!("{}: {fault}", self.job.declaration.name))
    }
}

/// With the name of its function.
impl Subject for (&str, Schedule) {
    fn text(&self) -> String {
        let (name, schedule) = self;
        match schedule.graph() {
            Some((function, order)) => listing::blocks(function, order.iter().copied()),
            None => listing::code(name, schedule.target(), &schedule.insts()),
        }
    }

    /// The finished code goes through the hazard checker.
    fn verify(&self) -> Result<(), String> {
        Ok(())
    }
}

impl Subject for Resolved {
    fn text(&self) -> String {
        listing::code(self.name(), self.target, &self.insts)
    }

    fn verify(&self) -> Result<(), String> {
        Ok(())
    }
}
