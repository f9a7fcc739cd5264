//! The messages for mistakes that are common in PTX written by hand.

use crate::{HEADER, kernel, try_module};
use std::fmt::Write;
use warpas_ptx_frontend::{Severity, limits};

fn report(source: &str) -> String {
    let mut text = String::new();
    for found in try_module(&[source]).expect_err(source) {
        let line = source.lines().nth((found.line as usize).wrapping_sub(1)).unwrap_or_default();
        let marker =
            " ".repeat(found.column.max(1) as usize - 1) + &"^".repeat(found.span.text(source).len());
        writeln!(text, "{line}\n{}\n{found}\n", marker.trim_end()).unwrap();
    }
    text
}

#[test]
fn mistakes_in_a_body() {
    let bodies = [
        "add.s32 %r1, %r2, %r3\nret;",
        "add.s32 %r1 %r2, %r3;",
        "mull.lo.s32 %r1, %r2, %r3;",
        "ld.gloabl.f32 %f1, [%rd0];",
        "add %r1, %r2, %r3;",
        "mul.s32 %r1, %r2, %r3;",
        "div.f32 %f1, %f2, %f3;",
        "cvt.f32.s32 %f1, %r1;",
        "and.u32 %r1, %r2, 255;",
        "add.s32 %r8, %r2, 1;",
        "add.s32 r1, %r2, 1;",
        "add.s64 %rd1, %rd0, %r1;",
        "add.s32 %r1, %f1, 1;",
        "add.s32 %r1, %r2;",
        "mul.f32 %f1, %f1, 2;",
        "mul.f32 %f1, %f1, 2.0f;",
        "mov.u32 %r1, %tid;",
        "mov.u32 %r1, %ctid.x;",
        "mov.u32 %tid.x, 0;",
        "ld.global.u32 %r1, %rd0;",
        "ld.global.u32 %r1, [%rd0+%rd1];",
        "st.global.u32 %r1, [%rd0];",
        "ld.global.v4.u32 {%r1, %r2}, [%rd0];",
        "ld.global.u64 %rd1, [data];",
        "st.param.u64 [data], %rd0;",
        "add.s32 %r1, [%rd0], 1;",
        "again: bra agian;",
        "@%r1 ret;",
        "shfl.down.b32 %r1, %r2, 1, 31;",
        "elect.sync %r1|%p1, -1;",
        "bar.sync 16;",
        ".reg .u32 %r3;",
        ".reg .bf16 half;",
        "# a comment",
    ];
    let all: String = bodies.iter().map(|body| report(&format!("{HEADER}{}", kernel(body)))).collect();
    insta::assert_snapshot!(all);
}

#[test]
fn mistakes_in_a_module() {
    let items = [
        ".entyr k() { ret; }",
        ".entry k() { ret;",
        ".entry k() .maxthreads 64, 1, 1 .maxnregs 32 { ret; }",
        ".entry k() { ret; }\n.entry k() { ret; }",
        ".entry k() { call later; }\n.func later() { ret; }",
        ".func f(.param .b32 a) { ret; }\n.entry k() { call f; }",
        ".shared .f32 tile[];",
        ".shared .u32 count = 0;",
        ".global .u32 pair[2] = {1, 2, 3};",
        ".global .align 3 .u32 odd;",
    ];
    let headers = [
        ".target sm_80",
        ".version 8.0\n.entry k() { ret; }",
        ".version 6.0\n.target sm_80",
        ".version 8.0\n.target sm_90",
        ".version 8.0\n.target sm_80\n.address_size 32",
    ];
    let sources = items.iter().map(|item| format!("{HEADER}{item}")).chain(headers.map(String::from));
    insta::assert_snapshot!(sources.map(|source| report(&source)).collect::<String>());
}

#[test]
fn operands_that_the_hardware_would_misread() {
    let product = "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0, %r1}, %rd0, %rd0, 1";
    let bodies = [
        "cp.async.ca.shared.global [%r0], [%rd0], 32;".into(),
        "cp.async.cg.shared.global [%r0], [%rd0], 16, 20;".into(),
        "cp.async.bulk.global.shared::cta.bulk_group [%rd0], [%r0], 24;".into(),
        "cp.async.bulk.prefetch.tensor.4d.L2.global.im2col [%rd0, {0, 0, 0, 0}], {1};".into(),
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.min.f32 [%rd0], [%r0], 16;".into(),
        "mbarrier.arrive.shared::cluster.b64 %rd1, [%r0];".into(),
        "cp.async.ca.shared.global [%r0], [%rd0], 4, %rd1;".into(),
        ".local .b32 own; red.add.u32 [own], 1;".into(),
        "setmaxnreg.inc.sync.aligned.u32 100;".into(),
        "tensormap.replace.tile.global.box_dim.b1024.b32 [%rd0], 5, %r0;".into(),
        format!("{product}, 2, 1, 0, 0;"),
        format!("{product}, 1, 1, 1;"),
    ];
    let options = warpas_ptx_frontend::Options::new(90, true);
    let message = |body: &String| {
        let source = format!(".version 8.8\n.target sm_90a\n.address_size 64\n{}", kernel(body));
        let found = warpas_ptx_frontend::translate(&[&source], &options).map(drop).expect_err(body);
        format!("{body}\n{}\n\n", found[0])
    };
    insta::assert_snapshot!(bodies.iter().map(message).collect::<String>());
}

#[test]
fn semantic_errors_accumulate_and_a_syntax_error_stops() {
    let source = format!("{HEADER}{}.entry }}\n.entry late() {{ bad; }}", kernel("bad;\nadd.s32 %r1, x, 1;"));
    let found: Vec<_> =
        try_module(&[&source]).unwrap_err().iter().map(|each| (each.line, each.severity)).collect();
    assert_eq!(found, [(7, Severity::Error), (8, Severity::Error), (10, Severity::Fatal)]);
}

#[test]
fn the_version_probe_has_exactly_two_apostrophes() {
    let errors = try_module(&[".version 99.99"]).unwrap_err();
    assert_eq!(errors[0].to_string().split('\'').skip(1).collect::<Vec<_>>(), ["9.5", ""]);
}

#[test]
fn limits_are_refused() {
    let last_message = |body: String| {
        try_module(&[&format!("{HEADER}{}", kernel(&body))]).unwrap_err().pop().unwrap().message
    };
    assert_eq!(last_message("{".repeat(100_000)), "Brackets nest more than 1000 deep");
    assert_eq!(last_message("bad;".repeat(10 * limits::ERRORS)), "Too many errors");
    assert!(last_message(".local .b8 huge[1 << 40];".into()).contains("too large"));
}
