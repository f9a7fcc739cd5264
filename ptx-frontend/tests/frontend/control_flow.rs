//! SSA construction on random graphs, irreducible ones among them, against a direct run on registers.

use crate::{HEADER, kernel, module, try_module};
use ir::ssa::{SsaValue, Terminator};
use ir::{Op, Value};
use std::fmt::Write;

const REGISTERS: usize = 5;
const BRANCHES_RUN: usize = 60;

enum Step {
    Copy(usize, usize),
    Add(usize, usize, usize),
    Store(usize),
}

/// Each block runs its steps, and goes to `target` or falls through, as the next coin says.
struct Block {
    steps: Vec<Step>,
    target: usize,
}

fn random_program(random: &mut fastrand::Rng) -> Vec<Block> {
    let count = random.usize(1..12);
    let step = |random: &mut fastrand::Rng| {
        let [to, left, right] = [(); 3].map(|()| random.usize(..REGISTERS));
        match random.u8(..3) {
            0 => Step::Copy(to, left),
            1 => Step::Add(to, left, right),
            _ => Step::Store(left),
        }
    };
    (0..count)
        .map(|_| Block {
            steps: (0..random.u8(..4)).map(|_| step(random)).collect(),
            target: random.usize(..count),
        })
        .collect()
}

fn text(program: &[Block]) -> String {
    let mut text: String =
        (0..REGISTERS).map(|register| format!("mov.b32 %r{register}, {};\n", register + 1)).collect();
    text += "setp.ne.b64 %p0, %rd0, 0;\n";
    for (index, block) in program.iter().enumerate() {
        writeln!(text, "L{index}:").unwrap();
        for step in &block.steps {
            text += &match step {
                Step::Copy(to, from) => format!("mov.b32 %r{to}, %r{from};\n"),
                Step::Add(to, left, right) => format!("add.u32 %r{to}, %r{left}, %r{right};\n"),
                Step::Store(from) => format!("st.global.u32 [%rd0], %r{from};\n"),
            };
        }
        writeln!(text, "@%p0 bra L{};", block.target).unwrap();
    }
    text
}

fn run_on_registers(program: &[Block], coins: &[bool]) -> Vec<u32> {
    let mut registers: [u32; REGISTERS] = std::array::from_fn(|register| register as u32 + 1);
    let (mut stored, mut at, mut coins) = (Vec::new(), 0, coins.iter());
    while let Some(block) = program.get(at) {
        for step in &block.steps {
            match *step {
                Step::Copy(to, from) => registers[to] = registers[from],
                Step::Add(to, left, right) => registers[to] = registers[left].wrapping_add(registers[right]),
                Step::Store(from) => stored.push(registers[from]),
            }
        }
        let Some(&taken) = coins.next() else { break };
        at = if taken { block.target } else { at + 1 };
    }
    stored
}

fn run_on_values(function: &ir::Function, coins: &[bool]) -> Vec<u32> {
    let (mut values, mut stored) = (vec![0u32; function.values.count()], Vec::new());
    let get = |values: &[u32], value: Value| {
        value.index().map_or_else(|| function.values.bits(value).unwrap() as u32, |index| values[index])
    };
    let (mut block, mut coins) = (&function.body[ir::Block::ENTRY], coins.iter());
    loop {
        for inst in &block.insts {
            match (inst.op, inst.args()) {
                (Op::Add, &[left, right]) => {
                    values[inst.results()[0].index().unwrap()] =
                        get(&values, left).wrapping_add(get(&values, right))
                }
                (Op::Store(_), &[_, data]) => stored.push(get(&values, data)),
                _ => {}
            }
        }
        let edge = match &block.terminator {
            Terminator::Jump(edge) => edge,
            Terminator::Branch(_, edges) if coins.len() > 0 => {
                &edges[usize::from(coins.next() == Some(&false))]
            }
            _ => return stored,
        };
        let passed: Vec<u32> = edge.args.iter().map(|&arg| get(&values, arg)).collect();
        block = &function.body[edge.target];
        block.params.iter().zip(passed).for_each(|(param, value)| values[param.index().unwrap()] = value);
    }
}

#[test]
fn values_follow_registers_through_any_graph() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let program = random_program(&mut random);
        let module = module(&kernel(&text(&program)));
        for _ in 0..4 {
            let coins: Vec<bool> = (0..BRANCHES_RUN).map(|_| random.bool()).collect();
            let function = module.functions.values().next().unwrap();
            assert_eq!(
                run_on_values(function, &coins),
                run_on_registers(&program, &coins),
                "seed {seed}\n{function}"
            );
        }
    }
}

#[test]
fn a_register_that_is_dead_at_a_join_gets_no_parameter() {
    let body = "setp.eq.b64 %p0, %rd0, 0; mov.b32 %r0, 1; mov.b32 %r1, 1; @%p0 bra join; mov.b32 %r0, 2; mov.b32 %r1, 2;
                join: st.global.u32 [%rd0], %r1;";
    let module = module(&kernel(body));
    let blocks = &module.functions.values().next().unwrap().body.blocks;
    assert_eq!(blocks.values().map(|block| block.params.len()).sum::<usize>(), 1);
}

#[test]
fn a_long_chain_of_blocks_needs_no_deep_stack() {
    let links: String =
        (0..20_000).map(|link| format!("@%p0 bra L{link}; add.u32 %r0, %r0, 1; L{link}:\n")).collect();
    let module = module(&kernel(&format!(
        "setp.eq.b64 %p0, %rd0, 0; mov.b32 %r0, 0;\n{links}st.global.u32 [%rd0], %r0;"
    )));
    assert_eq!(module.functions.values().next().unwrap().body.blocks.len(), 40_001);
}

#[test]
fn loops_may_nest_a_thousand_deep() {
    let nest = |depth: usize| {
        let heads: String = (0..depth).map(|level| format!("L{level}: add.u32 %r0, %r0, 1;\n")).collect();
        let tails: String = (0..depth).rev().map(|level| format!("@%p0 bra L{level};\n")).collect();
        format!("{HEADER}{}", kernel(&format!("setp.eq.b64 %p0, %rd0, 0; mov.b32 %r0, 0;\n{heads}{tails}")))
    };
    let module = try_module(&[&nest(1000)]).unwrap();
    let blocks = &module.functions.values().next().unwrap().body.blocks;
    assert_eq!(blocks.values().map(|block| block.params.len()).sum::<usize>(), 1000);
    let source = nest(1001);
    let found = &try_module(&[&source]).unwrap_err()[0];
    assert_eq!(found.message, "Loops nest more than 1000 deep");
    assert!(source.lines().nth(found.line as usize - 1).unwrap().starts_with("L1000:"));
}
