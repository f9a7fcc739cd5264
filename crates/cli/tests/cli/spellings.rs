//! PTX that is rarely written, or only by one compiler, has to compute what it says.

use cubin::{Cubin, PointeeSpace};
use emulator::{Launch, Settings};

use crate::support::*;

const MODERN: &str = ".version 9.5\n.target sm_80\n.address_size 64\n";

/// The first `count` words that two threads of the kernel `k` leave in its buffer.
fn results(cubin: &Cubin, count: usize) -> Vec<u32> {
    let launch = r#"{"entry": "k", "grid": 1, "block": 2, "params": [{"buffer": 0}],
                     "buffers": [{"type": "u32", "count": 16}]}"#;
    let launch = Launch::parse(launch.as_bytes(), "".as_ref()).unwrap();
    let outcome =
        emulator::run(cubin, &launch, &Settings::default()).unwrap_or_else(|fault| panic!("{fault}"));
    outcome.buffers[0].as_chunks().0[..count].iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// `items` go before the kernel, whose body is `code`.
#[track_caller]
fn check(header: &str, items: &str, code: &str, expected: &[u32]) {
    let (folder, ptx) = (Folder::new(), format!("{header}{items}\n{}", body("k", "", code)));
    for options in ["-arch=sm_80 -O0", "-arch=sm_89 --skip=inline", "-arch=sm_90"] {
        let cubin = folder.compile(&ptx, &format!("{options} --verify-each"));
        assert_eq!(results(&cubin, expected.len()), expected, "{options}");
    }
}

#[test]
fn a_wide_access_may_reach_into_the_padding_of_a_parameter() {
    let function = |name: &str, first: &str| {
        format!(
            ".func (.param .align 16 .b8 out[12]) {name}(.param .align 16 .b8 three[12]) {{
             .reg .b32 %t<4>; .reg .b64 %at; {first} ld.param.v4.b32 {{%t0, %t1, %t2, %t3}}, [three];
             st.param.v4.b32 [out], {{%t2, %t1, %t0, %t3}}; ret; }}"
        )
    };
    let items = function("turn", "") + &function("turn_in_memory", "mov.u64 %at, three;");
    let code = ".param .align 16 .b8 x[12], y[12], z[12]; .param .b32 neighbour; st.param.b32 [neighbour], 9;
                st.param.v4.b32 [x], {10, 20, 30, 40}; call (y), turn, (x); call (z), turn_in_memory, (y);
                ld.param.v4.b32 {%r0, %r1, %r2, %r3}, [y]; ld.param.v2.b32 {%r4, %r5}, [z+8];
                st.global.v4.b32 [%a], {%r0, %r1, %r2, %r4}; ld.param.b32 %r6, [neighbour]; st.global.b32 [%a+16], %r6;";
    check(MODERN, &items, code, &[30, 20, 10, 30, 9]);
}

#[test]
fn a_constant_of_128_bits_is_extended_with_zeros() {
    let items = ".func (.reg .b128 %out) same(.reg .b128 %in) { mov.b128 %out, %in; ret; }";
    let code = ".reg .b128 %q; mov.b128 %q, -3; st.global.b128 [%a], %q; st.global.b128 [%a+16], 0x500000007;
                call (%q), same, (6); st.global.b128 [%a+32], %q;";
    check(MODERN, items, code, &[!2, !0, 0, 0, 7, 5, 0, 0, 6, 0, 0, 0]);
}

#[test]
fn a_range_declares_variables_in_every_space() {
    let items = ".visible .global .u32 far<3>; .const .u32 fixed<2>;
                 .func (.param .b32 out) twice(.param .b32 in) { .reg .b32 %t; ld.param.b32 %t, [in];
                 add.u32 %t, %t, %t; st.param.b32 [out], %t; ret; }";
    let code = ".shared .u32 near<2>; .local .u32 own<12>; .param .b32 passed<2>;
                st.u32 [far0], 1; st.u32 [far2], 2; st.u32 [near0], 3; st.u32 [near1], 4; st.u32 [own1], 5;
                st.u32 [own11], 6; st.param.b32 [passed0], 7; call (passed1), twice, (passed0);
                ld.volatile.u32 %r0, [far0]; ld.volatile.u32 %r1, [near0]; ld.u32 %r2, [own1];
                ld.param.b32 %r3, [passed1]; ld.const.u32 %r4, [fixed1]; add.u32 %r3, %r3, %r4;
                st.global.v4.u32 [%a], {%r0, %r1, %r2, %r3};";
    check(MODERN, items, code, &[1, 3, 5, 14]);
}

#[test]
fn line_markers_gaps_and_prototypes_without_semicolons_change_nothing() {
    let items = "#line 7 \"a #b.in\"\n.func nothing()\n.func nothing() { ret; }\n# 1 \"<built-in>\" 1 3\r\n";
    let code = ".reg .v2 .u32 %v; mov.u32 %v .x, %ntid /* along */ .x; mov.u32 %v\n.y, 0x0500;\n# 9 \"c\"\n
                vadd.u32.u32.u32 %r0, %v .x, 1; mov.u32 %r1, %v.y; vadd.u32.u32.u32 %r1, %r1 .b1, %r0 .h0;
                call nothing; st.global.v2.u32 [%a], {%r0, %r1};";
    check(MODERN, items, code, &[3, 8]);
}

#[test]
fn old_targets_need_no_rounding_on_mad_and_the_oldest_flush() {
    // The product's last bit survives only in a fused operation. The sum is of two subnormal numbers.
    let code = "ld.global.f32 %f3, [%a+32]; add.rn.f32 %f0, %f3, 0f3f800800; mad.f32 %f1, %f0, %f0, 0fbf801000;
                mov.b32 %r0, %f3; or.b32 %r0, %r0, 3; add.rn.f32 %f2, %r0, %r0; st.global.v2.f32 [%a], {%f1, %f2};";
    check(".version 3.1 .target sm_30 .address_size 64\n", "", code, &[0x3380_0000, 6]);
    check(".version 8.0 .target sm_13 .address_size 64\n", "", code, &[0x3380_0000, 0]);
}

#[test]
fn carryless_products_and_angles_in_turns() {
    let code = ".reg .b64 %w<3>; ld.global.u64 %w0, [%a+32]; or.b64 %w0, %w0, 0xc000000000000003;
                clmad.lo.u64 %w1, %w0, 7, 0x100; clmad.hi.u64 %w2, %w0, %w0, 0; st.global.v2.u64 [%a], {%w1, %w2};
                ld.global.f32 %f0, [%a+32]; cos.approx.ftz.2pi.f32 %f1, %f0; add.f32 %f0, %f0, 0.75;
                sin.approx.ftz.2pi.f32 %f2, %f0; st.global.v2.f32 [%a+16], {%f1, %f2};";
    check(MODERN, "", code, &[0x109, 0x4000_0000, 0, 0x5000_0000, 1f32.to_bits(), (-1f32).to_bits()]);
}

#[test]
fn attributes_after_a_type_describe_the_pointee() {
    let parameters = ".param .u8 a, .param .u32 .align 16 b, .param .u64 .ptr .texref c, \
                      .param .u64 .ptr .surfref d, .param .u64 .ptr .samplerref e";
    with_both(|folder| {
        let cubin = folder.compile(&format!("{HEADER}.entry k({parameters}) {{ ret; }}"), "-arch=sm_75");
        let found: Vec<_> =
            cubin.kernel("k").unwrap().parameters.iter().map(|it| (it.offset, it.pointee)).collect();
        use PointeeSpace::*;
        assert_eq!(
            found,
            [(0, None), (4, None), (8, Some(Texture)), (16, Some(Surface)), (24, Some(Sampler))]
        );
    });
}

/// Each sums `count` words of its last parameter. `after` also has a structure on the stack, and an aligned frame.
const VARIADIC: [&str; 2] = [
    ".func (.param .b32 sum) total(.param .b32 count, .param .align 4 .b8 rest[])",
    ".func (.param .b32 sum) after(.param .b32 count, .param .align 4 .b8 big[52], .param .align 16 .b8 rest[])",
];

fn variadic_definitions() -> String {
    let starts = [
        "mov.u32 %sum, 0;",
        ".local .align 32 .b8 own[64]; ld.param.b32 %word, [big+48]; st.volatile.local.b32 [own+32], %word;
         ld.volatile.local.b32 %sum, [own+32]; ld.param.b32 %word, [rest+4]; add.u32 %sum, %sum, %word;",
    ];
    let define = |(prototype, start): (&&str, &str)| {
        format!(
            ".visible {prototype} {{ .reg .b32 %left, %sum, %word; .reg .b64 %at; .reg .pred %done; {start}
             ld.param.b32 %left, [count]; mov.u64 %at, rest;
             next: setp.eq.u32 %done, %left, 0; @%done bra end; ld.local.b32 %word, [%at]; add.u32 %sum, %sum, %word;
             add.u64 %at, %at, 4; sub.u32 %left, %left, 1; bra next; end: st.param.b32 [sum], %sum; ret; }}\n"
        )
    };
    VARIADIC.iter().zip(starts).map(define).collect()
}

const VARIADIC_CALLS: &str = "
    .reg .b64 %pointer; .param .b32 out; .param .align 4 .b8 one[4], three[12], big[52]; .param .align 16 .b8 two[8];
    mov.u32 %r9, %tid.x; mad.wide.u32 %a, %r9, 16, %a; add.u32 %r8, %r9, 2;
    st.param.b32 [three], 1; st.param.b32 [three+4], 20; st.param.b32 [three+8], 300;
    call (out), total, (%r8, three); ld.param.b32 %r0, [out];
    call (out), total, (0); ld.param.b32 %r1, [out];
    st.param.b32 [big+48], 5000; st.param.v2.b32 [two], {7, 80}; call (out), after, (2, big, two); ld.param.b32 %r2, [out];
    shape: .callprototype (.param .b32 _) _ (.param .b32 _, .param .align 4 .b8 _[]);
    mov.u64 %pointer, total; st.param.b32 [one], %r8; call (out), %pointer, (1, one), shape; ld.param.b32 %r3, [out];
    st.global.v4.u32 [%a], {%r0, %r1, %r2, %r3};";
const VARIADIC_RESULTS: [u32; 8] = [21, 0, 5167, 2, 321, 0, 5167, 3];

#[test]
fn a_parameter_of_unstated_size_takes_any_array_or_none() {
    check(MODERN, &variadic_definitions(), VARIADIC_CALLS, &VARIADIC_RESULTS);
}

#[test]
fn such_a_parameter_passes_between_our_objects_and_those_of_ptxas() {
    let (Some(ptxas), Some(nvlink)) = (nvidia("ptxas"), nvidia("nvlink")) else { return };
    let (folder, declarations) =
        (Folder::new(), VARIADIC.map(|prototype| format!(".extern {prototype};\n")).concat());
    folder.write("callee.ptx", format!("{MODERN}{}", variadic_definitions()));
    folder.write("caller.ptx", format!("{MODERN}{declarations}{}", body("k", "", VARIADIC_CALLS)));
    for target in ["sm_80", "sm_90"] {
        for part in ["caller", "callee"] {
            folder.assemble(&format!("-arch={target} -c {part}.ptx -o our_{part}.cubin")).said_nothing();
            folder.run(&ptxas, &format!("-arch={target} -c {part}.ptx -o their_{part}.cubin")).exits(0);
        }
        for (caller, callee) in [("our", "our"), ("our", "their"), ("their", "our")] {
            let objects = format!("{caller}_caller.cubin {callee}_callee.cubin");
            folder.run(&nvlink, &format!("-arch={target} {objects} -o linked.cubin")).exits(0);
            assert_eq!(results(&folder.cubin("linked.cubin"), 8), VARIADIC_RESULTS, "{target} {objects}");
        }
    }
}

#[test]
fn a_video_instruction_merges_the_low_half_of_its_result() {
    let code = "mov.u32 %r0, 0x11234; mov.u32 %r1, 1; mov.u32 %r2, 0xaaaabbbb;
        vadd.u32.u32.u32 %r3.h1, %r0, %r1, %r2; st.global.u32 [%a], %r3;";
    check(MODERN, "", code, &[0x1235_bbbb]);
}

#[test]
fn the_last_three_words_of_shared_memory_can_be_read_at_once() {
    let code = ".shared .align 16 .u32 three[3]; mov.u32 %r0, %tid.x; mov.u32 %r1, three; mad.lo.u32 %r1, %r0, 4, %r1;
                add.u32 %r0, %r0, 5; st.shared.u32 [%r1], %r0; st.shared.u32 [three+8], 7; bar.sync 0;
                ld.shared.u32 %r2, [three]; ld.shared.u32 %r3, [three+4]; ld.shared.u32 %r4, [three+8];
                st.global.v4.u32 [%a], {%r2, %r3, %r4, %r4};";
    check(MODERN, "", code, &[5, 6, 7]);
}
