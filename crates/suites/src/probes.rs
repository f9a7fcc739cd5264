//! Kernels in which one warp runs a writer and each of its readers with nothing between them.
//!
//! Each pair starts from a load and ends in a store, so that one stale value shows whatever follows it. No value
//! reaches an address or a branch.

use std::fmt::Write;

use emulator::launch::{Buffer, Launch, Parameter};
use sass::Target;

use crate::links::{self, PROLOGUE, Writer};

const ENTRY: &str = "probe";
/// Each thread has 64 bytes of operands. After those come a row of inputs and a row of results for each pair.
const ROW_BYTES: usize = 32 * 64;

pub fn writers(target: Target) -> Vec<Writer> {
    links::writers(target, |text| !["[X]", "[x]", "[own]"].iter().any(|address| text.contains(address)))
}

pub fn module(writer: &Writer, target: Target) -> String {
    let mut text = format!(
        ".version 9.0\n.target {target}\n.address_size 64\n.entry {ENTRY}{PROLOGUE}\
         .shared .b32 words[32]; mov.u32 u, words; mov.u32 t, %tid.x; mad.lo.u32 u, t, 4, u; st.volatile.shared.u32 [u], t;\n"
    );
    for (reader, row) in writer.readers.iter().zip(1..) {
        let (start, writer) = (row * ROW_BYTES, &writer.text);
        let _ = writeln!(
            text,
            "ld.volatile.global.u32 v, [own+{start}]; {writer} {reader} st.volatile.global.u32 [own+{}], v;",
            start + 4
        );
    }
    text + "}\n"
}

pub fn launch(writer: &Writer) -> Launch {
    let mut random = fastrand::Rng::with_seed(0);
    // Halves between 0.5 and 4, which are moderate as wider floats too.
    let half = |_| (random.u16(0x3800..0x4400) | random.u16(..2) << 15).to_le_bytes();
    let initial = (0..(1 + writer.readers.len()) * ROW_BYTES / 2).flat_map(half).collect();
    Launch {
        entry: ENTRY.into(),
        grid: [1; 3],
        block: [32, 1, 1],
        parameters: vec![Parameter::pointer_to(0)],
        buffers: vec![Buffer { initial, ..Buffer::default() }],
        ..Launch::default()
    }
}

/// The readers whose results differ between two runs.
pub fn differing<'a>(writer: &'a Writer, got: &'a [u8], want: &'a [u8]) -> impl Iterator<Item = &'a String> {
    let rows = got.chunks(ROW_BYTES).zip(want.chunks(ROW_BYTES)).skip(1);
    writer.readers.iter().zip(rows).filter(|(_, (got, want))| got != want).map(|(reader, _)| reader)
}
