//! What ptxas puts before every kernel for sm_87, bit for bit. Its reason is not known.
//!
//! ptxas repeats it in the device functions of an object, where UR2 is set already and it does nothing.

use ir::Pos;
use sass::{Inst, Target};

pub(super) fn reset_convergence_barriers(target: Target, pos: Pos) -> Vec<Inst> {
    let stall = |cycles: u32| format!("[B------:R-:W-:-:S{cycles:02}]");
    let (branch, moving, last) = (stall(5), stall(4), stall(2));
    let handovers: String =
        (1..16).map(|barrier| format!("{moving} BMOV.32.CLEAR B{barrier}, B{}\n", barrier - 1)).collect();
    let listing = format!(
        "[B------:R-:W-:Y:S13] ISETP.NE.U32.AND P0, PT, RZ, UR2, PT
         {branch} @P0 BRA end
         {moving} BMOV.32 B0, 0xffffffff
         {handovers}{moving} BMOV.32 B15, 0x0
         {last} UMOV UR2, 0x1
         end:"
    );
    let insts = sass_encoders::parse_listing(target, &listing).expect("a test assembles for this target");
    insts.into_iter().map(|inst| inst.at(pos)).collect()
}
