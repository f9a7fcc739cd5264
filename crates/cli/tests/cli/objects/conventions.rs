//! What the two ends of a call between objects expect of each other. `xtask objects` tries random signatures.

use super::linking::*;
use crate::support::*;

const LIVE: u32 = 60;

/// Copies `LIVE` words, from word `first` to word `first + 128`, and holds them all during `between`.
fn copy_around(first: u32, between: &str) -> String {
    let at = |index: u32| 4 * (first + index);
    let loads = (0..LIVE).map(|index| format!("ld.volatile.global.u32 %r{index}, [%a+{}];\n", at(index)));
    let stores =
        (0..LIVE).map(|index| format!("st.volatile.global.u32 [%a+{}], %r{index};\n", at(index + 128)));
    loads.chain([between.into()]).chain(stores).collect()
}

/// Both the kernel and the function `name` fill their registers.
fn check_crowded_call(target: &str, name: &str, directives: &str) {
    let function = format!(".func {name}(.reg .b64 %a) {directives}");
    let callee = format!(".visible {function} {{ .reg .b32 %r<100>; {} ret; }}", copy_around(LIVE, ""));
    let pointer = format!(
        ".reg .b64 %to; mov.u64 %to, {name}; st.volatile.u64 [%a+1016], %to; ld.volatile.u64 %to, [%a+1016];
         shape: .callprototype _(.reg .b64 _) {directives}; call %to, (%a), shape;"
    );
    // ptxas refuses the address of a function with one of the driver's names.
    for call in [format!("call {name}, (%a);")].into_iter().chain((name == "f").then_some(pointer)) {
        let caller = format!(".extern {function};\n{}", body("k", "", &copy_around(0, &call)));
        for linked in linked_each_way(target, [&caller, &callee]) {
            assert_eq!(run(&linked, 1)[128..248], Vec::from_iter(0..2 * LIVE), "{target} {function} {call}");
        }
    }
}

#[test]
fn abi_preserve_holds_between_objects() {
    for (target, directives) in [
        ("sm_80", ".abi_preserve 0"),
        ("sm_86", ".abi_preserve 1 .abi_preserve_control 11"),
        ("sm_89", ".abi_preserve 237"),
        ("sm_90", ".abi_preserve 2"),
        ("sm_90a", ".abi_preserve 41 .abi_preserve_control 0"),
    ] {
        check_crowded_call(target, "f", directives);
    }
}

#[test]
fn a_whole_program_needs_no_abi_preserve() {
    let callee = format!(
        ".func f(.reg .b64 %a) .abi_preserve 200 {{ .pragma \"noinline\"; .reg .b32 %r<100>; {} ret; }}",
        copy_around(LIVE, "")
    );
    let ptx = format!("{HEADER_9}{callee}{}", body("k", "", &copy_around(0, "call f, (%a);")));
    let cubin = Folder::new().compile(&ptx, "-arch=sm_90 -maxrregcount=32");
    assert_eq!(run(&cubin, 1)[128..248], Vec::from_iter(0..2 * LIVE));
}

#[test]
fn a_convention_that_cannot_be_kept_is_refused() {
    let folder = Folder::new();
    for (declarations, message) in [
        (".visible .func f() .abi_preserve 238 { ret; }", "from 0 to 237"),
        (".visible .func f() .abi_preserve_control 12 { ret; }", "from 0 to 11"),
        (".visible .func f() .abi_preserve 4 .abi_preserve 4 { ret; }", "multiple times"),
        (".visible .func f(); .visible .func f() .abi_preserve 4 { ret; }", "does not match"),
        (".visible .entry k() .abi_preserve 4 { ret; }", "not allowed on a kernel"),
        (".visible .func f() .abi_preserve 30 { ret; }", "takes 48 registers, and the limit is 32"),
        (".visible .func f(.param .b32 a[11]) .abi_preserve 1 { ret; }", "over the return address"),
    ] {
        folder.write("in.ptx", format!("{HEADER_9}{declarations}"));
        folder.assemble("-arch=sm_90 -c -maxrregcount=32 in.ptx").fails(message);
    }
    folder.write("in.ptx", HEADER_9.replace("sm_80", "sm_75") + ".func f() .abi_preserve 4 { ret; }");
    folder.assemble("-arch=sm_90 in.ptx").fails("requires .target sm_80");
}

#[test]
fn another_object_may_define_a_function_of_the_driver() {
    check_crowded_call("sm_90", "free", "");
}

#[test]
fn an_assertion_handler_from_another_object_may_return() {
    let function = ".func __assertfail(.reg .b64 %a, .reg .b64 %b, .reg .b32 %c, .reg .b64 %d, .reg .b64 %e)";
    let code = "call __assertfail, (%a, %a, 7, %a, %a); st.u32 [%a+4], 8;";
    let caller = format!(".extern {function};\n{}", body("k", "", code));
    let callee = format!(".visible {function} {{ st.u32 [%a], %c; ret; }}");
    for linked in linked_each_way("sm_80", [&caller, &callee]) {
        assert_eq!(run(&linked, 1)[..2], [7, 8]);
    }
}

#[test]
fn the_emulator_serves_the_driver_s_functions_in_a_linked_cubin() {
    let declarations =
        ".extern .func (.reg .b64 %p) malloc(.reg .b64 %n);\n.extern .func free(.reg .b64 %p);\n";
    let code = ".reg .b64 %heap; call (%heap), malloc, (16); st.volatile.u32 [%heap], 42;
        ld.volatile.u32 %r0, [%heap]; call free, (%heap); st.u32 [%a], %r0;";
    for target in ["sm_89", "sm_90"] {
        for linked in linked_each_way(target, [&format!("{declarations}{}", body("k", "", code)), ""]) {
            assert_eq!(run(&linked, 1)[0], 42);
        }
    }
}

#[test]
fn prototypes_are_spelled_as_by_ptxas() {
    let kept = "7ffffffffffffffffffffffffffffffffffffffffffffffffffffffffff0fff9";
    for (signature, expected) in [
        ("(.param .b8 r) f(.param .b16 a, .param .f16 b, .param .b128 c)", "#bhhx".into()),
        ("f(.param .f32 a[3], .param .u16 b[1], .param .align 8 .b8 c[24])", "#vf3h1b24".into()),
        ("(.reg .v2 .f32 r) f(.reg .v4 .b8 a, .reg .v2 .f64 b, .reg .f64 c)", "#lixd".into()),
        ("f(.reg .b32 a) .abi_preserve 4 .abi_preserve_control 2", format!("#vi|1p4r18sBx00000003sRx{kept}")),
    ] {
        with_both(|folder| {
            let ptx = format!("{HEADER_9}.extern .func {signature};\n.visible .global .u64 pointer = f;");
            assert_eq!(folder.compile(&ptx, "-arch=sm_80 -c").call_graph.address_taken[0].1, expected);
        });
    }
}

#[test]
fn objects_of_the_first_release_work_with_new_ones() {
    let Some(nvlink) = nvidia("nvlink") else { return };
    let declarations = ".extern .func (.reg .b32 %result) swap(.reg .b32 %value);
        .extern .func (.reg .b32 %result) apply(.reg .b64 %function, .reg .b16 %value);
        .func (.reg .b32 %result) triple(.reg .b16 %value) {
            .local .align 4 .b8 frame[2048]; .reg .b64 %slot; .reg .b32 %index;
            cvta.local.u64 %slot, frame; cvt.u32.u16 %index, %value; mad.wide.u32 %slot, %index, 4, %slot;
            mul.wide.u16 %index, %value, 3; st.volatile.u32 [%slot], %index; ld.volatile.u32 %result, [%slot]; ret;
        }\n";
    let code = ".reg .pred %low; .reg .b64 %function; .reg .b16 %narrow;
        mov.u32 %r0, %tid.x; setp.lt.u32 %low, %r0, 16; @%low bra LOW; call (%r1), swap, (%r0); bra END;
        LOW: bar.warp.sync -1; barrier.sync 2; shfl.sync.bfly.b32 %r1, %r0, 16, 31, -1;
        END: mov.u64 %function, triple; cvt.u16.u32 %narrow, %r1; call (%r1), apply, (%function, %narrow);
        mad.wide.u32 %a, %r0, 4, %a; st.global.u32 [%a], %r1;";
    let stored: [(&str, &[u8]); 2] = [
        ("sm_89", include_bytes!("release-0.1/sm_89.cubin")),
        ("sm_90", include_bytes!("release-0.1/sm_90.cubin")),
    ];
    for (target, library) in stored {
        let folder = Folder::new();
        folder.write("library.cubin", library);
        folder.compile(
            &format!("{HEADER_9}{declarations}{}", body("k", "", code)),
            &format!("-arch={target} -c"),
        );
        for objects in ["out.cubin library.cubin", "library.cubin out.cubin"] {
            let linked = link(&folder, &nvlink, target, objects);
            assert_eq!(
                run(&linked, 32)[..32],
                Vec::from_iter((0..32).map(|lane| 3 * (lane ^ 16))),
                "{target}"
            );
        }
    }
}
