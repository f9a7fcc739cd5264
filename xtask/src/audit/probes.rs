//! Kernels that make each assembler show how close it dares to go.
//!
//! Real code seldom has a rare pair of instructions back to back, or a rare mix of operands. These kernels are
//! chains in which each statement takes the result of the one before, for every ordered pair of statements.

use std::fmt::Write;

use sass::Target;

/// Each turns `v` into a new `v`, with the oldest target that has it. `a` and `b` differ by thread.
const LINKS: &[(u32, &str)] = &[
    (75, "shf.l.wrap.b32 v, v, a, b;"),
    (75, "fma.rn.f32 v, v, a, b;"),
    (75, "mov.b64 x, {v, a}; mad.wide.u32 x, a, b, x; mov.b64 {v, a}, x;"),
    (75, "mov.b64 x, {a, v}; mad.wide.u32 x, a, b, x; mov.b64 {a, v}, x;"),
    (75, "mul.wide.u32 x, v, b; mov.b64 {v, a}, x;"),
    (75, "mul.hi.u32 v, v, b;"),
    (75, "fma.rn.f16x2 v, v, a, b;"),
    (75, "add.rn.f16x2 v, v, a;"),
    (75, "mov.b32 {_, h}, v; cvt.f32.f16 v, h;"),
    (75, "mov.b32 {h, g}, v; cvt.f32.f16 v, h; cvt.f32.f16 a, g;"),
    (
        75,
        "{ .reg .pred b<5>; .reg .b32 t; and.b32 t, v, 2; setp.ne.u32 b1, t, 0; and.b32 t, v, 4; setp.ne.u32 b2, t, 0;
         and.b32 t, v, 8; setp.ne.u32 b3, t, 0; and.b32 t, v, 16; setp.ne.u32 b4, t, 0; selp.b32 t, b, 3, b1;
         selp.b32 t, t, 5, b2; @b3 ld.volatile.shared.u32 t, [b]; selp.b32 v, t, a, b4; }",
    ),
    (75, "set.lt.f16x2.f16x2 v, v, a;"),
    (75, "setp.lt.f16x2 p|q, v, a; selp.b32 v, a, b, p;"),
    (75, "setp.lt.f16x2 p|q, v, a; @p ld.volatile.shared.u32 v, [b];"),
    (75, "mov.b64 x, {v, a}; add.rn.f64 x, x, x; mov.b64 {v, a}, x;"),
    (75, "mov.b64 x, {v, a}; setp.lt.f64 p, x, 1.0; selp.b32 v, a, b, p;"),
    (75, "mov.b64 x, {v, a}; cvt.rn.f32.f64 v, x;"),
    (75, "mov.b64 x, {v, a}; cvt.rni.f64.f64 x, x; mov.b64 {v, a}, x;"),
    (75, "mov.b64 x, {v, a}; ld.volatile.global.b64 x, [x]; mov.b64 {v, a}, x;"),
    (
        75,
        "mov.b64 x, {v, a}; setp.gt.f64 p, x, 1.0; setp.gt.or.f64 p, x, 3.0, p; setp.lt.and.f64 q, x, 2.0, p; selp.b32 v, a, b, q;",
    ),
    (75, "mad.lo.cc.u32 v, v, b, a; madc.hi.cc.u32 a, v, b, b; addc.cc.u32 v, v, a; addc.u32 a, a, 0;"),
    (75, "atom.global.add.f32 v, [own], v; atom.global.max.u32 a, [own+4], a;"),
    (75, "setp.lt.u32 p, v, a; vote.sync.all.pred p, p, -1; selp.b32 v, a, b, p;"),
    (75, "cvt.u64.u32 x, v; ld.const.s8 v, [x]; cvt.u64.u32 x, a; ld.const.s16 a, [x];"),
    (
        75,
        "atom.global.min.s32 v, [own], v; atom.global.dec.u32 a, [own+4], a; mov.b64 x, {v, a}; atom.global.max.s64 x, [own+8], x; mov.b64 {v, a}, x;",
    ),
    (
        75,
        "mov.b32 {_, h}, v; mov.b16 g, 0; setp.eq.f16 p, h, g; mov.b32 {_, g}, a; setp.gt.or.f16 p, h, g, p; selp.b32 v, a, b, p;",
    ),
    (75, "ex2.approx.ftz.f32 v, v;"),
    (75, "setp.lt.u32 p, v, a; vote.sync.ballot.b32 v, p, -1;"),
    (75, "setp.lt.u32 p, v, a; @p ld.volatile.shared.u32 v, [b];"),
    (75, "shfl.sync.up.b32 v|p, v, 1, 0, -1; selp.b32 a, a, b, p;"),
    (75, "match.any.sync.b32 v, v, -1;"),
    (75, "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {v, a}, {v, a}, {b}, {v, a};"),
    (75, "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {v, a}, {v}, {b}, {v, a};"),
    (80, "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {v, a}, {v, a, b, b}, {v, a}, {v, a};"),
    (
        80,
        "{ .reg .b64 y; mov.b64 x, {v, a}; mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {x, y}, {x}, {own}, {own, own};
         mov.b64 {v, a}, x; }",
    ),
    (
        80,
        "{ .reg .b64 y; mov.b64 x, {v, a}; mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {x, y}, {own}, {own}, {x, own};
         mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {x, y}, {own}, {own}, {x, y}; mov.b64 {v, a}, x; }",
    ),
    (80, "mov.b64 x, {v, a}; clmad.lo.u64 x, x, x, x; mov.b64 {v, a}, x;"),
    (80, "redux.sync.add.u32 v, v, -1;"),
];

/// In a chain, ptxas puts a copy between some pairs. These get a kernel for each pair, with the result in `x`.
const PAIR_WRITERS: &[(u32, &str)] = &[
    (75, "add.rn.f64 x, x, x;"),
    (75, "mad.wide.u32 x, a, b, x;"),
    (75, "mov.b64 {v, a}, x; fma.rn.f16x2 v, v, v, b; fma.rn.f16x2 a, a, a, b; mov.b64 x, {v, a};"),
    (75, "mov.b32 {h, g}, v; cvt.f32.f16 v, h; cvt.f32.f16 a, g; mov.b64 x, {v, a};"),
    (80, "clmad.hi.u64 x, x, y, z;"),
    (80, "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {x, z}, {x}, {x}, {y, z};"),
];
const PAIR_READERS: &[(u32, &str)] = &[
    (75, "fma.rn.f16x2 v, v, v, v;"),
    (75, "mov.b32 {h, g}, v; mov.b32 v, {g, g}; fma.rn.f16x2 v, v, a, a; xor.b32 a, v, b;"),
    (75, "setp.lt.f16x2 p|q, v, a; selp.b32 v, b, 1, p; selp.b32 a, b, 2, q;"),
    (75, "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {v, a}, {v, a}, {b}, {c, d};"),
    (80, "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {v, a}, {c, d, e, f}, {v, a}, {c, d};"),
    (80, "clmad.lo.u64 x, x, y, z; mov.b64 {v, a}, x;"),
    (80, "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {x, y}, {own}, {own}, {x, z}; mov.b64 {v, a}, x;"),
];

/// Unary steps on `t`, applied to each source of the instructions below in turn.
const MODIFIED: &[&str] = &["", "neg.T t, t;", "abs.T t, t;", "abs.T t, t; neg.T t, t;"];

/// `S` is the modified source, and `O` is a register, a parameter or a constant.
const FLOAT_USES: &[&str] = &[
    "add.rn.T d, S, O;",
    "mul.rn.T d, S, O;",
    "mul.rn.T d, S, S;",
    "fma.rn.T d, S, O, o;",
    "fma.rn.T d, o, S, O;",
    "fma.rn.T d, o, O, S;",
    "min.T d, S, O;",
    "min.T d, O, S;",
    "setp.lt.T p, S, O; selp.T d, o, S, p;",
    "setp.lt.T p, O, S; selp.T d, S, O, p;",
    "rcp.approx.ftz.T d, S;",
    "div.rn.T d, S, O;",
    "div.rn.T d, O, S;",
    "cvt.rni.T.T d, S;",
    "cvt.rzi.s32.T v, S; cvt.rn.T.s32 d, v;",
    "cvt.rn.f16.T h, S; cvt.T.f16 d, h;",
];

/// `x` differs by thread, as a handle seldom does.
const RARE_USES: &[&str] = &[
    "tex.2d.v4.u32.f32 {v, a, b, b}, [x, {v, a}];",
    "tex.2d.v4.u32.s32 {v, a, b, b}, [x, {v, a}];",
    "tex.grad.2d.v4.u32.f32 {v, a, b, b}, [x, {v, a}], {a, b}, {b, v};",
    "tld4.r.2d.v4.u32.f32 {v, a, b, b}, [x, {v, a}];",
    "txq.width.b32 v, [x];",
    "suld.b.2d.b32.trap {v}, [x, {v, a}];",
    "sust.b.2d.b32.trap [x, {v, a}], {b};",
    "sured.b.add.2d.u32.trap [x, {v, a}], b;",
    "setp.lt.u32 p, a, b; again: .pragma \"nounroll\"; setp.gt.and.f64 q, x, 1.0, p; setp.lt.xor.u32 p, v, b, p;
     @q add.f64 x, x, x; add.u32 v, v, a; setp.ne.u32 q, v, 0; @q bra again; mov.b64 {v, a}, x;",
    ".reg .b32 i, j, m, n, trip; ld.param.b32 m, [f32]; ld.param.b32 n, [f64]; mov.b32 i, 0; mov.b32 j, 0; mov.b32 trip, 0;
     again: .pragma \"nounroll\"; add.u32 i, i, 4; add.u32 j, j, 8; setp.ne.u32 p, i, m; setp.ne.u32 q, j, n;
     selp.b32 i, i, 0, p; selp.b32 j, j, 0, q; ld.volatile.shared.u32 a, [i]; add.u32 v, v, a;
     ld.volatile.shared.u32 a, [j]; add.u32 v, v, a; add.u32 trip, trip, 1; setp.lt.u32 p, trip, 100; @p bra again;",
    "atom.shared.exch.b32 v, [a], v;",
    "abs.f16x2 v, v; setp.lt.f16x2 p|q, a, v; selp.b32 v, a, b, p; selp.b32 a, a, b, q;",
    ".reg .b32 i, j, k, l; ld.param.b32 i, [f32]; ld.param.b32 j, [f64]; ld.param.b32 k, [f64+4]; shr.u32 i, i, 3;
     shr.u32 j, j, 2; shr.u32 k, k, 5; sub.u32 l, i, j; sub.u32 l, l, k; setp.lt.u32 p, a, l; @p st.global.u32 [own+12], b;
     add.u32 l, j, k; sub.u32 l, l, i; setp.lt.u32 p, a, l; @p st.global.u32 [own+16], b;",
    ".reg .b32 i, j; ld.param.b32 i, [f32]; ld.param.b32 j, [f64]; shr.u32 i, i, 3; shr.u32 j, j, 2;
     mad.lo.u32 i, i, j, -6; shr.u32 i, i, 1; setp.lt.u32 p, a, i; @p st.global.u32 [own+12], b;
     cvt.u64.u32 x, j; ld.const.u32 j, [x+16]; shr.u32 j, j, 1; setp.lt.u32 p, a, j; @p st.global.u32 [own+16], b;",
    ".reg .b32 i, j, k; ld.param.b32 i, [f32]; ld.param.b32 j, [f64]; shr.u32 i, i, 3; shr.u32 j, j, 2;
     shf.l.wrap.b32 k, i, j, j; shr.u32 k, k, 1; setp.lt.u32 p, a, k; @p st.global.u32 [own+12], b;
     shl.b32 k, 1, j; shr.u32 k, k, 1; setp.lt.u32 p, a, k; @p st.global.u32 [own+16], b;
     mov.b64 x, {i, -1}; shl.b64 x, x, j; mov.b64 {i, k}, x; shr.u32 k, k, 1; setp.lt.u32 p, a, k; @p st.global.u32 [own+20], b;
     shr.u32 k, 0x12345678, j; shr.u32 k, k, 1; setp.lt.u32 p, a, k; @p st.global.u32 [own+24], b;",
    "shr.u32 v, v, 8; cvt.rn.f32.u8 v, v; shr.u32 a, a, 16; cvt.rn.f32.s8 a, a; shr.u32 b, b, 16; cvt.rn.f32.s16 b, b; add.u32 v, v, b;",
    "ld.param.u64 x, [data]; mad.wide.u32 x, a, b, x; mov.b64 {v, a}, x;",
];

const COMPARISONS: [&str; 14] =
    ["eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"];

const WGMMA: &str = "ld.param.u64 x, [data]; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {v, a}, x, x, 1, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n";

const PROLOGUE: &str = "(.param .u64 data, .param .f32 f32, .param .f64 f64) {
    .reg .b32 v, a, b; .reg .b64 x, own; .reg .b16 g, h; .reg .pred p, q;
    ld.param.u64 own, [data]; mov.u32 v, %tid.x; mad.wide.u32 own, v, 64, own;
    ld.global.v4.u32 {v, a, b, _}, [own];\n";

pub fn module(target: Target) -> String {
    let mut text = format!(".version 9.5\n.target {target}\n.address_size 64\n.const .b8 table[64];\n");
    let usable = |list: &'static [(u32, &'static str)]| {
        list.iter().filter(|each| each.0 <= target.sm()).map(|each| each.1)
    };
    let links = || usable(LINKS);
    for (index, first) in links().enumerate() {
        let chain: String = links().map(|second| format!("{first}\n{second}\n")).collect();
        let _ = writeln!(text, ".entry chain{index}{PROLOGUE}{chain}st.global.v2.u32 [own], {{v, a}};\n}}");
    }
    // A pair of zeros that meets another value at a join has to be in registers, and comes from `CS2R`.
    for (index, link) in links().enumerate() {
        let _ = writeln!(
            text,
            ".entry zeros{index}{PROLOGUE}setp.eq.u32 q, b, 0; mov.b64 x, 0; mov.b64 {{v, a}}, x;
    again: .pragma \"nounroll\"; {link} sub.u32 b, b, 1; setp.ne.u32 q, b, 0; @q bra again;
    st.global.v2.u32 [own], {{v, a}};\n}}"
        );
    }
    let pairs =
        usable(PAIR_WRITERS).flat_map(|writer| usable(PAIR_READERS).map(move |reader| (writer, reader)));
    for (index, (writer, reader)) in pairs.enumerate() {
        let _ = writeln!(
            text,
            ".entry pair{index}{PROLOGUE}.reg .b64 y, z; .reg .b32 c, d, e, f; ld.global.v4.u32 {{c, d, e, f}}, [own+16];
    ld.global.v2.u64 {{y, z}}, [own+32]; ld.global.u64 x, [own+48];
    {writer} mov.b64 {{v, a}}, x; {reader} st.global.v2.u32 [own], {{v, a}};\n}}"
        );
    }
    if target == Target::Sm90a {
        for (index, link) in links().chain(["mov.b32 v, 0; mov.b32 a, 0;"]).enumerate() {
            let _ = writeln!(
                text,
                ".entry warpgroup{index}{PROLOGUE}{WGMMA}{link}\n{WGMMA}st.global.v2.u32 [own], {{v, a}};\n}}"
            );
        }
    }
    for (index, used) in RARE_USES.iter().enumerate() {
        let _ = writeln!(
            text,
            ".entry rare{index}{PROLOGUE}ld.global.u64 x, [own+16]; {used} st.global.v2.u32 [own], {{v, a}};\n}}"
        );
    }
    for ty in ["f32", "f64"] {
        let comparisons = COMPARISONS.map(|name| format!("setp.{name}.T p, S, O; selp.T d, o, S, p; vote.sync.all.pred q, p, -1; @q st.global.b32 [own], a;"));
        let uses = FLOAT_USES
            .iter()
            .map(|each| (*each, MODIFIED))
            .chain(comparisons.iter().map(|each| (each.as_str(), &MODIFIED[..1])));
        let mut body = String::from(".reg .T d, t, o, k; ld.param.T k, [T];\n");
        for (template, modifiers) in uses {
            for (modified, other) in
                modifiers.iter().flat_map(|each| ["o", "k", "1.5"].map(|other| (each, other)))
            {
                let used = template.replace('S', "t").replace('O', other);
                let _ = writeln!(
                    body,
                    "ld.volatile.global.v2.T {{t, o}}, [own]; {modified} {used} st.volatile.global.T [own], d;"
                );
            }
        }
        let _ = writeln!(text, ".entry operands_{ty}{PROLOGUE}{}}}", body.replace('T', ty));
    }
    text
}
