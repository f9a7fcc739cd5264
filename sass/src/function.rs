//! A function in the machine language: as a graph of blocks, and as finished code.

use cranelift_entity::PrimaryMap;
use ir::ssa::{Body, Loops, USUAL_TRIPS};
use ir::{CallSite, CallSiteId, FunctionKind, Pos, Signature};
use rustc_hash::FxHashMap;

use crate::{File, Inst, Kind, Operand, Reference, Reg, Target};

/// In SSA form until allocation, which removes block parameters and edge arguments.
///
/// Jumps, branches and exits are terminators, and become instructions when the blocks are laid out.
/// A device function's arguments are the parameters of its entry block and its results are those of
/// `Return`, one general register for each 32-bit word. A `Switch` is on a general register.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub pos: Pos,
    pub target: Target,
    pub kind: FunctionKind,
    pub signature: Signature,
    pub body: Body<Inst>,
    pub virtuals: VirtualRegs,
    /// The stack slots are at `[SP, SP + frame_bytes)`; allocation adds what it needs.
    pub frame_bytes: u32,
    pub frame_align: u32,
    /// In a function with `alloca`, the offset of the slot that says where the stack ends. The word at that
    /// end holds the frame's address, so a call moves the stack pointer there and back with two loads.
    pub stack_end_slot: Option<u32>,
    pub calls: PrimaryMap<CallSiteId, CallSite>,
    /// Only [`refer`](Self::refer) adds to them.
    pub references: Vec<Reference>,
    reference_indices: FxHashMap<Reference, u32>,
}

impl Function {
    pub fn new(name: String, target: Target, kind: FunctionKind) -> Self {
        Self {
            name,
            pos: Pos::default(),
            target,
            kind,
            signature: Signature::default(),
            body: Body::default(),
            virtuals: VirtualRegs::default(),
            frame_bytes: 0,
            frame_align: 1,
            stack_end_slot: None,
            calls: PrimaryMap::new(),
            references: Vec::new(),
            reference_indices: FxHashMap::default(),
        }
    }

    /// How often a block is assumed to run: never if it is cold, and eight times for each loop around it, unless
    /// the innermost one's trips are known. A light loop counts as an eighth of what is around it.
    pub fn frequency(&self, loops: &Loops, block: ir::Block) -> f32 {
        let data = &self.body[block];
        let trips = loops.innermost(block).map_or(USUAL_TRIPS, |id| self.body[loops.loops[id].header].trips);
        let share = if data.light { 1.0 / 64.0 } else { f32::from(trips) / f32::from(USUAL_TRIPS) };
        if data.cold { 0.0 } else { share * (1 << (3 * loops.depth(block).min(4))) as f32 }
    }

    /// The operand that stands for `reference`.
    pub fn refer(&mut self, reference: Reference) -> Operand {
        let index = *self.reference_indices.entry(reference).or_insert_with(|| {
            self.references.push(reference);
            self.references.len() as u32 - 1
        });
        Kind::Reference(index).into()
    }
}

#[derive(Clone, Debug, Default)]
pub struct VirtualRegs {
    count: u32,
}

impl VirtualRegs {
    #[inline]
    pub fn fresh(&mut self, file: File) -> Reg {
        self.count += 1;
        Reg::new_virtual(file, self.count - 1)
    }

    /// The length of a table indexed by [`Reg::number`].
    pub fn count(&self) -> usize {
        self.count as usize
    }
}

/// Scheduled instructions, 16 bytes each. `Kind::Code` operands count from the first of them.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub insts: Vec<Inst>,
    pub references: Vec<Reference>,
    /// The byte offsets that each indirect branch can reach, by index value.
    pub jump_tables: Vec<Vec<u32>>,
}
