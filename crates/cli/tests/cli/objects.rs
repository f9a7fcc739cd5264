//! Calls of every kind, within one module and between objects that nvlink joins.

mod conventions;
mod linking;
mod placement;

use cubin::Cubin;
use emulator::{Launch, Settings};

use crate::support::*;

const LAUNCH: &str = r#"{"entry": "program", "grid": 1, "block": 32, "params": [{"buffer": 0}],
                         "buffers": [{"type": "u32", "count": 384}]}"#;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("program.ptx", include_str!("ptx/program.ptx"));
    folder.write("library.ptx", include_str!("ptx/library.ptx"));
    folder
}

fn expected(thread: u32) -> [u32; 12] {
    [
        (thread + 1) % 32 * 3,
        [10, 3, 2 * thread, 1000 + thread][thread as usize % 4],
        (0..=thread % 8).sum(),
        100 + thread,
        6,
        500 - thread,
        if thread % 2 == 1 { thread + 5 } else { 2 * thread },
        thread / 2,
        [2, 3, 5, 7][thread as usize % 4] + 20,
        1042,
        77,
        (0x2_1000_0000_0000 / (0x3_0000_0000 + u64::from(thread))) as u32,
    ]
}

fn check(cubin: &Cubin, what: &str) {
    let launch = Launch::parse(LAUNCH.as_bytes(), "".as_ref()).unwrap();
    let outcome =
        emulator::run(cubin, &launch, &Settings::default()).unwrap_or_else(|fault| panic!("{what}: {fault}"));
    let words: Vec<u32> =
        outcome.buffers[0].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    for (thread, got) in (0..).zip(words.chunks(12)) {
        assert_eq!(got, expected(thread), "{what}, thread {thread}");
    }
}

#[test]
fn two_files_call_each_other_in_one_module() {
    let folder = folder();
    for target in ["sm_75", "sm_80", "sm_89", "sm_90"] {
        for options in ["-O0", "-O3", "--skip=inline", "-maxrregcount=24"] {
            folder
                .assemble(&format!("-arch={target} {options} --verify-each library.ptx program.ptx"))
                .said_nothing();
            check(&folder.cubin("elf.o"), &format!("{target} {options}"));
        }
    }
}

#[test]
fn objects_link_with_each_other_and_with_those_of_ptxas() {
    let (Some(ptxas), Some(nvlink)) = (nvidia("ptxas"), nvidia("nvlink")) else { return };
    let folder = folder();
    for target in ["sm_75", "sm_89", "sm_90"] {
        for part in ["program", "library"] {
            folder
                .assemble(&format!("-arch={target} -c -lineinfo {part}.ptx -o our_{part}.cubin"))
                .said_nothing();
            folder.run(&ptxas, &format!("-arch={target} -c {part}.ptx -o their_{part}.cubin")).exits(0);
            folder.run(TOOLS, &format!("diff our_{part}.cubin their_{part}.cubin")).exits(0);
        }
        for (program, library) in [("our", "our"), ("our", "their"), ("their", "our")] {
            let objects = format!("{program}_program.cubin {library}_library.cubin");
            folder.run(&nvlink, &format!("-arch={target} {objects} -o linked.cubin")).exits(0);
            let linked = folder.cubin("linked.cubin");
            assert_eq!(linked.kernel("program").unwrap().barriers, 3);
            check(&linked, &format!("{target} {objects}"));
        }
    }
}

#[test]
fn lanes_meet_across_two_of_our_objects() {
    let Some(nvlink) = nvidia("nvlink") else { return };
    let folder = Folder::new();
    let swap =
        "mov.u32 %r0, %tid.x; bar.warp.sync -1; barrier.sync 2; shfl.sync.bfly.b32 %r1, %r0, 16, 31, -1;";
    let helper = ".func (.reg .b32 %result) swap()";
    let library = format!(".visible {helper} {{ .reg .b32 %r<2>; {swap} mov.u32 %result, %r1; ret; }}");
    let code = format!(
        "mov.u32 %r0, %tid.x; setp.lt.u32 %low, %r0, 16; @%low bra LOW; call (%r1), swap; bra END; LOW: {swap}
         END: mad.wide.u32 %a, %r0, 4, %a; st.global.u32 [%a], %r1;"
    );
    let program = body("program", "", &format!(".reg .pred %low; {code}"));
    folder.write("library.ptx", format!("{HEADER}{library}"));
    folder.write("program.ptx", format!("{HEADER}.extern {helper};\n{program}"));
    let launch = Launch::parse(LAUNCH.as_bytes(), "".as_ref()).unwrap();
    for target in ["sm_75", "sm_90"] {
        for part in ["program", "library"] {
            folder.assemble(&format!("-arch={target} -c {part}.ptx -o {part}.cubin")).said_nothing();
        }
        let functions = folder.cubin("library.cubin").functions;
        for name in
            ["warp", "barrier_sync_2", "shuffle_butterfly"].map(|kind| format!("__warpas_meet_{kind}"))
        {
            assert!(functions.iter().any(|function| function.name == name), "{name}");
        }
        folder.run(&nvlink, &format!("-arch={target} program.cubin library.cubin -o linked.cubin")).exits(0);
        let outcome = emulator::run(&folder.cubin("linked.cubin"), &launch, &Settings::default()).unwrap();
        let got = outcome.buffers[0].as_chunks().0[..32].iter().map(|word| u32::from_le_bytes(*word));
        assert_eq!(Vec::from_iter(got), Vec::from_iter((0..32).map(|lane| lane ^ 16)), "{target}");
    }
}

#[test]
fn a_texture_reference_stays_with_its_kernel() {
    let fetch =
        "ld.u32 %r0, [%a];\ntex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [image, {%r0}];\nst.f32 [%a], %f0;";
    let ptx = format!("{HEADER}.global .texref image;\n{}", body("k", "", fetch));
    let folder = Folder::new();
    let object = folder.compile(&ptx, "-c");
    assert_eq!(object.name_of(object.functions[0].bank0.relocations[0].symbol), "image");
    folder.write("in.ptx", ptx.replace(".entry", ".func"));
    folder.assemble("-c in.ptx").fails("'image' is not supported in 'k'");
}

#[test]
fn a_fetch_by_gradients_in_three_dimensions_calls_the_driver() {
    let vector = "{%f0, %f1, %f2, %f3}";
    let code =
        format!("tex.grad.3d.v4.f32.f32 {vector}, [%a, {vector}], {vector}, {vector}; st.f32 [%a], %f1;");
    let cubin = Folder::new().compile(&format!("{HEADER}{}", body("k", "", &code)), "-arch=sm_90");
    let kernel = cubin.kernel("k").unwrap();
    assert_eq!(cubin.name_of(kernel.externs[0]), "__cuda_syscall_tex_grad_3d_v4_f32_f32");
    assert_eq!(kernel.registers, 32);
}

#[test]
fn values_stay_in_high_registers_across_a_call_of_the_driver() {
    let declarations = ".extern .func free(.param .b64 a);\n.extern .func other(.param .b64 a);\n";
    let loads = (0..50).map(|index| format!("ld.volatile.global.u32 %r{index}, [%a];\n")).collect::<String>();
    let stores =
        (0..50).map(|index| format!("st.volatile.global.u32 [%a], %r{index};\n")).collect::<String>();
    let is_dense = |(callee, options)| {
        let kernel = body("k", "", &format!("{loads} call {callee}, (%a); {stores}"));
        Folder::new().compile(&format!("{HEADER}{declarations}{kernel}"), options).functions[0].registers
            <= 80
    };
    let rows = [
        ("free", "-arch=sm_80"),
        ("free", "-arch=sm_90"),
        ("free", "-arch=sm_90 -c"),
        ("free", "-arch=sm_75"),
        ("other", "-arch=sm_90 -c"),
    ];
    assert_eq!(rows.map(is_dense), [true, true, false, false, false]);
}

#[test]
fn nothing_is_kept_for_after_a_failed_assertion() {
    let declaration = ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);\n";
    let loads = (0..50).map(|index| format!("ld.volatile.global.u32 %r{index}, [%a];\n")).collect::<String>();
    let stores =
        (0..50).map(|index| format!("st.volatile.global.u32 [%a], %r{index};\n")).collect::<String>();
    let check = ".reg .pred %p; setp.ne.u32 %p, %r49, 0; @%p bra fine; call __assertfail, (%a, %a, %r0, %a, %a); fine:";
    let kernel = body("k", "", &format!("{loads} {check} {stores}"));
    assert!(
        Folder::new().compile(&format!("{HEADER}{declaration}{kernel}"), "").functions[0].registers <= 64
    );
}

#[test]
fn invariants_stay_in_a_loop_that_calls() {
    let sums =
        (1..=30).map(|term| format!("mad.lo.u32 %r1, %r0, %r0, {term}; st.volatile.global.u32 [%a], %r1;\n"));
    let sums = sums.collect::<String>();
    let again = "ld.volatile.global.u32 %r2, [%a]; setp.ne.u32 %p, %r2, 0; @%p bra again;";
    let code = format!(".reg .pred %p; mov.u32 %r0, %tid.x; again: {sums} call elsewhere; {again}");
    let ptx = format!("{HEADER}.extern .func elsewhere();\n{}", body("k", "", &code));
    assert!(Folder::new().compile(&ptx, "-c").functions[0].registers <= 32);
}

/// ptxas's code on another path of the warp may have used the pair meanwhile, and so may the driver's.
#[test]
fn the_descriptor_is_loaded_again_after_a_pause() {
    let polling = ".visible .func poll(.reg .b64 a) { .reg .b32 x; .reg .pred p;
        again: ld.volatile.global.u32 x, [a]; setp.eq.u32 p, x, 0; @p bra again;
        bar.warp.sync 3; st.global.u32 [a+4], x; ret; }";
    let cubin = Folder::new().compile(&(HEADER.to_owned() + polling), "-arch=sm_90 -c");
    let (mut is_loaded, mut accesses) = (false, 0);
    for inst in instructions(&cubin) {
        match inst.op {
            sass::Op::YIELD | sass::Op::WARPSYNC | sass::Op::BSYNC | sass::Op::CALL | sass::Op::BRA => {
                is_loaded = false
            }
            sass::Op::ULDC => is_loaded = true,
            sass::Op::LDG | sass::Op::STG => accesses += usize::from(is_loaded),
            _ => {}
        }
    }
    assert_eq!(accesses, 2);
}
