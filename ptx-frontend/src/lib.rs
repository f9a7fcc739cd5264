//! Internal to warpas, with no stable interface: PTX text to SSA form.
//!
//! `syntax` parses one top-level item at a time. `module` checks it against the items before it, and `lower`
//! turns a function's body into `ir`, looking up each instruction in the tables of `isa`.

mod diagnostic;
mod isa;
pub mod limits;
mod lower;
mod module;
mod syntax;

pub use diagnostic::{Diagnostic, Severity, Span};

/// The newest PTX ISA whose instructions are known, as major and minor number.
pub const NEWEST_ISA: (u32, u32) = (9, 5);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The number in `sm_NN` of the machine that the code is for.
    pub sm: u32,
    /// The `a` of `sm_90a`.
    pub arch_specific: bool,
    /// Where that machine has a kernel's parameters, which decides their padding.
    pub param_bank: ir::ParamBank,
    /// Accept `private.NAME` instructions, by which the assembler's own routines say what PTX cannot.
    pub allow_private: bool,
    /// The newest ISA of the ptxas that warpas stands in for. Newer PTX is accepted all the same.
    pub claimed_isa: (u32, u32),
}

impl Options {
    pub const fn new(sm: u32, arch_specific: bool) -> Self {
        Self {
            sm,
            arch_specific,
            param_bank: ir::ParamBank::UNPLACED,
            allow_private: false,
            claimed_isa: NEWEST_ISA,
        }
    }
}

#[derive(Debug)]
pub struct Translation {
    pub module: ir::Module,
    pub warnings: Vec<Diagnostic>,
}

/// Translates the sources as one module. A failure lists warnings and errors in the order of the text.
pub fn translate(sources: &[&str], options: &Options) -> Result<Translation, Vec<Diagnostic>> {
    let mut translator = module::Translator::new(*options, lower::lower_function);
    let outcome = translator.add_sources(sources);
    translator.finish(outcome)
}

/// Whether the module's `.target` is from before threads were scheduled independently of their warp.
pub fn predates_independent_threads(module: &ir::Module) -> bool {
    module.ptx_target < 70
}
