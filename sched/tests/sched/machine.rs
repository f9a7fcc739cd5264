//! A toy machine: each operation mixes its inputs into its results, and shared memory is real.

use std::collections::BTreeMap;

use ir::ssa::{Block, Terminator};
use sass::latency::{Class, Latencies, Queue, Read};
use sass::{Code, Function, Inst, Kind, Op, Reg, Target};

const HALF_ONES: u32 = 0x3c00_3c00;

#[derive(Default)]
struct Machine {
    regs: BTreeMap<Reg, u32>,
    memory: Memory,
}

pub type Memory = BTreeMap<u32, u32>;

impl Machine {
    fn get(&self, reg: Reg) -> u32 {
        let initial = if reg.is_constant() { u32::from(reg == Reg::PT) } else { reg.number() };
        self.regs.get(&reg).copied().unwrap_or(initial)
    }

    fn passes(&self, inst: &Inst) -> bool {
        inst.guard().is_none_or(|guard| (self.get(guard.predicate) & 1 == 1) != guard.negated)
    }

    fn execute(&mut self, inst: &Inst) {
        if !self.passes(inst) {
            return;
        }
        let source = |index: usize| {
            inst.src(index).reg().map(|reg| self.get(reg)).or(inst.src(index).imm()).unwrap_or(0)
        };
        // Few addresses, so that accesses through different registers often meet.
        let address = source(0) % 4 * 4 + source(2);
        let result = match inst.op {
            Op::STS => {
                self.memory.insert(address, source(3));
                return;
            }
            Op::LDS => self.memory.get(&address).copied().unwrap_or(0),
            Op::MOV => source(0),
            Op::IMAD => source(0).wrapping_mul(source(1)).wrapping_add(source(2)),
            Op::HADD2 => source(0).wrapping_add(source(1)),
            Op::HFMA2 if source(1) == HALF_ONES => source(0).wrapping_add(source(2)),
            Op::ISETP => u32::from(source(0) != source(1)),
            _ => (inst.srcs().flat_map(|src| src.regs)).fold(inst.op as u32, |mixed, &reg| {
                (mixed ^ self.get(reg)).wrapping_mul(0x9e37_79b1).rotate_left(13)
            }),
        };
        for (&reg, index) in inst.defs().iter().filter(|reg| !reg.is_constant()).zip(0..) {
            self.regs.insert(reg, result.wrapping_add(index));
        }
    }
}

pub fn run_blocks(function: &Function) -> Memory {
    let (mut machine, mut block) = (Machine::default(), Block::ENTRY);
    loop {
        function.body[block].insts.iter().for_each(|inst| machine.execute(inst));
        block = match &function.body[block].terminator {
            Terminator::Jump(edge) => edge.target,
            Terminator::Branch(predicate, edges) => {
                edges[usize::from(machine.get(*predicate) & 1 == 0)].target
            }
            _ => return machine.memory,
        };
    }
}

struct Use {
    reg: Reg,
    class: Class,
    queue: Option<Queue>,
    time: u32,
    is_write: bool,
    /// A decoupled use lasts until a wait for one of these.
    scoreboards: Option<u8>,
}

/// Panics if an instruction issues while an earlier one could still be using its registers.
pub fn run_code(code: &Code, target: Target) -> Memory {
    let latencies = Latencies::new(target);
    let (mut machine, mut place, mut now) = (Machine::default(), 0, 0);
    let mut history: Vec<Use> = Vec::new();
    loop {
        let inst = &code.insts[place];
        let (class, queue, control) = (latencies.class(inst), latencies.queue(inst.op), inst.control);
        for earlier in history
            .iter_mut()
            .filter(|earlier| earlier.scoreboards.is_some_and(|mask| mask & control.wait != 0))
        {
            assert!(now - earlier.time >= 2, "{place} waits for a scoreboard before it is counted up");
            earlier.scoreboards = None;
        }
        history.retain(|earlier| earlier.scoreboards.is_some() || now - earlier.time < 64);
        for earlier in &history {
            let (reads, writes) = (inst.uses().contains(&earlier.reg), inst.defs().contains(&earlier.reg));
            let is_guard = inst.guard().is_some_and(|guard| guard.predicate == earlier.reg);
            let (file, read) = (earlier.reg.file(), if is_guard { Read::Early } else { Read::Operand });
            let distance = match earlier.is_write {
                true if reads => latencies.read_after_write(earlier.class, file, class, read),
                true if writes => latencies.write_after_write(earlier.class, file, class),
                false if writes => latencies.write_after_read(earlier.class, file, class),
                _ => continue,
            };
            let in_order = !earlier.is_write && queue.is_some() && queue == earlier.queue;
            assert!(earlier.scoreboards.is_none() || in_order, "{place} does not wait for {}", earlier.reg);
            assert!(now - earlier.time >= distance, "{place} comes too soon for {}", earlier.reg);
        }
        history.retain(|earlier| !inst.defs().contains(&earlier.reg));
        let bit = |scoreboard: Option<u8>| scoreboard.map_or(0, |number| 1 << number);
        let (on_write, on_read) = (bit(control.write_scoreboard), bit(control.read_scoreboard));
        let uses = inst.uses().iter().map(|&reg| (reg, false, on_write | on_read));
        for (reg, is_write, mask) in uses.chain(inst.defs().iter().map(|&reg| (reg, true, on_write))) {
            let is_late = latencies.is_decoupled(class) && (is_write || !reg.file().is_predicate());
            if !reg.is_constant() {
                history.push(Use {
                    reg,
                    class,
                    queue,
                    time: now,
                    is_write,
                    scoreboards: is_late.then_some(mask),
                });
            }
        }
        assert!((1..=11).contains(&control.stall) || (control.stall <= 15 && control.yields));
        now += u32::from(control.stall);
        place += 1;
        match (inst.op, inst.src(0).kind) {
            (Op::EXIT, _) if machine.passes(inst) => return machine.memory,
            (Op::BRA, Kind::Code(offset)) if machine.passes(inst) => place = offset as usize / 16,
            _ => machine.execute(inst),
        }
    }
}
