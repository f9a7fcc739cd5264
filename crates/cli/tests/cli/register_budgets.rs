//! When `setmaxnreg` is kept, and when it is ignored with a note.

use crate::support::{Folder, HEADER, body};

const SHRINK: &str = "setmaxnreg.dec.sync.aligned.u32 40;";
const GROW: &str = "setmaxnreg.inc.sync.aligned.u32 232;";
const THREE_GROUPS: &str = ".maxntid 384 .minnctapersm 1";

fn module(directives: &str, code: &str) -> String {
    HEADER.replace("sm_75", "sm_90a") + ".extern .func elsewhere();\n" + &body("k", directives, code)
}

fn by_role() -> String {
    let test = ".reg .pred %p; mov.u32 %r0, %tid.x; setp.lt.u32 %p, %r0, 128; @%p bra producer;";
    format!("{test} {GROW} ret; producer: {SHRINK}")
}

#[test]
fn budgets_that_suit_the_launch_are_kept() {
    let back_to_less = format!("{SHRINK} setmaxnreg.inc.sync.aligned.u32 80; {GROW}");
    let divides = format!("{SHRINK} ld.global.f32 %f0, [%a]; rcp.rn.f32 %f0, %f0; st.global.f32 [%a], %f0;");
    for code in [by_role(), back_to_less, divides] {
        let kernel = Folder::new().compile(&module(THREE_GROUPS, &code), "-arch=sm_90a").functions.remove(0);
        assert_eq!((kernel.reconfigures_registers, kernel.registers), (true, 168), "{code}");
    }
}

#[test]
fn budgets_that_would_fault_or_wait_for_ever_are_ignored() {
    let rows = [
        (".maxnreg 32", by_role(), "", "do not suit the 32 registers at entry"),
        (".maxnreg 240", by_role(), "", "do not suit the 240 registers at entry"),
        (THREE_GROUPS, by_role(), "-maxrregcount=128 --override-directive-values", "the options leave 128"),
        ("", SHRINK.into(), "", "unable to determine register count at entry"),
        (THREE_GROUPS, format!("{SHRINK} call elsewhere;"), "-c", "it calls a function"),
    ];
    for (directives, code, options, reason) in rows {
        let folder = Folder::new();
        folder.write("in.ptx", module(directives, &code));
        let outcome = folder.assemble(&format!("-arch=sm_90a {options} in.ptx -o out.cubin"));
        outcome
            .exits(0)
            .says("info    : Potential Performance Loss: 'setmaxnreg' ignored in 'k'")
            .says(reason);
        assert!(!folder.cubin("out.cubin").functions[0].reconfigures_registers, "{reason}");
    }
}
