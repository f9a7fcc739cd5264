//! Checks an allocation against the function that it was made from. Shares no logic with the allocator.
//!
//! Both are run symbolically along the same paths, which between them take every edge that they can
//! reach. Each register and stack word holds a token that stands for how its value was computed. The
//! two runs must hand the same tokens to every instruction that has an effect, to every branch, call
//! and return. Calls destroy what they may, and a return must find the rest as it was.

mod machine;
mod paths;
mod semantics;

use std::borrow::Cow;

use sass::occupancy::{HIDDEN_REGISTERS, MIN_REGISTER_LIMIT};
use sass::{Family, File, Function, Inst, Kind, Op, Src};

use self::machine::{Allocated, Original};
use self::paths::Chooser;
use crate::{Allocation, Request};

const MAX_PATHS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// A path leaves each loop after a few rounds.
    Routine,
    Thorough,
}

pub fn check(
    before: &Function,
    after: &Function,
    request: &Request<'_>,
    allocation: &Allocation,
    effort: Effort,
) -> Result<(), String> {
    // Allocation starts with the same cuts, which add blocks and change no meaning.
    let mut before = Cow::Borrowed(before);
    if sass::budgets::is_warp_specialised(&before) {
        crate::budgets::split_blocks(before.to_mut());
    }
    let before = &*before;
    check_form(before, after, request, allocation)?;
    let mut chooser = Chooser::new(&before.body, effort);
    let frame = Allocated::frame_address(after);
    for number in 0..MAX_PATHS {
        let path = chooser.path();
        let events = Original::run(before, &path, frame, number as u64);
        Allocated::run(before, after, request, allocation, &path, &events, number as u64)?;
        if number >= 2 && chooser.is_done() {
            break;
        }
    }
    Ok(())
}

fn check_form(
    before: &Function,
    after: &Function,
    request: &Request<'_>,
    allocation: &Allocation,
) -> Result<(), String> {
    if allocation.register_count > request.limit.max(MIN_REGISTER_LIMIT) {
        return Err(format!("{} registers exceed the limit of {}", allocation.register_count, request.limit));
    }
    // The descriptor is always loaded with the value that it already has.
    let writes_uniform = |inst: &&Inst| {
        inst.op != Op::ULDC && inst.defs().iter().any(|def| def.file().is_uniform() && !def.is_constant())
    };
    let all_insts = after.body.blocks.values().flat_map(|data| &data.insts);
    let granted = all_insts.filter(|inst| inst.op == Op::USETMAXREG).map(|inst| inst.immediate(Src::Count));
    let end = granted.fold(allocation.register_count, u32::max) - HIDDEN_REGISTERS;
    for (block, data) in after.body.blocks.iter() {
        let fail = |problem: &str| Err(format!("{block}: {problem}"));
        if !data.params.is_empty() || data.terminator.edges().iter().any(|edge| !edge.args.is_empty()) {
            return fail("parameters or arguments remain");
        }
        let allowed =
            before.body.blocks.get(block).map_or(0, |data| data.insts.iter().filter(writes_uniform).count());
        if data.divergent && allowed == 0 && data.insts.iter().any(|inst| writes_uniform(&inst)) {
            return fail("a uniform register is written in divergent code");
        }
        for inst in &data.insts {
            let regs = || inst.defs().iter().chain(inst.uses());
            if inst.op.is(Family::PSEUDO) || regs().any(|reg| reg.is_virtual()) {
                return fail("a pseudo-operation or a virtual register remains");
            }

            if regs().any(|reg| reg.file() == File::General && !reg.is_constant() && reg.number() >= end) {
                return fail("a register lies above the declared count");
            }
            for tuple in inst.dsts().chain(inst.srcs()).filter(|it| it.kind == Kind::Reg && it.regs.len() > 1)
            {
                let first = tuple.regs[0].number();
                let is_run = (first..)
                    .zip(tuple.regs)
                    .all(|(number, reg)| reg.number() == number && !reg.is_constant());
                if !is_run || first % tuple.regs.len().next_power_of_two().min(8) as u32 != 0 {
                    return fail(&format!("{:?} is not an aligned tuple", tuple.regs));
                }
            }
        }
    }
    Ok(())
}
