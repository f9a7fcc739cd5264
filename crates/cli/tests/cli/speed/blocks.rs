//! A kernel without bounds stays within the registers that a large block allows.

use sass::Op;

use super::registers::{compile, kernel};
use super::{count, repeated};

#[test]
fn a_kernel_without_bounds_can_still_be_launched_with_the_largest_block() {
    let loads = repeated(0..96, |index| {
        format!("ld.global.nc.f32 %f1, [%a+{}]; fma.rn.f32 %f0, %f0, %f0, %f1;", 4096 * index)
    });
    let invariants = format!(
        "mov.b32 %f0, %r0; again: {loads} setp.lt.f32 %p0, %f0, 9.0; @%p0 bra again; st.global.f32 [%a], %f0;"
    );
    let rows = repeated(0..64, |row| {
        let sums = repeated(0..4, |index| format!("fma.rn.f32 %r1, %r1, %r1, %f{index};"));
        format!("ld.global.v4.f32 {{%f0, %f1, %f2, %f3}}, [%a+{}]; {sums}", 512 * row)
    });
    let loads_in_flight = format!("mov.u32 %r1, %r0; {rows} st.global.u32 [%a], %r1;");
    for code in [invariants, loads_in_flight] {
        let [open, bounded] =
            ["", ".maxnreg 255"].map(|directives| compile("", &kernel(directives, &code)).0);
        assert!(open <= 64 && bounded > 64, "{open} and {bounded}");
    }
}

/// A loop that keeps this many loaded values live, around `work`.
fn around_loop(values: usize, before: &str, work: &str) -> String {
    let loads = repeated(0..values, |index| format!("ld.volatile.global.u32 %r{}, [%a];", index + 2));
    let stores = repeated(0..values, |index| format!("st.volatile.global.u32 [%a], %r{};", index + 2));
    format!(
        "{loads} {before} again: .pragma \"nounroll\"; ld.volatile.global.u32 %r1, [%a]; {work}
        setp.ne.u32 %p0, %r1, 0; @%p0 bra again; {stores}"
    )
}

#[test]
fn arithmetic_from_before_a_loop_is_repeated_to_keep_the_largest_block() {
    let products = repeated(0..30, |index| format!("mul.rn.f32 %r{}, %r{}, 3.0;", index + 60, index + 2));
    let work = repeated(0..30, |index| format!("fma.rn.f32 %r1, %r1, %r1, %r{};", index + 60));
    let (registers, insts) = compile("", &kernel("", &around_loop(45, &products, &work)));
    assert_eq!((registers <= 64, count(&insts, Op::STL)), (true, 0), "{registers}");
}

#[test]
fn a_few_words_are_spilled_for_the_largest_block_and_many_are_not() {
    let work = "mad.lo.u32 %r1, %r1, %r1, 7;".repeat(20);
    let [(few, spilled), (many, kept)] =
        [59, 72].map(|values| compile("", &kernel("", &around_loop(values, "", &work))));
    assert!(few <= 64 && (1..=8).contains(&count(&spilled, Op::STL)), "{few}");
    assert!(many > 64 && count(&kept, Op::STL) == 0, "{many}");
}
