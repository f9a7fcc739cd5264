//! Clears two registers with one `CS2R` where a block clears many, as before guarded loads.

use sass::latency::Class;
use sass::{File, Inst, Kind, Op, Reg, SpecialReg, Target};

#[inline]
fn cleared(inst: &Inst) -> Option<Reg> {
    let is_zero = || inst.src(0).reg() == Some(Reg::RZ) || inst.src(0).imm() == Some(0);
    let clears = inst.op == Op::MOV && inst.guard().is_none() && is_zero();
    clears.then(|| inst.dst(0).reg()).flatten().filter(|reg| !reg.is_constant())
}

/// A pair has the longer latency, which only a run of `min_moves` makes up for.
pub fn pair(insts: &mut Vec<Inst>, target: Target, min_moves: usize) {
    if insts.iter().filter(|inst| cleared(inst).is_some()).count() < min_moves {
        return;
    }
    // The move that cleared each register, while nothing else has touched it.
    const NONE: [Option<u32>; 256] = [None; 256];
    let mut moves = NONE;
    let mut is_dropped = vec![false; insts.len()];
    for (place, inst) in insts.iter_mut().enumerate() {
        let Some(number) = cleared(inst).map(Reg::number) else {
            if matches!(Class::of(inst, target), Class::Control | Class::GroupArrive) {
                moves = NONE;
            }
            let general = inst.defs().iter().chain(inst.uses()).filter(|reg| reg.file() == File::General);
            general.for_each(|reg| moves[reg.number() as usize] = None);
            continue;
        };
        let partner = moves[number as usize ^ 1].take();
        moves[number as usize] = partner.is_none().then_some(place as u32);
        if let Some(partner) = partner {
            is_dropped[partner as usize] = true;
            let pair = [number & !1, number | 1].map(|number| Reg::physical(File::General, number));
            *inst = Inst::new(Op::CS2R).with_dst(pair).with_src(Kind::Special(SpecialReg::ZERO)).at(inst.pos);
        }
    }
    let mut is_dropped = is_dropped.into_iter();
    insts.retain(|_| is_dropped.next() == Some(false));
}
