//! What makes allocated code fast, on small functions whose best allocation is known.

use ir::ssa::{BlockData, Edge, Terminator};
use ir::{Block, FunctionKind};
use sass::{File, Function, Inst, Mod, Op, Reg};

use crate::builder::Builder;
use crate::{allocated, listing};

/// The callees that the requests know.
const LEAF: u32 = 0;
const CONVENTIONAL: u32 = 1;
const EXTERNAL: u32 = 2;

fn ops(function: &Function, block: u32) -> Vec<Op> {
    function.body[Block::from_u32(block)].insts.iter().map(|inst| inst.op).collect()
}

#[test]
fn matrix_accumulators_stay_in_place_with_every_register_taken() {
    let mut builder = Builder::new();
    let sums = builder.repeat(vec![Reg::RZ; 240], |builder, sums| {
        let (left, right) = (builder.load(4), builder.load(2));
        sums.chunks(4).flat_map(|sum| builder.compute(Op::HMMA, 4, &[&left, &right, sum])).collect()
    });
    builder.store(&sums, 2);
    let (function, allocation) = allocated(&builder.function, 255, false);
    assert_eq!((allocation.copies_in_loops, allocation.frame_bytes), (0, 0), "{}", listing(&function));
}

#[test]
fn an_outer_product_has_no_bank_conflict() {
    let mut builder = Builder::new();
    let sums = builder.repeat(vec![Reg::RZ; 16], |builder, sums| {
        (0..4).fold(sums.to_vec(), |sums, _| {
            let (left, right) = (builder.load(4), builder.load(4));
            (0..16)
                .flat_map(|at| {
                    builder.compute(Op::FFMA, 1, &[&[left[at / 4]], &[right[at % 4]], &[sums[at]]])
                })
                .collect()
        })
    });
    builder.store(&sums, 4);
    let (function, allocation) = allocated(&builder.function, 255, false);
    let products = function.body[Block::from_u32(1)].insts.iter().filter(|inst| inst.op == Op::FFMA);
    // The first of each row reads three registers, so two of them must share a bank.
    let mut products = products.enumerate().filter(|(at, _)| at % 4 != 0).map(|(_, inst)| inst);
    assert!(
        products.all(|inst| (inst.uses()[1].number() + inst.uses()[2].number()) % 2 == 1),
        "{}",
        listing(&function)
    );
    assert_eq!(allocation.copies_in_loops, 0);
}

#[test]
fn invariants_take_the_bank_that_their_readers_leave_free() {
    let mut builder = Builder::new();
    let terms = builder.loads(6);
    let sums = builder.repeat(vec![Reg::RZ; 6], |builder, sums| {
        let product = builder.compute(Op::FMUL, 1, &[&[sums[0]], &[sums[1]]]);
        let add = |builder: &mut Builder, first: Reg, second: Reg| {
            builder.compute(Op::FADD, 1, &[&[first], &[second]])
        };
        terms
            .iter()
            .enumerate()
            .flat_map(|(at, &term)| {
                if at % 2 == 0 { add(builder, term, product[0]) } else { add(builder, product[0], term) }
            })
            .collect()
    });
    builder.store(&sums, 1);
    let (function, _) = allocated(&builder.function, 255, false);
    let mut additions = function.body[Block::from_u32(1)].insts.iter().filter(|inst| inst.op == Op::FADD);
    assert!(
        additions.all(|inst| (inst.uses()[0].number() + inst.uses()[1].number()) % 2 == 1),
        "{}",
        listing(&function)
    );
}

#[test]
fn values_that_a_loop_does_not_use_are_spilled_outside_it_in_wide_accesses() {
    let mut builder = Builder::new();
    let idle: Vec<Reg> = (0..10).flat_map(|_| builder.load(4)).collect();
    let sums = builder.repeat(vec![Reg::RZ; 24], |builder, sums| {
        sums.iter().flat_map(|&sum| builder.compute(Op::FADD, 1, &[&[sum], &[sum]])).collect()
    });
    builder.store(&sums, 1);
    builder.store(&idle, 4);
    let (function, allocation) = allocated(&builder.function, 32, false);
    assert_eq!(ops(&function, 1), [Op::FADD; 24]);
    let wide = allocation.spills.iter().filter(|spill| spill.bytes == 16).count();
    assert!(wide >= 18, "{}", listing(&function));
}

#[test]
fn constants_are_made_again_to_reach_the_goal() {
    let mut builder = Builder::new();
    let constants = builder.values(50);
    (1..)
        .zip(&constants)
        .for_each(|(bits, &value)| builder.push(Inst::new(Op::MOV).with_dst(value).with_src(bits)));
    builder.repeat(Vec::new(), |builder, _| {
        builder.store(&constants, 1);
        Vec::new()
    });
    let (_, allocation) = allocated(&builder.function, 255, false);
    assert_eq!((allocation.register_count <= 32, allocation.frame_bytes), (true, 0));
}

#[test]
fn a_cold_call_costs_the_other_path_nothing() {
    let mut builder = Builder::new();
    let live = builder.loads(28);
    let ((slow, _), (join, _)) = (builder.add_block(0), builder.add_block(0));
    builder.function.body[slow].cold = true;
    builder.end(Terminator::Branch(Reg::PT, [Edge::to(join), Edge::to(slow)]), slow);
    builder.call(LEAF);
    builder.end(Terminator::Jump(Edge::to(join)), join);
    builder.store(&live, 1);
    let (function, allocation) = allocated(&builder.function, 255, false);
    // The callee changes twelve registers, and the values avoid them all.
    assert_eq!((allocation.register_count, allocation.frame_bytes, allocation.copies), (43, 0, 0));
    assert_eq!(ops(&function, 0)[1..], [Op::LDS; 28]);
    assert_eq!(ops(&function, 2), [Op::STS; 28]);
    let (function, allocation) = allocated(&builder.function, 32, false);
    assert_eq!((allocation.spill_store_bytes, ops(&function, 2)), (4 * 11, vec![Op::STS; 28]));
}

#[test]
fn predicates_share_one_register_across_a_call() {
    let mut builder = Builder::new();
    let tests: Vec<Reg> = (0..7).map(|_| builder.function.virtuals.fresh(File::Predicate)).collect();
    for &test in &tests {
        let value = builder.load(1);
        builder.push(Inst::new(Op::FCHK).with_dst(test).with_src(value[0]));
    }
    builder.call(CONVENTIONAL);
    for &test in &tests {
        let chosen = builder.compute(Op::FSEL, 1, &[&[Reg::RZ], &[Reg::RZ], &[test]]);
        builder.store(&chosen, 1);
    }
    let (function, allocation) = allocated(&builder.function, 255, false);
    let count = |op| ops(&function, 0).into_iter().filter(|&other| other == op).count();
    assert_eq!((count(Op::P2R), count(Op::R2P), count(Op::SEL), allocation.frame_bytes), (1, 1, 0, 0));
}

#[test]
fn a_function_saves_no_register_that_it_can_do_without() {
    let saved_bytes = |callee: Option<u32>| {
        let mut builder = Builder::new();
        builder.function.kind = FunctionKind::Device;
        let constants = builder.values(10);
        (1..)
            .zip(&constants)
            .for_each(|(bits, &it)| builder.push(Inst::new(Op::MOV).with_dst(it).with_src(bits)));
        builder.store(&constants, 1);
        callee.into_iter().for_each(|callee| builder.call(callee));
        builder.store(&constants, 1);
        builder.end(Terminator::Return(Vec::new()), Block::ENTRY);
        allocated(&builder.function, 255, true).1.spill_store_bytes
    };
    // Only the return address has to outlive a call, and the driver's functions leave registers for it.
    assert_eq!([None, Some(CONVENTIONAL), Some(EXTERNAL)].map(saved_bytes), [0, 8, 0]);
}

#[test]
fn each_region_keeps_to_its_own_count() {
    let mut builder = Builder::new();
    let ((producer, _), (consumer, _)) = (builder.add_block(0), builder.add_block(0));
    let shared = builder.loads(10);
    builder.end(Terminator::Branch(Reg::PT, [Edge::to(producer), Edge::to(consumer)]), producer);
    for (block, mode, count, pressure) in
        [(producer, Mod::DEALLOC, 24, 30), (consumer, Mod::TRY_ALLOC, 232, 200)]
    {
        builder.block = block;
        builder.push(Inst::new(Op::USETMAXREG).with_mods([mode]).with_src(count));
        let own = builder.loads(pressure);
        builder.store(&own, 1);
        builder.store(&shared, 1);
    }
    let (function, allocation) = allocated(&builder.function, 168, false);
    let highest = |data: &BlockData<Inst>| {
        let regs = data.insts.iter().flat_map(|inst| inst.defs().iter().chain(inst.uses()));
        regs.filter(|reg| !reg.is_constant()).map(|reg| reg.number()).max().unwrap_or(0)
    };
    assert_eq!(allocation.register_count, 168);
    assert!(highest(&function.body[producer]) < 22);
    assert!((210..230).contains(&function.body.blocks.values().map(highest).max().unwrap()));
}

#[test]
fn the_operands_of_an_mma_in_flight_are_left_alone() {
    let mut builder = Builder::new();
    let sums = builder.repeat(vec![Reg::RZ; 64], |builder, sums| {
        let early = builder.loads(16);
        builder.store(&early, 1);
        builder.push(Inst::new(Op::WARPGROUP_DEPBAR).with_src(0));
        let (left, next) = (builder.load(4), builder.values(64));
        builder.push(Inst::new(Op::WARPGROUP_ARRIVE));
        let mma = Inst::new(Op::HGMMA).with_mods([Mod::GSB0]).with_dst(&next[..]).with_src(&left[..]);
        let mut mma = mma.with_src(Reg::URZ).with_src(sums);
        mma.set_kept(sums);
        builder.push(mma);
        let meanwhile = builder.loads(24);
        builder.store(&meanwhile, 1);
        next
    });
    builder.push(Inst::new(Op::WARPGROUP_DEPBAR).with_src(0));
    builder.store(&sums, 4);
    let (function, allocation) = allocated(&builder.function, 96, false);
    assert_eq!(
        (allocation.serializations.len(), allocation.copies_in_loops),
        (0, 0),
        "{}",
        listing(&function)
    );
    assert_eq!(ops(&function, 1).iter().filter(|&&op| op == Op::WARPGROUP_ARRIVE).count(), 1);
}

#[test]
fn uniform_tuples_that_share_a_member_are_copied_only_where_writing_is_safe() {
    let mut builder = Builder::new();
    let define = |builder: &mut Builder| {
        let value = builder.function.virtuals.fresh(File::Uniform);
        builder.push(Inst::new(Op::REDUX).with_dst(value).with_src(Reg::RZ));
        value
    };
    let [first, second] = [(); 2].map(|()| define(&mut builder));
    for defines_its_own in [false, true] {
        let (block, _) = builder.add_block(0);
        builder.function.body[block].divergent = true;
        builder.end(Terminator::Jump(Edge::to(block)), block);
        let shared = if defines_its_own { define(&mut builder) } else { second };
        for pair in [[first, shared], [shared, first], [shared, shared]] {
            builder.push(Inst::new(Op::STG).with_src(Reg::RZ).with_src(pair));
        }
    }
    let (function, _) = allocated(&builder.function, 255, false);
    assert_eq!(ops(&function, 1), [Op::STG; 3]);
}

#[test]
fn values_that_crowd_a_small_budget_all_move_below_it() {
    for count in 14..30 {
        for width in [1, 2, 4] {
            let mut builder = Builder::new();
            let before = builder.loads(40);
            // Each is tied to the same place in a tuple, so that they cannot all stay where they are planned.
            let tuples: Vec<Vec<Reg>> = (0..count).map(|_| builder.load(width)).collect();
            let kept: Vec<Reg> = tuples.iter().map(|tuple| tuple[0]).collect();
            builder.store(&tuples.concat(), width);
            builder.store(&before, 1);
            let (small, _) = builder.add_block(0);
            builder.end(Terminator::Jump(Edge::to(small)), small);
            builder.push(Inst::new(Op::USETMAXREG).with_mods([Mod::DEALLOC]).with_src(24));
            builder.store(&kept, 1);
            let (function, _) = allocated(&builder.function, 168, false);
            let released = function.body[small].insts.iter().skip_while(|inst| inst.op != Op::USETMAXREG);
            let mut regs = released.flat_map(|inst| inst.defs().iter().chain(inst.uses()));
            assert!(
                regs.all(|reg| reg.is_constant() || reg.number() < 22),
                "{count} values of width {width}"
            );
        }
    }
}
