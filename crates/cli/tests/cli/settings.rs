//! `--set` and `--list-settings`.

use sass::Op;

use crate::support::{Folder, HEADER, instructions};

/// Kernels `first` and `second`, each with two loops of four trips. One loop stores, the other reduces.
fn module() -> String {
    let kernel = |name: &str| {
        format!(
            ".entry {name}(.param .u64 p) {{
            .reg .b64 %a; .reg .b32 %i; .reg .pred %p;
            ld.param.u64 %a, [p]; mov.u32 %i, 0;
            stores: st.volatile.global.u32 [%a], %i;
            add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 4;
            @%p bra stores; // {name} stores
            mov.u32 %i, 0;
            reduces: red.global.xor.b32 [%a], %i;
            add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 4;
            @%p bra reduces;
            ret; }}\n"
        )
    };
    format!("{HEADER}{}{}", kernel("first"), kernel("second"))
}

fn line_of(words: &str) -> usize {
    1 + module().lines().position(|line| line.contains(words)).unwrap()
}

#[test]
fn a_setting_holds_for_all_functions_for_one_or_for_one_loop() {
    let folder = Folder::new();
    let copies = |entry: &str, set: &str| {
        let options = format!("-e {entry} --skip=unroll --set={set}");
        let insts = instructions(&folder.compile(&module(), &options));
        [Op::STG, Op::RED].map(|op| insts.iter().filter(|inst| inst.op == op).count())
    };
    let both = |set: &str| [copies("first", set), copies("second", set)];
    let (rolled, unrolled) = ("optimizer.full-unroll-limit=0", "optimizer.full-unroll-limit=640");
    let line = line_of("second stores");
    assert_eq!(both(unrolled), [[4, 4], [4, 4]]);
    assert_eq!(both(rolled), [[1, 1], [1, 1]]);
    assert_eq!(both(&format!("second:{rolled}")), [[4, 4], [1, 1]]);
    assert_eq!(both(&format!("second@{line}:{rolled}")), [[4, 4], [1, 4]]);
    // The narrower wins, whatever the order.
    assert_eq!(both(&format!("first:{unrolled},{rolled}")), [[4, 4], [1, 1]]);
    assert_eq!(both(&format!("second@{line}:{unrolled},second:{rolled}")), [[4, 4], [4, 1]]);
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    folder.write("in.ptx", module());
    let of_loop = format!("first@{}:selection.speculate=false", line_of("first stores"));
    for (set, message) in [
        ("unroll=1", "there is no setting 'unroll'"),
        ("selection.speculate", "is not of the form NAME=VALUE"),
        ("optimizer.rotation-limit=-1", "takes 0 to 256, not '-1'"),
        ("third:optimizer.rotation-limit=1", "defines no function 'third'"),
        ("first@0:optimizer.rotation-limit=1", "function 'first' has no loop on line '0'"),
        ("first@6:optimizer.rotation-limit=1", "function 'first' has no loop on line '6'"),
        ("first@999:optimizer.rotation-limit=1", "function 'first' has no loop on line '999'"),
        (&of_loop, "holds for a whole function, not for a loop"),
    ] {
        folder.assemble(&format!("in.ptx --set {set}")).fails(message);
    }
}

#[test]
fn the_list_gives_defaults_and_ranges() {
    let list = Folder::new().assemble("--list-settings").exits(0);
    list.prints("optimizer.full-unroll-limit=640 (0 to 4096; also for a loop)\n    The most");
}
