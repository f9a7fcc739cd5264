//! Replaces the operations that the hardware lacks with routines written in PTX.
//!
//! Needs nothing, but division by a constant is best simplified first. Afterwards no `Div`, `Rem`, or
//! correctly rounded division, reciprocal or root is left. A routine's fast path stands in place of the
//! operation, open to later passes; its slow path is a function appended to the module, called from a
//! cold block. Only the routines that a module uses are parsed.

pub(crate) mod collectives;
mod splice;
mod template;

use ir::{
    FloatFlags, FloatFormat, FloatMode, FloatOp, Function, FunctionId, Inst, Module, Op, Pos, Rounding, Sign,
    Type, Unsupported, Values,
};

use template::{Routine, Source};

/// A routine's fast path, ready to be copied.
struct FastPath {
    routine: Routine,
    function: Function,
    slow_path: Option<FunctionId>,
}

pub(crate) fn expand(module: &mut Module, sm: u32) -> Result<(), Unsupported> {
    let mut needed: Vec<(Routine, Pos)> = Vec::new();
    let mut users = Vec::new();
    for (id, function) in &module.functions {
        for inst in function.body.blocks.values().flat_map(|block| &block.insts) {
            let Some(routine) = routine_for(inst, &function.values) else { continue };
            if needed.iter().all(|(known, _)| *known != routine) {
                needed.push((routine, inst.pos));
            }
            if users.last() != Some(&id) {
                users.push(id);
            }
        }
    }
    let first_appended = module.functions.len();
    let fast_paths = needed.into_iter().map(|(routine, pos)| link(module, first_appended, routine, pos, sm));
    let fast_paths = fast_paths.collect::<Result<Vec<_>, _>>()?;
    for id in users {
        splice::replace(&mut module.functions[id], |inst, values| {
            let routine = routine_for(inst, values)?;
            fast_paths.iter().find(|path| path.routine == routine)
        });
    }
    Ok(())
}

/// Translates a routine, and appends its slow path unless another routine has brought the same one.
/// The slow path takes the position of its first use, the only kind of position that means something.
fn link(
    module: &mut Module,
    first_appended: usize,
    routine: Routine,
    pos: Pos,
    sm: u32,
) -> Result<FastPath, Unsupported> {
    let (function, slow_path) = routine.translate(sm).map_err(|message| Unsupported::new(pos, message))?;
    let slow_path = slow_path.map(|mut slow_path| {
        let mut appended = module.functions.iter().skip(first_appended);
        appended.find(|(_, known)| known.name == slow_path.name).map(|(id, _)| id).unwrap_or_else(|| {
            (slow_path.pos, slow_path.is_arithmetic) = (pos, true);
            for block in slow_path.body.blocks.values_mut() {
                block.end_pos = pos;
                block.insts.iter_mut().for_each(|inst| inst.pos = pos);
            }
            module.functions.push(slow_path)
        })
    });
    Ok(FastPath { routine, function, slow_path })
}

/// The routine takes the last of the instruction's arguments, as many as it has parameters.
#[inline]
fn routine_for(inst: &Inst, values: &Values) -> Option<Routine> {
    match inst.op {
        Op::Div(sign) | Op::Rem(sign) => {
            let wide = values.ty(inst.results()[0]) == Type::B64;
            let source = if wide { Source::DivB64 } else { Source::DivB32 };
            let remainder = matches!(inst.op, Op::Rem(_));
            Some(Routine { signed: sign == Sign::Signed, remainder, ..Routine::new(source, "divide") })
        }
        Op::Float(op, mode) => float_routine(op, mode, values.bits(inst.args()[0])),
        _ => None,
    }
}

fn float_routine(op: FloatOp, mode: FloatMode, first_arg: Option<u64>) -> Option<Routine> {
    let flushes = mode.flags.contains(FloatFlags::FTZ);
    let (division, root, one) = match mode.format {
        FloatFormat::F32 => (Source::DivF32, Source::SqrtF32, 1f32.to_bits().into()),
        FloatFormat::F64 => (Source::DivF64, Source::SqrtF64, 1f64.to_bits()),
        _ => return None,
    };
    let routine = match op {
        FloatOp::Div if first_arg != Some(one) => Routine::new(division, "divide"),
        FloatOp::Div | FloatOp::Rcp => Routine::new(division, "reciprocal"),
        FloatOp::Sqrt => Routine::new(root, "square_root"),
        FloatOp::RsqrtApprox if mode.format == FloatFormat::F64 && !flushes => {
            return Some(Routine {
                inverse: true,
                rounding: Rounding::NearestEven,
                ..Routine::new(root, "square_root")
            });
        }
        _ => return None,
    };
    Some(Routine { rounding: mode.rounding, ftz: flushes && mode.format == FloatFormat::F32, ..routine })
}
