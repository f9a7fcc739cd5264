//! What the parts of the language that are not single operations lower to.

use crate::{kernel, module};

#[test]
fn guards() {
    insta::assert_snapshot!(module(&kernel(
        "ld.global.u32 %r1, [%rd0]; setp.lt.s32 %p1|%p2, %r1, 0;
         @%p1 add.s32 %r1, %r1, 1;
         @!%p1 ld.global.u32 %r1, [%rd0+4];
         @%p2 shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1;
         st.global.u32 [%rd0], %r1;"
    )));
}

#[test]
fn scopes_and_vectors() {
    insta::assert_snapshot!(module(&kernel(
        ".reg .v2 .b32 pair; ld.global.v2.u32 pair, [%rd0]; mov.b32 %r1, pair.y;
         { .reg .b32 %r1; mov.b32 %r1, 7; bra done; done: st.global.u32 [%rd0], %r1; }
         { bra done; done: ld.global.v4.s8 {%h0, _, _, %h1}, [%rd0]; }
         mov.b32 pair.x, {%h0, %h1}; mov.b64 %rd1, {pair.x, %r1}; st.global.u64 [%rd0], %rd1;"
    )));
}

#[test]
fn structures_by_value() {
    insta::assert_snapshot!(module(&format!(
        ".func (.param .b64 result) f(.param .align 8 .b8 whole[12]) {{
             .reg .b64 address; .reg .b32 last;
             mov.b64 address, whole; ld.param.u32 last, [address+8];
             st.param.b32 [result], last; st.param.b32 [result+4], 0;
         }}\n{}",
        kernel(
            "{ .param .align 8 .b8 argument[12]; .param .b64 returned;
               st.param.b64 [argument], %rd0; st.param.b8 [argument+9], 3;
               call (returned), f, (argument); ld.param.b64 %rd1, [returned]; }
             st.global.u64 [%rd0], %rd1;"
        )
    )));
}

#[test]
fn intrinsics() {
    insta::assert_snapshot!(module(&kernel(
        ".shared .align 16 .b8 tile[512];
         cp.async.cg.shared.global [tile+16], [%rd0], 16; cp.async.wait_all;
         ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r1}, [tile];
         mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%r0, %r1}, {%r1}, {0.0, 1.0, 0.0, 0.0};"
    )));
}
