//! Strict mode: each trap gives the value that the hardware would, and only where the schedule is wrong.

use sass::Target;
use warpas_emulator::Settings;

use super::launch_on;

/// Control fields, as a line's prefix.
const SLOW: &str = "[B012345:R-:W-:Y:S15]";

/// Thread 0's R4 after `body`, and what went stale; or the fault. R4 starts as 1, R5 as 2, and memory as 0x07070707.
fn run(body: &str, strict: bool) -> Result<(u32, Option<String>), String> {
    let listing = format!(
        "{SLOW} ULDC.64 UR4, c[0x0][0x208]\n{SLOW} MOV R2, c[0x0][0x210]\n{SLOW} MOV R3, c[0x0][0x214]
         {SLOW} MOV R4, 0x1\n{SLOW} MOV R5, 0x2\n{SLOW} ISETP.EQ.AND P0, PT, R4, R5, PT
         {body}\n{SLOW} NOP\n{SLOW} STG.E desc[UR4][R2.64], R4\n{SLOW} EXIT"
    );
    let outcome = launch_on(Target::Sm90, &listing, (32, 16), &Settings { strict, ..Settings::default() })?;
    Ok((u32::from_le_bytes(outcome.buffers[0].as_chunks().0[0]), outcome.stale.map(|stale| stale.message)))
}

fn stall(cycles: u32) -> String {
    format!("[B------:R-:W-:Y:S{cycles:02}]")
}

fn assert_trap(good: &str, bad: &str, (right, wrong): (u32, u32), reason: &str) {
    assert_eq!(run(good, true), Ok((right, None)), "{good}");
    assert_eq!(run(bad, false), Ok((right, None)), "{bad}");
    assert_eq!(run(bad, true), Ok((wrong, Some(reason.into()))), "{bad}");
}

#[test]
fn a_result_that_is_read_too_early_is_the_old_value() {
    let add = |cycles| format!("{} MOV R5, 0x10\nIADD3 R4, R5, 0x100, RZ", stall(cycles));
    assert_trap(&add(4), &add(3), (0x110, 0x102), "R5 was read before its new value had arrived");
    let guard = |cycles| format!("{} ISETP.NE.AND P0, PT, R4, R5, PT\n@P0 MOV R4, 0x9", stall(cycles));
    assert_trap(&guard(13), &guard(12), (9, 1), "P0 was read before its new value had arrived");
}

#[test]
fn the_new_value_still_arrives() {
    let body = format!("MOV R5, 0x10\n{SLOW} MOV R6, R5\nIADD3 R4, R5, R6, RZ");
    assert_eq!(run(&body, true).unwrap().0, 0x12);
}

#[test]
fn a_load_arrives_only_when_it_is_awaited() {
    let load = |cycles: u32, wait: &str| {
        format!("[B------:R-:W1:Y:S{cycles:02}] LDG.E R5, desc[UR4][R2.64]\n[B{wait}:R-:W-:Y:S01] MOV R4, R5")
    };
    let reason = "R5 was read before its new value had arrived";
    assert_trap(&load(2, "-1----"), &load(15, "0-2345"), (0x0707_0707, 2), reason);
    assert_trap(&load(2, "-1----"), &load(1, "-1----"), (0x0707_0707, 2), reason);
}

#[test]
fn depbar_sees_the_load_just_before_it() {
    let body = "[B------:R-:W1:-:S01] LDG.E R5, desc[UR4][R2.64]\n[B------:R-:W-:Y:S04] DEPBAR.LE SB1, 0x0\nMOV R4, R5";
    assert_eq!(run(body, true), Ok((0x0707_0707, None)));
}

#[test]
fn a_result_that_has_been_replaced_delays_no_reader() {
    let body = format!(
        "{} ISETP.NE.AND P0, PT, R4, R5, PT\n[B------:R-:W1:Y:S02] SHFL.IDX P0, R6, R5, RZ, 0x1f
         [B-1----:R-:W-:Y:S01] @P0 MOV R4, 0x9",
        stall(6)
    );
    assert_eq!(run(&body, true), Ok((9, None)));
}

#[test]
fn a_source_that_an_awaited_result_has_replaced_may_be_written() {
    let after_mma = |between: &str| {
        let mma = "[B------:R-:W-:-:S01] HMMA.16816.F32 R8, R4, R4, RZ";
        run(&format!("{mma}\n{between}\n[B0-----:R-:W-:Y:S01] MOV R4, 0x9"), true)
    };
    assert_eq!(after_mma("[B------:R-:W0:-:S02] S2R R4, SR_LANEID"), Ok((9, None)));
    assert!(after_mma("NOP").unwrap_err().contains("R4 is overwritten before"));
}

#[test]
fn shared_loads_return_in_order_and_global_ones_do_not() {
    let pair = |load: &str, address: &str| {
        format!(
            "[B------:R0:W-:Y:S15] STS [RZ+0x400], R4\n{load} R5, {address}
             [B------:R-:W1:Y:S02] {load} R6, {address}\n[B-1----:R-:W-:Y:S01] MOV R4, R5"
        )
    };
    assert_eq!(run(&pair("LDS", "[RZ+0x400]"), true), Ok((1, None)));
    assert_eq!(run(&pair("LDG.E", "desc[UR4][R2.64]"), true).unwrap().0, 2);
}

#[test]
fn a_late_result_lands_on_a_newer_one() {
    let write = |wait: &str| {
        format!("[B------:R-:W1:Y:S15] LDG.E R4, desc[UR4][R2.64]\n[B{wait}:R-:W-:Y:S01] MOV R4, 0x9")
    };
    let reason = "R4 was overwritten by an earlier result that arrived late";
    assert_trap(&write("-1----"), &write("------"), (9, 0x0707_0707), reason);
}

#[test]
fn overwriting_a_source_that_is_not_yet_read_stops_the_run() {
    let store = |wait: &str, value: u32| {
        let body =
            format!("[B------:R1:W-:Y:S15] STS [RZ+0x400], R5\n[B{wait}:R-:W-:Y:S01] MOV R5, {value:#x}");
        run(&body, true).map(drop)
    };
    assert_eq!([store("-1----", 9), store("------", 2)], [Ok(()), Ok(())]);
    assert!(store("------", 9).unwrap_err().contains("R5 is overwritten before the instruction at /*0060*/"));
}

#[test]
fn r2p_puts_back_the_old_value_of_a_predicate_in_flight() {
    let unpack = |cycles| {
        format!("{} ISETP.NE.AND P0, PT, R4, R5, PT\n{SLOW} R2P PR, R5, 0x6\n@P0 MOV R4, 0x9", stall(cycles))
    };
    assert_trap(&unpack(4), &unpack(2), (9, 1), "P0 was read before its new value had arrived");
}

#[test]
fn a_kept_operand_outlives_a_write_unless_its_own_unit_evicts_it() {
    let kept = |second: &str| {
        format!(
            "[B------:R-:W-:-:S02] HFMA2 R6, R5.reuse, RZ, RZ\n{SLOW} {second} R7, R5, RZ, RZ
             {SLOW} MOV R5, 0x10\nIADD3 R4, R5, RZ, RZ"
        )
    };
    let reason = "R5 came from the operand cache after it had been written";
    assert_trap(&kept("HFMA2"), &kept("HFMA2.MMA"), (0x10, 2), reason);
}

#[test]
fn another_path_may_not_take_the_uniform_registers_of_a_bulk_operation() {
    let diverged = |wait: &str| {
        let body = format!(
            "[B------:R-:W0:Y:S02] S2R R0, SR_TID.X\n{SLOW} ISETP.EQ.AND P0, PT, R0, RZ, PT\n{SLOW} BSSY B0, end
             {SLOW} @P0 BRA other\n{SLOW} UMOV UR6, 0x400\n{SLOW} UMOV UR8, 0x1\n{SLOW} UMOV UR9, 0x1
             [B------:R1:W-:Y:S15] SYNCS.EXCH.64 URZ, [UR6], UR8\n[B{wait}:R-:W-:Y:S15] BRA join
             other:\n{} UMOV UR6, 0x408\njoin:\n{} BSYNC B0\nend:",
            stall(15),
            stall(15)
        );
        let listing = format!("{body}\n{SLOW} EXIT");
        let run =
            |seed| launch_on(Target::Sm90, &listing, (32, 16), &Settings { seed, ..Settings::strict() });
        (0..20).filter_map(|seed| run(seed).err()).collect::<Vec<_>>()
    };
    assert_eq!(diverged("-1----"), [""; 0]);
    assert!(diverged("------")[0].contains("UR6 is overwritten before"));
}
