//! The operand caches. A source with the reuse flag stays in one until the same unit reads the same bank through
//! the same port again. A write does not reach it there, so the next reader may get the old value.

use sass::{File, Flags, Inst, Reg, Target};

use crate::class::{Class, classify};
use crate::{Fault, Hazard, Section};

/// Far more than lies between a keeper and its reader in either assembler's code. It bounds the search.
const FARTHEST: usize = 256;

/// One register that an instruction reads through an entry of a cache.
#[derive(Clone, Copy)]
pub struct CachedRead {
    /// Stands for the unit, the port and the bank.
    pub entry: usize,
    pub register: Reg,
    pub keeps: bool,
}

/// Hopper shows that `HFMA2.MMA` does not evict what other arithmetic keeps. The other units are taken to be
/// apart too, since ptxas never relies on one of them to evict for another.
fn unit(class: Class) -> usize {
    match class {
        Class::HalfMma => 1,
        Class::Fp64 | Class::Carryless => 2,
        Class::Mma4 | Class::Mma8 | Class::Mma16 | Class::SlowMma => 3,
        _ => 0,
    }
}

pub fn cached_reads(target: Target, inst: &Inst) -> impl Iterator<Item = CachedRead> {
    let unit = unit(classify(inst, target).0);
    sass_encoders::reuse_ports(target, inst.op).iter().flat_map(move |&(position, port)| {
        let source = inst.src(position);
        let registers = source.regs.iter().filter(|each| each.file() == File::General && !each.is_constant());
        registers.map(move |&register| CachedRead {
            entry: (unit * 4 + port) * 2 + register.number() as usize % 2,
            register,
            keeps: source.flags.contains(Flags::REUSE),
        })
    })
}

pub(crate) fn check(section: &Section, hazards: &mut Vec<Hazard>) {
    let keeps = |inst: &Inst| inst.srcs().any(|source| source.flags.contains(Flags::REUSE));
    for (keeper, inst) in section.insts.iter().enumerate().filter(|(_, inst)| keeps(inst)) {
        for kept in cached_reads(section.target, inst).filter(|read| read.keeps) {
            let fault = Fault::StaleOperand { register: kept.register };
            hazards.extend(overwriter(section, keeper, kept).map(|at| Hazard {
                at,
                earlier: Some(keeper),
                fault,
            }));
        }
    }
}

/// The instruction that writes the register before it is evicted, in the order of the code.
fn overwriter(section: &Section, keeper: usize, kept: CachedRead) -> Option<usize> {
    for (at, inst) in section.insts.iter().enumerate().skip(keeper).take(FARTHEST) {
        if at > keeper && cached_reads(section.target, inst).any(|read| read.entry == kept.entry) {
            return None;
        } else if inst.defs().contains(&kept.register) {
            return Some(at);
        }
    }
    None
}
