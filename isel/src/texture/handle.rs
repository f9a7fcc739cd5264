//! Gives a texture or surface instruction its handle.
//!
//! Up to sm_89 that is a general register. sm_90 wants a uniform one, so where lanes may differ in the
//! handle, the instruction runs in a loop, once for each distinct handle. All lanes go round it together.

use ir::Value;
use ir::ssa::{Edge, Terminator};
use sass::{Family, File, Inst, Mod, Op, Operand, Reg, Src};

use crate::lut::{A, B};
use crate::operands::{build, srcs};
use crate::selector::{Selector, guard_of};
use crate::word::Word;

impl Selector<'_> {
    /// The handle, if it is to be in a general register.
    pub(super) fn general_handle(&self, handle: Value) -> Option<Word> {
        (!self.target.has_uniform_texture_handles()).then(|| self.word(handle))
    }

    /// Coordinates in registers. An undefined word alone would become RZ, which the hardware does not take.
    pub(super) fn coordinate_tuple(&mut self, words: &[Word], original: &ir::Inst) -> Operand {
        let is_defined =
            |&arg: &Value| arg.is_constant() || self.def(arg).is_some_and(|def| def.op != ir::Op::Undefined);
        match *words {
            [] => Operand::ABSENT,
            [word] if !original.args().iter().all(is_defined) => {
                self.compute(Op::MOV, &[], srcs![word]).into()
            }
            _ => self.tuple(words),
        }
    }

    /// Emits `inst`, which is complete but for a uniform handle.
    pub(super) fn emit_with_handle(&mut self, mut inst: Inst, handle: Value) {
        if self.general_handle(handle).is_some() {
            return self.emit(inst);
        }
        let is_uniform = !matches!(self.word(handle), Word::Reg(_)) || self.convergence.is_uniform(handle);
        let handle = self.virtual_reg(self.word(handle));
        if is_uniform {
            self.give_uniform_handle(&mut inst, handle, None);
            return self.emit(inst);
        }
        // The results of the lanes that have had their turn go round the loop.
        let results: Vec<Reg> = inst.defs().iter().copied().filter(|def| def.is_virtual()).collect();
        let kept: Vec<Reg> = inst
            .defs()
            .iter()
            .map(|&def| if def.is_virtual() { self.fresh(def.file()) } else { def })
            .collect();
        let mut initial = vec![self.virtual_reg(Word::TRUE)];
        for result in &results {
            let undefined = self.fresh(result.file());
            self.op(Op::UNDEF, &[], &srcs![undefined], []);
            initial.push(undefined);
        }
        let (body, after, waits) = (self.new_piece(), self.new_piece(), self.fresh(File::Predicate));
        self.out.body[body].params =
            [waits].into_iter().chain(kept.iter().copied().filter(|reg| reg.is_virtual())).collect();
        self.end_piece(Terminator::Jump(Edge { target: body, args: initial }));
        self.piece = body;

        let chosen = self.give_uniform_handle(&mut inst, handle, Some(waits));
        let has_turn = self.test(Op::ISETP, &[Mod::EQ, Mod::AND], srcs![handle, chosen, waits]);
        inst.set_guard(Some(guard_of(has_turn.into())));
        inst.set_kept(&kept);
        self.emit(inst);
        let still_waits = self.predicate_logic(A & !B, [waits.into(), has_turn.into(), Word::TRUE]);
        let waiting_lanes = self.ballot(still_waits.into());
        let any_waits = self.test(Op::ISETP, &[Mod::NE, Mod::AND], srcs![waiting_lanes, Reg::RZ, Reg::PT]);
        let again = Edge { target: body, args: [still_waits].into_iter().chain(results).collect() };
        self.end_piece(Terminator::Branch(any_waits, [again, Edge::to(after)]));
        self.piece = after;
    }

    /// Takes the handle from a lane, one `among` these if given, and returns its uniform register.
    fn give_uniform_handle(&mut self, inst: &mut Inst, handle: Reg, among: Option<Reg>) -> Reg {
        let uniform = self.fresh(File::Uniform);
        let mut transfer = build(Op::R2UR, &[], &srcs![uniform], &srcs![handle]);
        transfer.set_guard(among.map(|lanes| guard_of(lanes.into())));
        self.emit(transfer);
        if inst.op.is(Family::SURFACE) {
            inst.set_src(Src::Handle, Operand::from(uniform).borrowed());
        } else {
            // The second word would name a separate sampler.
            let (zero, sampler) = (self.virtual_reg(Word::ZERO), self.fresh(File::Uniform));
            self.op(Op::R2UR, &[], &srcs![sampler], srcs![zero]);
            inst.set_src(Src::Handle, Operand::from([uniform, sampler]).borrowed());
        }
        uniform
    }
}
