//! A kernel for every instruction form, with edge and random values to run it on.

mod block;
mod kernel;
mod list;
pub mod transfers;
mod values;

use sass::Target;

pub use self::kernel::Kernel;
pub use self::list::{Form, all};
pub use self::values::Agreement;

/// The threads of a block.
pub const BLOCK: usize = 128;
/// The memory of a matrix or transfer form. Each of the four warps has a quarter to itself.
const MEMORY_BYTES: usize = 32 << 10;
/// The lines of a module before its first kernel. Each kernel then has one.
pub const HEADER_LINES: usize = 3;

pub fn module(kernels: &[&Kernel], target: Target) -> String {
    let lines: Vec<_> = kernels.iter().map(|kernel| kernel.ptx(target.sm())).collect();
    let declarations = [("texref", "bound_texture"), ("surfref", "bound_surface")].into_iter();
    let used = declarations.filter(|(_, name)| lines.iter().any(|line| line.contains(name)));
    let references: String = used.map(|(kind, name)| format!(".global .{kind} {name}; ")).collect();
    format!(".version 9.5\n.target {target}\n.address_size 64 {references}\n{}\n", lines.join("\n"))
}
