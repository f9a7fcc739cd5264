use ir::Effects;
use ir::ssa::{Edge, Terminator};
use sass::{File, Op, Reg};
use warpas_regalloc::Effort;

use crate::builder::Builder;
use crate::{allocated, generate, with_request};

/// `WARPAS_SEEDS` asks for a longer run.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("WARPAS_SEEDS").ok().and_then(|count| count.parse().ok()).unwrap_or(250)
}

#[test]
fn random_functions_keep_their_meaning_under_any_limit() {
    let mut spilling = 0;
    for seed in seeds() {
        let function = generate::function(seed);
        for limit in [24, 33 + seed as u32 % 40, 255] {
            spilling += u32::from(allocated(&function, limit, seed % 2 == 0).1.spill_load_bytes > 0);
        }
    }
    assert!(spilling > 100, "only {spilling} allocations spilled");
}

#[test]
fn the_checker_sees_a_wrong_register() {
    let (mut tried, mut caught) = (0, 0);
    for seed in 0..100 {
        let original = generate::function(seed);
        let (mut function, allocation) = allocated(&original, 32, true);
        let mut insts = function.body.blocks.values_mut().flat_map(|data| &mut data.insts);
        let is_scalar_load =
            |inst: &sass::Inst| inst.op == Op::LDS && inst.effects().contains(Effects::READS_SHARED);
        let Some(load) = insts.find(|inst| is_scalar_load(inst)) else { continue };
        let address = &mut load.uses_mut()[0];
        *address = Reg::physical(File::General, if address.number() == 2 { 3 } else { 2 });
        tried += 1;
        caught += u32::from(
            with_request(32, true, |request| {
                warpas_regalloc::check(&original, &function, request, &allocation, Effort::Thorough)
            })
            .is_err(),
        );
    }
    // The rest read an undefined value, or a register that holds the same one.
    assert!(tried > 80 && caught * 10 >= tried * 7, "{caught} of {tried}");
}

#[test]
fn the_routine_check_reaches_every_level_of_a_deep_nest() {
    const DEPTH: usize = 100;
    fn nest(builder: &mut Builder, depth: usize) {
        let initial = builder.load(1);
        builder.repeat(initial, |builder, carried| {
            if depth > 1 {
                nest(builder, depth - 1);
            }
            builder.store(carried, 1);
            builder.load(1)
        });
    }
    let mut builder = Builder::new();
    nest(&mut builder, DEPTH);
    let (right, allocation) = allocated(&builder.function, 32, false);
    let is_wrong = |function: &sass::Function| {
        with_request(32, false, |request| {
            warpas_regalloc::check(&builder.function, function, request, &allocation, Effort::Routine)
                .is_err()
        })
    };
    assert!(!is_wrong(&right));
    for level in 0..DEPTH {
        let mut function = right.clone();
        let insts = function.body.blocks.values_mut().flat_map(|data| &mut data.insts);
        let data = &mut insts.filter(|inst| inst.op == Op::STS).nth(level).unwrap().uses_mut()[1];
        *data = Reg::physical(File::General, if data.number() == 2 { 3 } else { 2 });
        assert!(is_wrong(&function), "level {level}");
    }
}

#[test]
fn the_routine_check_repeats_a_loop_whose_deep_nest_can_be_skipped() {
    fn nest(builder: &mut Builder, depth: usize) -> ir::Block {
        let (initial, mut latch) = (builder.load(1), builder.block);
        builder.repeat(initial, |builder, carried| {
            builder.store(carried, 1);
            if depth > 1 {
                let ((inner, _), (after, _)) = (builder.add_block(0), builder.add_block(0));
                builder.end(Terminator::Branch(Reg::PT, [inner, after].map(Edge::to)), inner);
                nest(builder, depth - 1);
                builder.end(Terminator::Jump(Edge::to(after)), after);
            }
            latch = builder.block;
            builder.load(1)
        });
        latch
    }
    let mut builder = Builder::new();
    let latch = nest(&mut builder, 16);
    let (mut function, allocation) = allocated(&builder.function, 32, false);
    // Only the outermost loop's second round reads this.
    let load = function.body[latch].insts.iter_mut().find(|inst| inst.op == Op::LDS).unwrap();
    load.defs_mut()[0] = Reg::physical(File::General, 20);
    let verdict = with_request(32, false, |request| {
        warpas_regalloc::check(&builder.function, &function, request, &allocation, Effort::Routine)
    });
    assert!(verdict.is_err());
}
