//! Loops whose time the cycle model should know: chains of one operation, and random mixtures.

use std::fmt::Write;

use emulator::Launch;
use emulator::launch::{Buffer, Parameter};
use sass::Target;

/// A name, the oldest target, and PTX in which `#` is the number of the chain that it continues.
const OPERATIONS: &[(&str, u32, &str)] = &[
    ("prmt", 75, "prmt.b32 %x#, %x#, %y, %z;"),
    (
        "compare and select",
        75,
        "setp.lt.u32 %p, %x#, %y; selp.b32 %x#, %z, %x#, %p; shf.l.wrap.b32 %x#, %x#, %x#, 3;",
    ),
    ("mad.lo", 75, "mad.lo.u32 %x#, %x#, %y, %z;"),
    ("mad.hi", 75, "mad.hi.u32 %x#, %x#, %y, %z;"),
    ("dp4a", 75, "dp4a.u32.u32 %x#, %x#, %y, %z;"),
    ("popc", 75, "popc.b32 %x#, %x#;"),
    ("fma.f32", 75, "fma.rn.f32 %x#, %x#, %y, %z;"),
    ("fma.f16x2", 75, "fma.rn.f16x2 %x#, %x#, %y, %z;"),
    ("fma.f64", 75, "fma.rn.f64 %e#, %e#, %w, %w;"),
    ("ex2", 75, "ex2.approx.ftz.f32 %x#, %x#;"),
    ("cvt.s32.f32", 75, "cvt.rzi.s32.f32 %x#, %x#;"),
    ("cvt.f32.s32", 75, "cvt.rn.f32.s32 %x#, %x#;"),
    ("cvt.f64.f32 and back", 75, "cvt.ftz.f64.f32 %v, %x#; cvt.rzi.s32.f64 %x#, %v;"),
    ("cvt.f16x2.f32", 80, "cvt.rn.f16x2.f32 %x#, %x#, %y;"),
    ("shfl", 75, "shfl.sync.idx.b32 %x#, %x#, %y, 31, -1;"),
    ("ballot", 75, "setp.lt.u32 %p, %x#, %y; vote.sync.ballot.b32 %x#, %p, -1;"),
    ("redux", 80, "xor.b32 %x#, %x#, %y; redux.sync.add.u32 %x#, %x#, -1;"),
    ("ld.shared", 75, "and.b32 %t, %x#, %zero; add.u32 %t, %t, %word; ld.volatile.shared.u32 %x#, [%t];"),
    (
        "ld.shared.v4",
        75,
        "and.b32 %t, %x#, %zero; add.u32 %t, %t, %row; ld.volatile.shared.v4.u32 {%x#, %t, %u, %s}, [%t]; \
         xor.b32 %t, %t, %u; lop3.b32 %x#, %x#, %t, %s, 0x96;",
    ),
    (
        "ld.const",
        75,
        "and.b32 %t, %x#, %zero; mov.u32 %u, table; add.u32 %t, %t, %u; ld.const.u32 %x#, [%t];",
    ),
    (
        "mma.m16n8k8",
        75,
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%a#, %b#, %c#, %d#}, \
         {%y, %z}, {%y}, {%a#, %b#, %c#, %d#};",
    ),
    (
        "mma.m16n8k16",
        80,
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%a#, %b#, %c#, %d#}, \
         {%y, %z, %word, %row}, {%y, %z}, {%a#, %b#, %c#, %d#};",
    ),
];
const CHAINS: usize = 6;
const STATEMENTS: usize = 48;

pub struct Loop {
    pub name: String,
    /// The operation and the chain of each statement.
    body: Vec<(&'static str, usize)>,
}

fn operations(target: Target) -> impl Iterator<Item = (&'static str, &'static str)> {
    OPERATIONS.iter().filter(move |row| row.1 <= target.sm()).map(|&(name, _, text)| (name, text))
}

/// For each operation, one chain and several.
pub fn pure(target: Target) -> impl Iterator<Item = Loop> {
    operations(target).flat_map(|(name, text)| {
        [1, CHAINS].map(|chains| Loop {
            name: format!("{name} x{chains}"),
            body: (0..STATEMENTS).map(|at| (text, at % chains)).collect(),
        })
    })
}

pub fn mixture(seed: u64, target: Target) -> Loop {
    let mut random = fastrand::Rng::with_seed(seed);
    let (kinds, chains) = (random.usize(2..=5), random.usize(1..=CHAINS));
    let chosen = random.choose_multiple(operations(target), kinds);
    let body = (0..STATEMENTS).map(|_| (chosen[random.usize(..kinds)].1, random.usize(..chains))).collect();
    let names: Vec<_> = chosen.iter().map(|&(name, _)| name).collect();
    Loop { name: format!("{} x{chains}", names.join(", ")), body }
}

impl Loop {
    /// Each warp writes its clock before and after the loop, and then a sum that keeps the chains alive.
    pub fn ptx(&self, target: Target) -> String {
        let (mut setup, mut body, mut sum) = (String::new(), String::new(), String::new());
        for (text, chain) in &self.body {
            let _ = writeln!(body, "{}", text.replace('#', &chain.to_string()));
        }
        for chain in 0..CHAINS {
            for name in ["x", "a", "b", "c", "d"] {
                let _ = writeln!(setup, "add.u32 %{name}{chain}, %y, {chain};");
                let _ = writeln!(sum, "xor.b32 %y, %y, %{name}{chain};");
            }
            let _ = writeln!(setup, "cvt.rn.f64.u32 %e{chain}, %x{chain};");
            let _ = writeln!(sum, "cvt.rzi.u32.f64 %t, %e{chain}; xor.b32 %y, %y, %t;");
        }
        format!(
            ".version 8.0\n.target sm_{}\n.address_size 64\n.const .u32 table[2] = {{1, 2}};
            .entry timed(.param .u64 out, .param .u32 trips) .maxntid 1024, 1, 1 {{
            .shared .align 16 .b8 rows[512];
            .reg .b32 %x<{CHAINS}>, %a<{CHAINS}>, %b<{CHAINS}>, %c<{CHAINS}>, %d<{CHAINS}>, %s, %t, %u, %y, %z;
            .reg .b32 %zero, %word, %row, %left, %start, %end;
            .reg .b64 %e<{CHAINS}>, %v, %w, %out;
            .reg .pred %p;
            ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out; ld.param.u32 %left, [trips];
            mov.u32 %t, %tid.x; mad.wide.u32 %out, %t, 16, %out;
            ld.global.v4.u32 {{%y, %z, %zero, %s}}, [%out]; cvt.rn.f64.u32 %w, %s;
            and.b32 %t, %t, 31; mov.u32 %u, rows; mad.lo.u32 %word, %t, 4, %u; mad.lo.u32 %row, %t, 16, %u;
            st.shared.v4.u32 [%row], {{%y, %z, %zero, %s}};
            {setup}
            bar.sync 0; mov.u32 %start, %clock;
            again: .pragma \"nounroll\";
            {body}
            sub.u32 %left, %left, 1; setp.ne.u32 %p, %left, 0; @%p bra.uni again;
            mov.u32 %end, %clock;
            {sum}
            st.global.v4.u32 [%out], {{%start, %end, %y, %y}};
            ret;\n}}\n",
            target.sm().min(80)
        )
    }
}

pub fn launch(warps: u32, trips: u32) -> Launch {
    let trips = Parameter { bytes: trips.to_le_bytes().into(), pointers: Vec::new() };
    Launch {
        entry: "timed".into(),
        grid: [1, 1, 1],
        block: [32 * warps, 1, 1],
        parameters: vec![Parameter::pointer_to(0), trips],
        buffers: vec![Buffer { initial: vec![0; 16 * 32 * warps as usize], ..Buffer::default() }],
        ..Launch::default()
    }
}

/// The cycles from the first warp's start to the last one's end.
pub fn elapsed(results: &[u8]) -> f64 {
    let (words, _) = results.as_chunks();
    let origin = words.first().map_or(0, |&word| u32::from_le_bytes(word));
    let times = |at: usize| {
        words
            .iter()
            .skip(at)
            .step_by(4)
            .map(move |&word| u32::from_le_bytes(word).wrapping_sub(origin) as i32)
    };
    f64::from(times(1).max().unwrap_or(0) - times(0).min().unwrap_or(0))
}
