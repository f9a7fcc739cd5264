//! Small allocated functions and the code that they become.

use cranelift_entity::EntityRef;
use insta::assert_snapshot;
use ir::ssa::{Block, BlockData, Edge, Terminator};
use ir::{FunctionKind, Pos, Settings};
use sass::{Code, File, Function, Kind, Mod, Op, Operand, Reg, Target};
use sass_encoders::{encode, parse_listing, print_with_control};
use warpas_sched::{finish, loop_costs};

fn jump(target: usize) -> Terminator<Reg> {
    Terminator::Jump(Edge::to(Block::new(target)))
}

/// On P0.
fn branch(taken: usize, other: usize) -> Terminator<Reg> {
    Terminator::Branch(
        Reg::physical(File::Predicate, 0),
        [taken, other].map(|index| Edge::to(Block::new(index))),
    )
}

/// The label of a `BSSY` is written as the number of its block times 16.
fn compile(target: Target, blocks: &[(&str, Terminator<Reg>)]) -> Code {
    let mut function = Function::new("test".into(), target, FunctionKind::Kernel);
    for (text, terminator) in blocks {
        let mut insts = parse_listing(target, &text.replace(';', "\n")).unwrap();
        for inst in &mut insts {
            inst.control = Default::default();
            if let (Op::BSSY, Kind::Code(offset)) = (inst.op, inst.src(0).kind) {
                inst.set_src(0, Operand::from(Kind::Label(Block::new(offset as usize / 16))).borrowed());
            }
        }
        function.body.blocks.push(BlockData { insts, ..BlockData::new(terminator.clone(), Pos::default()) });
    }
    finish(function, &Settings::default())
}

fn listing(target: Target, blocks: &[(&str, Terminator<Reg>)]) -> String {
    let line = |(inst, address)| {
        encode(target, inst, address).unwrap();
        format!("{address:03x} {}\n", print_with_control(target, inst, address))
    };
    compile(target, blocks).insts.iter().zip((0..).step_by(16)).map(line).collect()
}

const PREFETCH: [&str; 2] = [
    "LDG.E R4, desc[UR4][R2.64]",
    "FADD R6, R6, R4; IADD3 R2, P1, R2, 0x4, RZ; IADD3.X R3, R3, RZ, RZ, P1, !PT; LDG.E R4, desc[UR4][R2.64];
     LDS R7, [R8]; FMUL R6, R6, R7; FSETP.LT.AND P0, PT, R6, R9, PT",
];

#[test]
fn a_load_stays_in_flight_around_a_loop() {
    let blocks = [(PREFETCH[0], jump(1)), (PREFETCH[1], branch(1, 2)), ("STS [R8], R6", Terminator::Exit)];
    assert_snapshot!(listing(Target::Sm90, &blocks));
    let costs = loop_costs(&compile(Target::Sm90, &blocks), Target::Sm90);
    let [cost] = costs.as_slice() else { panic!("{costs:?}") };
    assert_eq!((cost.code.clone(), cost.instructions), (0x10..0x90, 8));
    assert!(cost.wait_cycles > 300);
}

#[test]
fn a_path_that_skips_the_reader_of_a_load_waits_only_for_its_address() {
    let blocks = [
        ("LDG.E R4, desc[UR4][R2.64]", branch(2, 1)),
        ("FADD R4, R4, R4; STS [R8], R4; STS [R9], R4; STS [R10], R4", jump(2)),
        ("MOV R2, R6; LDG.E R5, desc[UR4][R2.64]; FADD R4, R4, R5; STS [R8], R4", Terminator::Exit),
    ];
    let insts = compile(Target::Sm90, &blocks).insts;
    let second = insts.iter().rposition(|inst| inst.op == Op::LDG).unwrap();
    let skipped_to = insts.iter().position(|inst| inst.op == Op::STS).unwrap() + 3;
    let waits = insts[skipped_to..=second].iter().fold(0, |all, inst| all | inst.control.wait);
    let is_awaited = |scoreboard: Option<u8>| scoreboard.map(|number| waits >> number & 1 == 1);
    let first = insts[0].control;
    assert_eq!([first.read_scoreboard, first.write_scoreboard].map(is_awaited), [Some(true), Some(false)]);
}

#[test]
fn edge_blocks_become_guards() {
    let blocks = [
        ("BSSY B0, 0x50; ISETP.EQ.AND P0, PT, R0, RZ, PT", branch(6, 1)),
        ("BSSY B1, 0x40; ISETP.EQ.AND P0, PT, R2, RZ, PT", branch(2, 3)),
        ("MOV R4, R2; BREAK B1", jump(5)),
        ("MUFU.RCP R4, R0", jump(4)),
        ("BSYNC B1; FADD R4, R4, R4", jump(5)),
        ("BSYNC B0; STS [R0], R4", jump(6)),
        ("", Terminator::Exit),
    ];
    assert_snapshot!(listing(Target::Sm75, &blocks));
}

#[test]
fn asynchronous_copies_own_the_first_scoreboard() {
    let text =
        "LDS R4, [R0]; BAR.SYNC.DEFER_BLOCKING 0x0; LDGSTS.E.BYPASS.128 [R0], desc[UR4][R2.64]; LDGDEPBAR;
        MOV R2, R4; DEPBAR.LE SB0, 0x0; STS [R0], R2";
    assert_snapshot!(listing(Target::Sm90, &[(text, Terminator::Exit)]));
}

#[test]
fn fences_wait_for_what_they_order() {
    let text =
        "LDG.E.STRONG.GPU R4, desc[UR4][R2.64]; CCTL.IVALL; LDG.E R5, desc[UR4][R2.64+0x4]; STS [R0], R5;
        MEMBAR.ALL.CTA; FENCE.VIEW.ASYNC.S; BAR.SYNC.DEFER_BLOCKING 0x0";
    assert_snapshot!(listing(Target::Sm90, &[(text, Terminator::Exit)]));
}

#[test]
fn a_long_gap_takes_a_nop() {
    let text =
        "HMMA.16816.F32 R8, R4, R2, R8; HMMA.16816.F32 R12, R4, R16, R12; FADD R0, R8, R12; STS [R20], R0";
    assert_snapshot!(listing(Target::Sm80, &[(text, Terminator::Exit)]));
}

#[test]
fn integer_work_alternates_between_the_pipes() {
    let text =
        "MOV R2, R0; MOV R3, 0x5; IADD3 R4, R0, -R20, RZ; IADD3 R5, -R0, R20, RZ; SHF.L.U32 R6, R0, 0x2, RZ;
        SHF.L.U32 R7, R0, 0x3, RZ; IADD3 R8, R0, 0x1, RZ; IADD3 R9, R0, 0x2, RZ; LEA R10, R0, R20, 0x2;
        LEA R11, R0, R20, 0x3; IADD3.X R12, R0, ~R20, RZ, P0, !PT; IADD3.X R13, R0, ~R20, RZ, P0, !PT;
        MOV R14, UR4; MOV R15, UR5";
    assert_snapshot!(listing(Target::Sm90, &[(text, Terminator::Exit)]));
}

#[test]
fn zeros_pair_up_unless_one_is_read_between() {
    let text = "MOV R4, RZ; MOV R6, RZ; MOV R5, RZ; STS [R0], R6; MOV R7, RZ; STS.128 [R0+0x10], R4";
    assert_snapshot!(listing(Target::Sm90, &[(text, Terminator::Exit)]));
}

#[test]
fn registers_settle_before_a_warpgroup_arrives() {
    let text =
        "LDS R25, [R0]; FMUL R24, R24, R2; WARPGROUP.ARRIVE; HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0;
        WARPGROUP.DEPBAR.LE gsb0, 0x0; STS [R0], R24";
    assert_snapshot!(listing(Target::Sm90a, &[(text, Terminator::Exit)]));
}

#[test]
fn widening_a_half_takes_no_short_cut_in_its_unit() {
    let chain = "HMUL2 R4, R4, R5; HADD2 R4, R4, R5; HADD2.F32 R4, -RZ, R4.H0_H0; HMUL2 R4, R4, R5";
    let code = compile(Target::Sm90, &[(chain, Terminator::Exit)]);
    assert_eq!(code.insts[..3].iter().map(|inst| inst.control.stall).collect::<Vec<_>>(), [4, 5, 5]);
}

#[test]
fn unpacking_waits_for_the_predicates_that_it_does_not_name() {
    let after = |first: &str| {
        let text = format!("{first}; R2P PR, R8, 0x6");
        let insts = compile(Target::Sm90, &[(&text, Terminator::Exit)]).insts;
        assert_eq!(insts[1].op, Op::R2P);
        (insts[0].control, insts[1].control)
    };
    assert!(after("ISETP.LT.AND P0, PT, R4, R5, PT").0.stall >= 4);
    assert!(after("DSETP.LT.AND P0, PT, R4, R6, PT").0.stall >= 6);
    let (shuffle, unpack) = after("SHFL.UP P0, R4, R5, 0x1, RZ");
    assert_eq!(unpack.wait, 1 << shuffle.write_scoreboard.unwrap());
}

#[test]
fn a_slow_read_counts_after_a_quicker_one() {
    let text = "UIADD3 UR4, UR6, 0x1, URZ; MOV R2, UR6; UMOV UR6, 0x1; UIADD3 UR5, UR6, 0x1, URZ";
    let insts = compile(Target::Sm90, &[(text, Terminator::Exit)]).insts;
    assert_eq!([insts[0].op, insts[2].op], [Op::UIADD3, Op::UMOV]);
    assert_eq!(insts[0].control.stall + insts[1].control.stall, 3);
}

#[test]
fn copies_and_fences_after_any_shared_access_get_the_dummy_loads_of_ptxas() {
    let dummies_before_last = |target, before: &str, last: &str| {
        let text = format!("LDGSTS.E.BYPASS.128 [R0], desc[UR4][R2.64]; {before}; {last}");
        let insts = compile(target, &[(&text, Terminator::Exit)]).insts;
        let last = insts.iter().rposition(|inst| matches!(inst.op, Op::LDGSTS | Op::MEMBAR)).unwrap();
        insts[..last].iter().rev().take_while(|inst| inst.op == Op::LDS && inst.guard().is_some()).count()
    };
    for target in [Target::Sm80, Target::Sm90] {
        let (copy, fence) = ("LDGSTS.E.BYPASS.128 [R0], desc[UR4][R2.64]", "MEMBAR.SC.CTA");
        for access in
            ["LDS R4, [R0]", "STS [R0], R4", "ST.E desc[UR4][R2.64], R4", "BAR.SYNC.DEFER_BLOCKING 0x0"]
        {
            assert_eq!(
                [copy, fence].map(|last| dummies_before_last(target, access, last)),
                [3, 4],
                "{access}"
            );
        }
        let unrelated = [copy, fence].map(|last| dummies_before_last(target, "LDGDEPBAR", last));
        assert_eq!(unrelated, [0, 1]);
    }
}

#[test]
fn a_run_of_half_arithmetic_uses_both_units_where_there_are_two() {
    let line = |at: usize| format!("{} R{at}, R{at}, R2", ["HADD2", "HMUL2"][at % 3 % 2]);
    let text = (4..28).map(line).collect::<Vec<_>>().join(";");
    let moved = |target| listing(target, &[(&text, Terminator::Exit)]).matches("HFMA2.MMA").count();
    assert_eq!([Target::Sm80, Target::Sm89, Target::Sm90].map(moved), [11, 0, 11]);
}

#[test]
fn sources_in_one_bank_cost_issue_cycles() {
    let cost = |text: &str| {
        let code =
            compile(Target::Sm90, &[("NOP", jump(1)), (text, branch(1, 2)), ("NOP", Terminator::Exit)]);
        loop_costs(&code, Target::Sm90)[0].throughput_cycles
    };
    assert_eq!(cost("FADD R4, R4, R7; FADD R6, R6, R9; FADD R10, R10, R11"), 4);
    assert_eq!(cost("FADD R4, R4, R2; FADD R6, R6, R8; FADD R10, R10, R12"), 7);
}

#[test]
fn hopper_waits_for_a_fence_of_the_block_and_puts_one_before_wider_fences_beside_barriers() {
    let code = |target, text: &str| compile(target, &[(text, Terminator::Exit)]).insts;
    let narrow = "STS [R0], R4; MEMBAR.SC.CTA; STS [R0+0x4], R4";
    let insts = code(Target::Sm90, narrow);
    assert_eq!(insts[2].control.wait, 1 << insts[1].control.read_scoreboard.unwrap());
    assert_eq!(code(Target::Sm89, narrow)[1].control.read_scoreboard, None);

    let fences = |last: &str| {
        let insts = code(Target::Sm90, &format!("MEMBAR.ALL.GPU; ERRBAR; {last}"));
        insts.iter().filter(|inst| inst.op == Op::MEMBAR).map(|inst| inst.has(Mod::CTA)).collect::<Vec<_>>()
    };
    assert_eq!(fences("STS [R0], R4"), [false]);
    assert_eq!(fences("SYNCS.ARRIVE.TRANS64.A1T0 RZ, [R0+URZ], RZ"), [true, false]);
}

#[test]
fn an_fma_beside_the_doubles_takes_no_part_in_reuse() {
    let reused = |second: &str| {
        let text = format!("HFMA2 R4, R3, R2, R5; {second} R6, R3, R2, R7; HFMA2 R8, R3, R2, R9");
        listing(Target::Sm80, &[(&text, Terminator::Exit)]).contains("reuse")
    };
    assert!(reused("HFMA2"));
    assert!(!reused("HFMA2.MMA"));
}

#[test]
fn what_another_path_left_pending_does_not_hold_a_load_behind_its_neighbour() {
    // The first loads take every scoreboard, and their results are dead in the second arm.
    let loads = |base: u32, numbers: &[u32]| -> String {
        numbers
            .iter()
            .map(|number| format!("LDG.E R{number}, desc[UR4][R{base}.64+{:#x}];", 64 * number))
            .collect()
    };
    let stores = |numbers: &[u32]| -> String {
        numbers.iter().map(|number| format!("STS [R0], R{number};")).collect()
    };
    let (first, second) = ([8, 9, 10, 11, 12, 13], [13, 12, 11, 10, 9, 8]);
    let texts = [loads(2, &first), stores(&first), loads(4, &second) + &stores(&second)];
    let blocks = [(&*texts[0], branch(1, 2)), (&texts[1], Terminator::Exit), (&texts[2], Terminator::Exit)];
    let code = compile(Target::Sm90, &blocks);
    let is_second =
        |inst: &&sass::Inst| inst.op == Op::LDG && inst.uses().contains(&Reg::physical(File::General, 4));
    let mut in_flight = 0;
    for load in code.insts.iter().filter(is_second) {
        assert_eq!(load.control.wait & in_flight, 0);
        in_flight |= 1 << load.control.write_scoreboard.unwrap();
    }
    assert_ne!(in_flight, 0);
}

#[test]
fn a_move_of_an_accumulator_stays_on_its_side_of_a_branch() {
    let guarded_moves = |copy: &str| {
        let blocks = [
            ("WARPGROUP.ARRIVE; ISETP.EQ.AND P0, PT, R0, RZ, PT", branch(1, 2)),
            (copy, jump(3)),
            ("HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0; WARPGROUP.DEPBAR.LE gsb0, 0x0", jump(3)),
            ("STS [R0], R2", Terminator::Exit),
        ];
        let insts = compile(Target::Sm90a, &blocks).insts;
        insts.iter().filter(|inst| inst.guard().is_some() && inst.op != Op::BRA).count()
    };
    assert_eq!(["MOV R2, R3", "MOV R2, R25", "MOV R25, R2"].map(guarded_moves), [1, 0, 0]);
}
