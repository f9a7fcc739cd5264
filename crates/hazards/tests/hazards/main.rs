//! For each rule, code that passes, and the alarm when one stall in it is shortened or one wait removed.
//!
//! A line is `control | instruction`. The control is the stall, then `wN` and `rN` for the scoreboards that it
//! sets and `bN` for those that it awaits. `!` after the stall or a wait marks it as the one to mutate.

use sass::{File, Inst, Reg, Target, Target::*};
use warpas_hazards::{Dependence::*, Fault, Hazard, Port, Section, check, for_each_pair};

fn assemble(target: Target, listing: &str, mutate: bool) -> Vec<Inst> {
    let lines: Vec<(&str, &str)> =
        listing.lines().map(|line| line.split_once('|').unwrap()).chain([("5", "EXIT")]).collect();
    let text: Vec<&str> = lines.iter().map(|line| line.1).collect();
    let mut insts = sass_encoders::parse_listing(target, &text.join("\n")).unwrap();
    for (inst, (fields, _)) in insts.iter_mut().zip(lines) {
        for field in fields.split_whitespace() {
            let is_mutated = mutate && field.ends_with('!');
            let number: u8 = field.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap();
            match field.as_bytes()[0] {
                b'w' => inst.control.write_scoreboard = Some(number),
                b'r' => inst.control.read_scoreboard = Some(number),
                b'b' => inst.control.wait |= u8::from(!is_mutated) << number,
                _ => (inst.control.stall, inst.control.yields) = (number - u8::from(is_mutated), true),
            }
        }
    }
    insts
}

fn section(target: Target, insts: &[Inst]) -> Section<'_> {
    Section { target, insts, registers: 64, subroutines: Vec::new(), indirect_branches: Vec::new() }
}

fn faults(section: &Section) -> Vec<Fault> {
    check(section).iter().map(|hazard| hazard.fault).collect()
}

/// The first alarm for the mutated code, after seeing that the original has none.
fn alarm_with(target: Target, listing: &str, adjust: impl Fn(&mut Section)) -> Hazard {
    let [original, mutated] = [false, true].map(|mutate| {
        let insts = assemble(target, listing, mutate);
        let mut section = section(target, &insts);
        adjust(&mut section);
        check(&section)
    });
    assert_eq!(original, [], "{listing}");
    *mutated.first().unwrap_or_else(|| panic!("no alarm for {target}:\n{listing}"))
}

fn alarm(target: Target, listing: &str) -> Fault {
    alarm_with(target, listing, |_| {}).fault
}

fn general(number: u32) -> Reg {
    Reg::physical(File::General, number)
}

#[test]
fn each_figure_is_exact() {
    let (add, multiply, compare) =
        ("IADD3 R4, R4, R5, RZ", "FMUL R4, R4, R5", "ISETP.LT.AND P0, PT, R4, R5, PT");
    let (store, product) = ("STS [R2], R4", "HMMA.16816.F32 R4, R8, R12, R4");
    let cases = [
        (Sm90, add, 4, add, ReadAfterWrite),
        (Sm90, add, 5, multiply, ReadAfterWrite),
        (Sm89, multiply, 4, multiply, ReadAfterWrite),
        (Sm89, add, 5, store, ReadAfterWrite),
        (Sm75, add, 8, store, ReadAfterWrite),
        (Sm75, "HADD2 R4, R4, R5", 8, add, ReadAfterWrite),
        (Sm90, "HMUL2 R4, R4, R5", 4, "HADD2 R4, R4, R5", ReadAfterWrite),
        (Sm90, "HMUL2 R4, R4, R5", 5, "HADD2.F32 R4, -RZ, R4.H0_H0", ReadAfterWrite),
        (Sm86, "HADD2.F32 R4, -RZ, R4.H0_H0", 5, "HADD2.F32 R4, -RZ, R4.H0_H0", ReadAfterWrite),
        (Sm80, "HFMA2.MMA R4, R4, R5, R6", 10, add, ReadAfterWrite),
        (Sm90, "IMAD.WIDE R4, R2, R3, R4", 6, "IMAD.WIDE R6, R5, R3, R6", ReadAfterWrite),
        (Sm90, "CS2R R4, SRZ", 6, add, ReadAfterWrite),
        (Sm90, "DADD R4, R4, R6", 8, "DADD R4, R4, R6", ReadAfterWrite),
        (Sm90, "DADD R4, R4, R6", 10, "CLMAD.LO R4, R4, R6, R8", ReadAfterWrite),
        (Sm90, "CLMAD.LO R4, R4, R6, R8", 10, "CLMAD.HI R4, R4, R6, R8", ReadAfterWrite),
        (Sm90, "CLMAD.LO R4, R4, R6, R8", 12, add, ReadAfterWrite),
        (Sm86, add, 7, product, ReadAfterWrite),
        (Sm90, compare, 4, "SEL R6, R6, R7, P0", ReadAfterWrite),
        (Sm90, compare, 13, "@P0 MOV R6, R7", ReadAfterWrite),
        (Sm75, compare, 12, "@P0 MOV R6, R7", ReadAfterWrite),
        (Sm90, compare, 13, "VOTE.ANY R6, PT, P0", ReadAfterWrite),
        (Sm90, compare, 4, "P2R R6, PR, RZ, 0x1", ReadAfterWrite),
        (Sm90, compare, 4, "R2P PR, R6, 0x6", ReadAfterWrite),
        (Sm90, "DSETP.LT.AND P0, PT, R4, R6, PT", 6, "R2P PR, R8, 0x6", ReadAfterWrite),
        (Sm90, "R2P PR, R6, 0x1", 5, "SEL R6, R6, R7, P0", ReadAfterWrite),
        (Sm90, "R2P PR, R6, 0x1", 13, "@P0 MOV R6, R7", ReadAfterWrite),
        (Sm90, "DSETP.LT.AND P0, PT, R4, R6, PT", 14, "@P0 MOV R6, R7", ReadAfterWrite),
        (Sm90, "UIADD3 UR4, UR4, 0x1, URZ", 6, "MOV R6, UR4", ReadAfterWrite),
        (Sm90, "UIADD3 UR4, UR4, 0x1, URZ", 9, "LDS R6, [UR4]", ReadAfterWrite),
        (Sm90, "IMAD.WIDE R4, R2, R3, RZ", 3, "R2UR UR4, R4", ReadAfterWrite),
        (Sm89, product, 18, "DADD R4, R20, R22", WriteAfterWrite),
        (Sm89, product, 19, "CS2R R4, SRZ", WriteAfterWrite),
        (Sm90, "UMOV UR4, 0x1", 2, "MOV R6, UR4", ReadAfterWrite),
        (Sm90, "R2UR UR4, R2", 13, "MOV R6, UR4", ReadAfterWrite),
        (Sm90, "UISETP.LT.AND UP0, UPT, UR4, UR5, UPT", 11, "@UP0 UMOV UR6, 0x1", ReadAfterWrite),
        (Sm90, "DADD R4, R8, R6", 6, "MOV R4, R7", WriteAfterWrite),
        (Sm90, add, 6, "LDS R4, [R2]", WriteAfterWrite),
        (Sm90, "HFMA2.MMA R4, R8, R5, R6", 5, "HADD2.F32 R4, -RZ, R6.H0_H0", WriteAfterWrite),
        (Sm90, "DMUL R4, R8, R6", 10, "FRND.F64 R4, R4", WriteAfterWrite),
        (Sm80, "HFMA2.MMA R4, R4, R5, R6", 10, "LDS R4, [R4]", WriteAfterWrite),
        (Sm90, "UIADD3 UR4, UR5, 0x1, URZ", 7, "UMOV UR4, 0x1", WriteAfterWrite),
        (Sm90, product, 7, "MOV R8, R2", WriteAfterRead),
        (Sm90, "UIADD3 UR4, UR5, 0x1, URZ", 3, "UMOV UR5, 0x1", WriteAfterRead),
    ];
    for (target, first, figure, second, kind) in cases {
        let fault = alarm(target, &format!("{figure}! | {first}\n1 | {second}"));
        assert!(
            matches!(fault, Fault::TooClose { dependence, needed, .. } if (dependence, needed) == (kind, figure)),
            "{first}; {second}: {fault}"
        );
    }
    assert!(matches!(
        alarm(Sm89, &format!("12 | {product}\n12! | NOP\n1 | {add}")),
        Fault::TooClose { needed: 24, .. }
    ));
}

#[test]
fn doubles_need_a_distance_beside_their_scoreboard_before_hopper() {
    let product = "DMMA.884 R4, R8, R10, R12";
    let cases = [
        (product, 26, "DMMA.884 R16, R4, R10, R12"),
        (product, 18, "DMMA.884 R4, R8, R10, R4"),
        (product, 25, "MOV R16, R7"),
        (product, 25, "DADD R16, R4, R6"),
        (product, 24, "STS [R2], R4"),
        ("DMUL R4, R8, R10", 10, "FRND.F64 R4, R4"),
    ];
    for (first, figure, second) in cases {
        let [early, late] = [figure / 2, figure - figure / 2];
        let fault = alarm(Sm89, &format!("{early} w0 | {first}\n{late}! | NOP\n1 b0 | {second}"));
        assert!(matches!(fault, Fault::TooClose { needed, .. } if needed == figure), "{second}: {fault}");
    }
}

#[test]
fn an_instruction_with_no_stall_and_the_yield_flag_needs_no_scoreboard() {
    let faults = |stall| {
        faults(&section(Sm90, &assemble(Sm90, &format!("{stall} | LDS R4, [R2]\n1 | MOV R6, R4"), false)))
    };
    assert_eq!(faults(0), []);
    assert!(matches!(faults(15)[..], [Fault::NotAwaited { dependence: ReadAfterWrite, .. }]));
}

#[test]
fn copies_and_barriers_read_their_operands_in_order() {
    let arrive = "SYNCS.ARRIVE.TRANS64.ART0 RZ, [UR7],";
    let listings = [
        "2 | UTMALDG.2D [UR8], [UR4]\n2 r0 | UTMALDG.2D [UR12], [UR6]\n1 b0! | UMOV UR8, 0x1",
        &format!("2 | {arrive} R4\n2 r0 | {arrive} R5\n1 b0! | MOV R4, R6"),
        "6 | BAR.ARV 0x5, R4\n2 r0 | STS [R2], R6\n1 b0! | MOV R4, R6",
    ];
    for listing in listings {
        assert!(matches!(alarm(Sm90, listing), Fault::NotAwaited { dependence: WriteAfterRead, .. }));
    }
}

#[test]
fn distances_hold_around_a_loop_and_on_the_shorter_of_two_paths() {
    let around = "1 | top: @P0 MOV R6, R7\n8! | ISETP.LT.AND P0, PT, R4, R5, PT\n5 | @P1 BRA top";
    assert!(matches!(alarm_with(Sm90, around, |_| {}), Hazard { at: 0, earlier: Some(1), .. }));
    let shortcut =
        "8! | ISETP.LT.AND P0, PT, R4, R5, PT\n5 | @P1 BRA join\n9 | NOP\n1 | join: @P0 MOV R6, R7";
    assert!(matches!(alarm_with(Sm90, shortcut, |_| {}), Hazard { at: 3, earlier: Some(0), .. }));
}

#[test]
fn each_kind_of_wait() {
    let cases = [
        ("2 w0 | LDS R4, [R2]\n1 b0! | MOV R6, R4", ReadAfterWrite),
        ("2 w0 | LDS.64 R4, [R2]\n1 b0! | MOV R4, R6", WriteAfterWrite),
        ("2 r1 | STS [R2], R4\n1 b1! | MOV R4, R6", WriteAfterRead),
        ("2 w0 | LDS R6, [R4]\n1 b0! | MOV R4, R7", WriteAfterRead),
        // The wait is on one of two paths only, or comes only after the back edge.
        ("2 w0 | LDS R4, [R2]\n5 | @P0 BRA join\n1 b0 | NOP\n1 b0! | join: MOV R6, R4", ReadAfterWrite),
        ("2 b0! | top: MOV R6, R4\n2 w0 | LDS R4, [R2]\n5 | @P0 BRA top", ReadAfterWrite),
        // Shared loads return in order; global loads do not, and a read scoreboard says nothing of a result.
        ("1 | LDS R4, [R2]\n2 w0 | LDS R5, [R3]\n1 b0! | MOV R6, R4", ReadAfterWrite),
        (
            "1 w1 | LDG.E R4, desc[UR4][R2.64]\n2 w0 | LDG.E R5, desc[UR4][R2.64]\n1 b0 b1! | MOV R6, R4",
            ReadAfterWrite,
        ),
        ("2 w1 r0 | LDS R4, [R2]\n1 b0 b1! | MOV R6, R4", ReadAfterWrite),
        // Opposite guards exclude each other only until the predicate changes.
        (
            "2 w0 | @P0 LDS R4, [R2]\n1 | @!P0 MOV R4, R6\n13 | ISETP.LT.AND P0, PT, R6, R7, PT\n1 b0! | @!P0 MOV R4, R6",
            WriteAfterWrite,
        ),
    ];
    for (listing, dependence) in cases {
        assert_eq!(alarm(Sm90, listing), Fault::NotAwaited { register: general(4), dependence }, "{listing}");
    }
    assert!(matches!(alarm(Sm89, "10 w0 | DADD R4, R4, R6\n1 b0! | MOV R6, R4"), Fault::NotAwaited { .. }));
}

#[test]
fn a_counted_wait_covers_only_the_older_accesses() {
    let listing = |used: u32| {
        format!("1 w0 | LDS R4, [R2]\n2 w0 | LDS R5, [R3]\n4 | DEPBAR.LE SB0, 0x1\n1 | MOV R6, R{used}")
    };
    let found = [4, 5].map(|used| faults(&section(Sm90, &assemble(Sm90, &listing(used), false))));
    assert_eq!(found, [vec![], vec![Fault::NotAwaited { register: general(5), dependence: ReadAfterWrite }]]);
}

#[test]
fn warpgroup_products() {
    let listing = |arrive: &str, groups: u32| {
        format!(
            "15 | MOV R24, RZ\n15 | {arrive}\n4 | HGMMA.64x8x16.F32 R24, gdesc[UR4], R24\n\
             4 | HGMMA.64x8x16.F32 R24, gdesc[UR8], R24, gsb0\n2 | WARPGROUP.DEPBAR.LE gsb0, {groups:#x}\n1 | MOV R4, R24"
        )
    };
    let run = |arrive, groups| faults(&section(Sm90a, &assemble(Sm90a, &listing(arrive, groups), false)));
    assert_eq!(run("WARPGROUP.ARRIVE", 0), []);
    let soon = "4! | MOV R24, RZ\n6 | WARPGROUP.ARRIVE\n4 | HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0";
    assert!(matches!(alarm(Sm90a, soon), Fault::TooClose { needed: 10, .. }));
    assert_eq!(
        run("WARPGROUP.ARRIVE", 1),
        [Fault::NotAwaited { register: general(24), dependence: ReadAfterWrite }]
    );
    assert_eq!(run("NOP", 0), [Fault::NotArrived { register: general(24), was_written: true }]);
}

#[test]
fn an_accumulator_belongs_to_its_mma_from_the_arrival_on() {
    let run = |before: &str| {
        let listing = format!("{before}\n4 | HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0");
        faults(&section(Sm90a, &assemble(Sm90a, &listing, false)))
    };
    let was_read = [Fault::NotArrived { register: general(25), was_written: false }];
    assert_eq!(run("15 | MOV R4, R25\n6 | WARPGROUP.ARRIVE"), []);
    assert_eq!(run("6 | WARPGROUP.ARRIVE\n15 | MOV R4, R28"), []);
    assert_eq!(run("6 | WARPGROUP.ARRIVE\n15 | MOV R4, R25"), was_read);
    assert_eq!(run("2 r0 | STL [R1], R25\n6 b0 | WARPGROUP.ARRIVE"), []);
    assert_eq!(run("2 r0 | STL [R1], R25\n6 | WARPGROUP.ARRIVE\n2 b0 | NOP"), was_read);
    assert_eq!(
        run("2 w0 | LDL R25, [R1]\n6 | WARPGROUP.ARRIVE\n2 b0 | NOP"),
        [Fault::NotArrived { register: general(25), was_written: true }]
    );
}

#[test]
fn calls_and_indirect_branches() {
    let through_callee = "2 w0 | LDS R4, [R2]\n5 | CALL.REL.NOINC callee\n1 b0! | MOV R6, R4\n5 | EXIT\n5 | callee: RET.REL.NODEC R20 0x0";
    assert!(matches!(
        alarm_with(Sm90, through_callee, |section| section.subroutines = vec![0x40]),
        Hazard { at: 2, earlier: Some(0), .. }
    ));
    assert_eq!(
        alarm(Sm90, "2 w0 | LDS R4, [RZ]\n5 b0! | CALL.ABS.NOINC R8"),
        Fault::InUseAtCall { register: general(4) }
    );
    assert_eq!(
        alarm(Sm90, "5! | DADD R4, R4, R6\n5 | RET.ABS.NODEC R20 0x0"),
        Fault::InUseAtCall { register: general(4) }
    );
    let switch = "2 w0 | LDS R4, [R2]\n5 | BRX R8 -0x20\n5 | EXIT\n1 b0! | MOV R6, R4";
    assert_eq!(
        alarm_with(Sm90, switch, |section| section.indirect_branches = vec![(0x10, &[0x20, 0x30])]).at,
        3
    );
    assert_eq!(faults(&section(Sm90, &assemble(Sm90, switch, false))), [Fault::LeavesSection]);
}

#[test]
fn control_fields() {
    assert_eq!(alarm(Sm90, "2! w0 | LDS R4, [R2]\n1 b0 | MOV R6, R4"), Fault::WaitTooSoon { scoreboard: 0 });
    assert_eq!(alarm(Sm90, "5! | @P0 EXIT"), Fault::ShortStall { needed: 5 });
    assert_eq!(alarm(Sm90, "4! | DEPBAR.LE SB0, 0x0"), Fault::ShortStall { needed: 4 });
    assert!(matches!(alarm(Sm75, "5! | BAR.SYNC 0x0\n1 | STS [R2], R4"), Fault::TooSoonAfterBarrier { .. }));
    let mut insts = assemble(Sm90, "12 | NOP", false);
    insts[0].control.yields = false;
    assert_eq!(faults(&section(Sm90, &insts)), [Fault::StallNeedsYield]);
    let from_barrier = assemble(Sm90, "5 w0 r1 | BMOV.32.CLEAR R3, B6\n1 b0 b1 | NOP", false);
    assert_eq!(faults(&section(Sm90, &from_barrier)), [Fault::ReadScoreboardOnBarrier]);
}

#[test]
fn a_source_kept_across_the_two_half_units_goes_stale_when_it_is_written() {
    let found = |first: &str, second: &str, result: &str| {
        let code = format!("2 | {first} R0, R3.reuse, R4, R5\n2 | {second} {result}, R3, R4, R5");
        faults(&section(Sm90, &assemble(Sm90, &code, false)))
    };
    for unit in ["HFMA2", "HFMA2.MMA"] {
        assert_eq!(found(unit, unit, "R3"), []);
    }
    for (first, second) in [("HFMA2", "HFMA2.MMA"), ("HFMA2.MMA", "HFMA2")] {
        assert_eq!(found(first, second, "R3"), [Fault::StaleOperand { register: general(3) }]);
        assert_eq!(found(first, second, "R6"), []);
    }
}

#[test]
fn only_a_read_through_the_same_port_and_bank_evicts() {
    let is_stale = |code: &str| {
        let found = faults(&section(Sm89, &assemble(Sm89, code, false)));
        found == [Fault::StaleOperand { register: general(3) }]
    };
    let between =
        |reader: &str| is_stale(&format!("2 | FFMA R0, R4, R3.reuse, R5\n2 | {reader}\n2 | MOV R3, RZ"));
    assert!(!between("FMUL R6, R4, R3") && !between("FMUL R6, R4, R7"));
    assert!(between("FMUL R6, R3, R4") && between("FMUL R6, R4, R8") && between("FADD R6, R4, R3"));
    assert!(is_stale("4 | FFMA R3, R3.reuse, R4, R5\n2 | FFMA R6, R3, R4, R5"));
}

#[test]
fn an_address_query_returns_in_order_with_shared_memory() {
    let listing =
        "1 | QSPC.E.G P0, RZ, [R2]\n2 w0 | SHFL.IDX PT, R4, R4, 0x1, 0x1f\n1 b0! | SEL R5, R6, R7, P0";
    assert!(matches!(alarm(Sm90, listing), Fault::NotAwaited { .. }));
}

#[test]
fn registers() {
    let highest =
        |number: u32| faults(&section(Sm90, &assemble(Sm90, &format!("1 | MOV R{number}, RZ"), false)));
    assert_eq!(
        [highest(61), highest(62)],
        [vec![], vec![Fault::AboveCount { register: general(62), declared: 64 }]]
    );
    let mut insts = assemble(Sm90, "1 | LDS.64 R4, [R2]", false);
    insts[0].defs_mut().copy_from_slice(&[general(5), general(6)]);
    assert_eq!(faults(&section(Sm90, &insts)), [Fault::Misaligned { register: general(5) }]);
}

#[test]
fn pairs_are_listed_with_their_operands_and_distances() {
    let insts = assemble(Sm90, "9 w0 | LDS R4, [R2]\n7 b0 | MOV R5, R4\n1 | FADD R6, R3, R5", false);
    let mut found = Vec::new();
    for_each_pair(&section(Sm90, &insts), &mut |pair| {
        found.push((pair.earlier.inst, pair.later.port, pair.distance, pair.needs_distance));
    });
    assert_eq!(found, [(0, Port::Source(0), 9, false), (1, Port::Source(1), 7, true)]);
}

#[test]
fn unpacking_needs_the_predicates_that_it_does_not_name() {
    let fault = alarm(Sm90, "2 w0 | SHFL.UP P0, R4, R5, 0x1, RZ\n1 b0! | R2P PR, R6, 0x6");
    let register = Reg::physical(File::Predicate, 0);
    assert_eq!(fault, Fault::NotAwaited { register, dependence: ReadAfterWrite });
}
