//! Combinations that every field can hold, but that are illegal together.

use sass::{Family, Flags, Inst, Mod, Op, Reg, SCOREBOARDS, Src, SrcIndex, Target};

use crate::error::{Misfit, Problem};
use crate::slot::Position;
use crate::targets::{BEFORE_ADA, BEFORE_HOPPER, SINCE_SM86, TURING};

#[inline]
pub fn check(target: Target, inst: &Inst) -> Result<(), Misfit> {
    let forbid = |modifier: Mod, applies: bool| match applies && inst.has(modifier) {
        true => Err(Misfit::Modifier(modifier)),
        false => Ok(()),
    };
    let forbid_source = |index: u8, problem: Problem, applies: bool| match applies {
        true => Err(Misfit::Operand(Position::Src(index), problem)),
        false => Ok(()),
    };
    let forbid_named =
        |name: Src, problem, applies| forbid_source(name.position(inst.op) as u8, problem, applies);
    let is_zero = |index: usize| inst.src(index).reg() == Some(Reg::RZ);
    match inst.op {
        Op::HADD2 | Op::HMUL2 | Op::HFMA2 | Op::HMNMX2 | Op::VHMNMX | Op::HSET2 | Op::HSETP2 => {
            forbid(Mod::F32, inst.has(Mod::BF16_V2))?;
            forbid(Mod::SAT, inst.has(Mod::RELU))?;
            let widens = inst.op == Op::HADD2 && inst.has(Mod::F32) && !target.widens_first_half_source();
            forbid_source(
                0,
                Problem::Flags,
                widens && inst.src(0).flags.intersects(Flags::ABS | Flags::REUSE),
            )?;
            for index in 0..3 {
                let may_be_single = BEFORE_HOPPER.has(target) || (inst.op == Op::HFMA2 && index == 1);
                let is_single = inst.src(usize::from(index)).flags.contains(Flags::F32);
                forbid_source(index, Problem::Flags, is_single && !may_be_single)?;
                let negates_high = inst.src(usize::from(index)).flags.contains(Flags::H0_NH1);
                forbid_source(index, Problem::Flags, negates_high && !SINCE_SM86.has(target))?;
            }
            Ok(())
        }
        Op::F2F | Op::F2I | Op::FRND => {
            let source_type = inst.mods.iter().rfind(|modifier| modifier.is_ordered());
            let is_half = matches!(source_type, Some(Mod::F16 | Mod::BF16));
            forbid_source(0, Problem::Flags, inst.src(0).flags.contains(Flags::H1) && !is_half)
        }
        Op::ATOM | Op::ATOMG | Op::RED => {
            forbid(Mod::MMIO, TURING.has(target))?;
            forbid(Mod::CAST, inst.op == Op::ATOMG)?;
            let has_no_base = is_zero(0) || inst.src(0).is_absent();
            forbid_source(
                0,
                Problem::Kind,
                inst.op != Op::RED && has_no_base && !inst.src(Src::Descriptor).is_absent(),
            )
        }
        Op::TEX | Op::TLD | Op::TLD4 | Op::TXD | Op::TXQ => {
            let lacked: &[Mod] = match inst.op {
                Op::TLD => &[Mod::CUBE, Mod::ARRAY_CUBE],
                Op::TLD4 => &[Mod::Dim1, Mod::ARRAY_1D, Mod::Dim3],
                Op::TXD => &[Mod::Dim3, Mod::CUBE, Mod::ARRAY_CUBE],
                _ => &[],
            };
            forbid_source(1, Problem::Kind, inst.op == Op::TXD && (is_zero(1) || inst.src(1).is_absent()))?;
            forbid_named(Src::Handle, Problem::Kind, inst.src(Src::Handle).reg() == Some(Reg::URZ))?;
            lacked.iter().try_for_each(|&geometry| forbid(geometry, true))?;
            forbid_source(0, Problem::Kind, is_zero(0))
        }
        op if op.is(Family::SURFACE) => {
            forbid(Mod::PRIVATE, true)?;
            forbid(Mod::MMIO, inst.op == Op::SURED && TURING.has(target))?;
            forbid_source(0, Problem::Kind, is_zero(0))?;
            forbid_source(1, Problem::Kind, inst.src(1).reg().is_some_and(Reg::is_constant))
        }
        Op::BAR => {
            forbid(Mod::DEFER_BLOCKING, inst.has(Mod::ARV))?;
            let counts_all = inst.src(1).is_absent() || inst.src(1).imm() == Some(0);
            forbid_source(1, Problem::Kind, is_zero(1) || (counts_all && inst.has(Mod::ARV)))
        }
        Op::WARPSYNC => forbid(Mod::EXCLUSIVE, inst.src(0).file() != Some(sass::File::General)),
        Op::DEPBAR => forbid_source(
            0,
            Problem::Range,
            inst.src(0).imm().is_some_and(|number| number >= SCOREBOARDS.into()),
        ),
        Op::HMMA if TURING.has(target) => {
            forbid(Mod::STEP2, !inst.has(Mod::F32))?;
            forbid(Mod::STEP3, !inst.has(Mod::F32))
        }
        Op::HMMA | Op::IMMA | Op::BMMA | Op::DMMA if BEFORE_ADA.has(target) => {
            forbid_named(Src::Condition, Problem::Unexpected, !inst.src(Src::Condition).is_absent())
        }
        Op::BRA => forbid(Mod::ANY, !inst.has(Mod::U)),
        _ => Ok(()),
    }
}
