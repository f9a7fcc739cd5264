//! The emulator is of use only if it stops on bad code. These run small pieces of SASS, good and bad.

mod strict;

use cubin::{Cubin, Extent, Function, Parameter};
use sass::Target;
use warpas_emulator::launch::{self, Buffer};
use warpas_emulator::{Launch, Outcome, Settings};

const TARGET: Target = Target::Sm89;
/// R0 is the thread's index, and R2 and R3 are the address of its result.
const PROLOGUE: &str = "
    MOV R1, c[0x0][0x28]
    ULDC.64 UR4, c[0x0][0x118]
    S2R R0, SR_TID.X
    MOV R2, 0x4
    IMAD.WIDE R2, R0, R2, c[0x0][0x160]
    ISETP.LT.AND P0, PT, R0, 0x10, PT
";
const EPILOGUE: &str = "
    STG.E desc[UR4][R2.64], R4
    EXIT
";

/// R4 of each of 64 threads after `body`, or the fault.
fn run_with(body: &str, settings: &Settings) -> Result<Vec<u32>, String> {
    let outcome = launch(body, settings)?;
    Ok(outcome.buffers[0].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
}

fn launch(body: &str, settings: &Settings) -> Result<Outcome, String> {
    launch_on(TARGET, &format!("{PROLOGUE}{body}{EPILOGUE}"), (64, 16), settings)
}

fn launch_on(
    target: Target,
    listing: &str,
    (threads, registers): (u32, u32),
    settings: &Settings,
) -> Result<Outcome, String> {
    let insts = sass_encoders::parse_listing(target, listing).unwrap();
    let mut kernel =
        Function { name: "test".into(), is_kernel: true, registers, barriers: 2, ..Function::default() };
    for (address, mut inst) in (0..).step_by(16).zip(insts) {
        inst.control.stall = inst.control.stall.max(1);
        kernel.code.bytes.extend(sass_encoders::encode(target, &inst, address).unwrap().to_le_bytes());
    }
    kernel.parameters.push(Parameter { size: 8, ..Parameter::default() });
    kernel.shared = Some(Extent { size: if target == TARGET { 256 } else { 2048 }, align: 16 });
    kernel.reconfigures_registers = listing.contains("USETMAXREG");
    let cubin = Cubin { functions: vec![kernel], ..Cubin::new(target, 89, false) };
    let launch = Launch {
        entry: "test".into(),
        grid: [1; 3],
        block: [threads, 1, 1],
        parameters: vec![launch::Parameter::pointer_to(0)],
        buffers: vec![Buffer { initial: vec![7; 256], ..Buffer::default() }],
        ..Launch::default()
    };
    warpas_emulator::run(&cubin, &launch, settings).map_err(|fault| fault.to_string())
}

/// The different outcomes over many seeds.
fn outcomes(body: &str, preempts: bool) -> Vec<Result<Vec<u32>, String>> {
    let settings = |seed| Settings { seed, preempts, instruction_limit: 20_000, ..Settings::default() };
    let mut outcomes: Vec<_> = (0..40).map(|seed| run_with(body, &settings(seed))).collect();
    outcomes.sort();
    outcomes.dedup();
    outcomes
}

#[test]
fn bad_code_stops_with_its_reason() {
    let rows = [
        ("MOV R14, 0x1", "R14 is beyond the 14 registers"),
        ("LDG.E R4, desc[UR4][R2.64+0x100]", "outside buffer 0"),
        ("LDG.E.64 R4, desc[UR4][R2.64]", "not aligned to 8 bytes"),
        ("UMOV UR5, 0x0\nUMOV UR4, 0x0", "descriptor"),
        ("STS [RZ+0x100], R0", "shared address 0x100"),
        ("STL [R1], R0", "local address"),
        ("LDC R4, c[0x3][0x0]", "outside its bank"),
        ("BAR.SYNC 0x2", "beyond the 2 that the kernel declares"),
        ("BAR.SYNC 0x1, 0x60", "deadlock"),
        ("@P0 BRA join\nNOP\njoin:\nBAR.SYNC 0x0", "without having converged"),
        ("BSSY B0, end\n@P0 BRA end\nBSSY B0, end\nend:\nBSYNC B0", "still have to meet at B0"),
        ("BSSY B0, end\nBSSY B1, end\nBREAK B0\nBREAK B1\nend:\nNOP", "leaves B0 before a barrier inside it"),
        ("WARPSYNC 0xffff", "not in its own mask"),
        ("@P0 LDSM.16.M88 R4, [RZ]", "all 32 lanes"),
        ("again:\nBRA again", "still running"),
        ("BPT.TRAP 0x1", "trapped"),
    ];
    for (body, reason) in rows {
        for outcome in outcomes(body, false) {
            assert!(outcome.as_ref().is_err_and(|fault| fault.contains(reason)), "{body}: {outcome:?}");
        }
    }
}

#[test]
fn what_was_never_written_is_garbage() {
    for body in
        ["NOP", "LDS R4, [RZ]", "LDL R4, [R1+-0x4]", "@P0 SHFL.IDX PT, R4, R0, 0x1f, 0x1f\n@!P0 MOV R4, RZ"]
    {
        assert!(outcomes(body, false).len() > 30, "{body}");
    }
}

/// As ptxas's callees do with a barrier that their caller has finished with.
#[test]
fn saving_and_restoring_a_spent_barrier_does_not_revive_it() {
    let body = "BSSY B6, spent\nBSYNC B6\nspent:\nBSSY B7, end\n@P0 BRA join\n\
                BMOV.32.CLEAR R5, B6\nBMOV.32 B6, R5\nBSSY B6, join\nBSYNC B6\n\
                join:\nBSYNC B7\nend:\nVOTE.ANY R4, PT, PT";
    assert_eq!(outcomes(body, false), outcomes("VOTE.ANY R4, PT, PT", false));
}

#[test]
fn one_path_may_wait_at_a_restored_barrier_that_another_still_uses() {
    for branch in ["@P0", "@!P0"] {
        let body = format!(
            "BSSY B0, end\nBMOV.32.CLEAR R5, B0\n{branch} BRA first\nBRA second\nfirst:\nBSSY B0, join\nBSYNC B0\n\
             BRA join\nsecond:\nBSSY B0, join\nBSYNC B0\njoin:\nBMOV.32 B0, R5\nBSYNC B0\nend:\nVOTE.ANY R4, PT, PT"
        );
        assert_eq!(outcomes(&body, false), outcomes("VOTE.ANY R4, PT, PT", false));
    }
}

#[test]
fn paths_meet_only_where_an_instruction_makes_them() {
    let ballot = |before: &str, at_join: &str| {
        outcomes(&format!("{before}\n@P0 BRA join\nNOP\njoin:\n{at_join}\nafter:\nVOTE.ANY R4, PT, PT"), true)
    };
    let apart = [[0xffff; 16], [0xffff_0000; 16], [u32::MAX; 16], [u32::MAX; 16]].concat();
    assert_eq!(ballot("NOP", "NOP"), [Ok(apart)]);
    assert_eq!(ballot("BSSY B0, after", "BSYNC B0"), [Ok(vec![u32::MAX; 64])]);
    assert_eq!(ballot("NOP", "WARPSYNC 0xffffffff"), [Ok(vec![u32::MAX; 64])]);
}

#[test]
fn preempted_paths_overwrite_each_others_uniform_registers() {
    let wait = "NOP\n".repeat(40);
    let body =
        format!("@P0 BRA other\nUMOV UR6, 0x1\nBRA use\nother:\nUMOV UR6, 0x2\nuse:\n{wait}MOV R4, UR6");
    assert_eq!(outcomes(&body, false).len(), 1);
    assert!(outcomes(&body, true).len() > 1);
}

#[test]
fn a_missing_barrier_shows() {
    let exchange = |between: &str| {
        outcomes(
            &format!("STS [R0.X4], R0\n{between}\nLOP3.LUT R5, R0, 0x20, RZ, 0x3c, !PT\nLDS R4, [R5.X4]"),
            false,
        )
    };
    assert_eq!(exchange("BAR.SYNC 0x0"), [Ok((0..64).map(|thread| thread ^ 32).collect())]);
    assert!(exchange("NOP").len() > 1);
}

#[test]
fn an_asynchronous_copy_lands_only_when_it_is_awaited() {
    let copy = |wait: &str| {
        let commit = "[B------:R-:W0:-:S01] LDGDEPBAR";
        outcomes(
            &format!("IMAD R5, R0, 0x4, RZ\nLDGSTS.E [R5], desc[UR4][R2.64]\n{commit}\n{wait}\nLDS R4, [R5]"),
            false,
        )
    };
    assert_eq!(copy("DEPBAR.LE SB0, 0x0"), [Ok(vec![0x0707_0707; 64])]);
    assert!(copy("DEPBAR.LE SB0, 0x1").len() > 30);
}

#[test]
fn the_clock_waits_for_scoreboards_and_pipes() {
    let cycles =
        |body: &str| launch(body, &Settings { model_cycles: true, ..Settings::default() }).unwrap().cycles;
    let (load, wait) = ("[B------:R-:W2:-:S01] LDS R4, [RZ]", "[B--2---:R-:W-:-:S01] NOP");
    // There are two warps. The result takes 32 cycles, and the ALU takes an instruction in every second one.
    assert_eq!(cycles(&format!("{load}\n{wait}")) - cycles(&format!("{load}\nNOP")), 2 * 31);
    assert_eq!(cycles(&"MOV R4, RZ\n".repeat(11)) - cycles("MOV R4, RZ"), 2 * 20);
    assert_eq!(launch(load, &Settings::default()).unwrap().cycles, 0);
}

#[test]
fn a_spinning_swap_serves_one_lane_of_each_bank() {
    let swap = |stride: u32| {
        let body = format!(
            "LOP3.LUT R5, R0, 0x1, RZ, 0xc0, !PT\n IMAD R5, R5, {stride:#x}, RZ\n STS [R5], RZ
            BAR.SYNC.DEFER_BLOCKING 0x0\n MOV R6, RZ\n MOV R7, RZ\n ATOMS.CAST.SPIN R4, [R5], R6, R7"
        );
        run_with(&body, &Settings::default()).unwrap()[..4].to_vec()
    };
    assert_eq!([swap(4), swap(128)], [[1, 1, 0, 0], [1, 0, 0, 0]]);
}

#[test]
fn an_accumulator_is_not_read_between_the_arrival_and_its_mma() {
    let run = |before: &str| {
        let listing = format!(
            "UMOV UR4, 0x40\nUMOV UR5, 0x0\nUMOV UR6, 0x40\nUMOV UR7, 0x0\n{before}
             HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0\nWARPGROUP.DEPBAR.LE gsb0, 0x0\nEXIT"
        );
        launch_on(Target::Sm90a, &listing, (128, 32), &Settings::default()).map(drop)
    };
    assert_eq!(run("MOV R4, R25\nWARPGROUP.ARRIVE"), Ok(()));
    let fault = run("WARPGROUP.ARRIVE\nMOV R4, R25").unwrap_err();
    assert!(fault.contains("R25 was used after the last WARPGROUP.ARRIVE"), "{fault}");
}

#[test]
fn a_kernel_of_255_registers_already_owns_256() {
    let listing = "again: USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0x100
                   PLOP3.LUT P0, PT, PT, PT, UP0, 0x80, 0x0\n@!P0 BRA again\nEXIT";
    let settings = Settings { instruction_limit: 1000, ..Settings::default() };
    assert_eq!(launch_on(Target::Sm90a, listing, (256, 255), &settings).map(drop), Ok(()));
}

#[test]
fn h0_nh1_exchanges_the_halves_and_negates_the_new_low_one() {
    let body = "MOV R5, 0x3c003c00\nMOV R6, 0x42004000\nHFMA2 R4, R5, R6.H0_NH1, RZ";
    assert_eq!(run_with(body, &Settings::default()), Ok(vec![0x4000_c200; 64]));
}
