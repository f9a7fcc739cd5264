//! The kernel that tests one form of `matrices.txt` or `transfers.txt`.
//! Its operands are whole fragments, and all of a block runs it once.

use std::fmt::Write;

use emulator::launch::{Buffer, Launch, Parameter};
use fastrand::Rng;

use super::list::{Form, Harness};
use super::values::{Agreement, Verdict};
use super::{BLOCK, MEMORY_BYTES, transfers};

/// The rows of the input and of the output: one 64-bit word for each thread.
const ROWS: usize = 160;
/// Room for a tensor map of each block, which holds an address and so is not compared.
const MAPS_BYTES: usize = 256;
const BUFFER_NAMES: [&str; 4] = ["input", "register", "global memory", "shared memory"];

/// `<TYPE*COUNT>`, `<=TYPE*COUNT>` or `<+TYPE*COUNT>`.
struct Fragment<'a> {
    element: &'a str,
    count: usize,
    is_read: bool,
    is_written: bool,
}

impl<'a> Fragment<'a> {
    fn new(written: &'a str) -> Self {
        let (element, count) =
            written.trim_start_matches(['=', '+']).split_once('*').unwrap_or((written, "0"));
        let (is_read, is_written) = (!written.starts_with('='), written.starts_with(['=', '+']));
        Self { element, count: count.parse().unwrap_or(0), is_read, is_written }
    }

    fn register_bits(&self) -> u32 {
        if self.element == "f64" { 64 } else { 32 }
    }
}

/// The form's text, and the type of what memory holds.
fn split_memory_type(text: &str) -> (&str, &str) {
    text.rsplit_once(" with ").unwrap_or((text, "bits"))
}

/// Each fragment with the text before it, and the text after the last.
fn pieces(text: &str) -> (Vec<(&str, Fragment<'_>)>, &str) {
    let (mut pieces, mut rest) = (Vec::new(), split_memory_type(text).0);
    while let Some((before, after)) = rest.split_once('<') {
        let (inside, after) = after.split_once('>').unwrap_or((after, ""));
        pieces.push((before, Fragment::new(inside)));
        rest = after;
    }
    (pieces, rest)
}

/// One line, so that an error's line number names the form.
pub fn ptx(name: &str, form: &Form, sm: u32) -> String {
    let text = &form.text;
    let (mut loads, mut stores, mut statement, mut row) = (String::new(), String::new(), String::new(), 0);
    let (pieces, last) = pieces(text);
    for (before, fragment) in pieces {
        let (rows, bits) = (row..row + fragment.count.max(1), fragment.register_bits());
        for row in rows.clone() {
            let offset = 8 * BLOCK * row;
            let _ = write!(loads, ".reg .b{bits} %v{row}; ");
            if fragment.is_read {
                let _ = write!(loads, "ld.global.b{bits} %v{row}, [%in+{offset}]; ");
            }
            if fragment.is_written {
                let _ = write!(stores, "st.global.b{bits} [%out+{offset}], %v{row}; ");
            }
        }
        let list = rows.clone().map(|row| format!("%v{row}")).collect::<Vec<_>>().join(", ");
        statement +=
            &if fragment.count == 0 { format!("{before}{list}") } else { format!("{before}{{{list}}}") };
        row = rows.end;
    }
    statement += last;
    if statement.starts_with("wgmma") {
        statement = format!(
            "fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned; {statement}; \
             wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0"
        );
    }
    if form.harness == Harness::Transfer {
        statement = transfers::in_context(&statement, sm);
    }
    let columns = if text.contains("%columns") { ", .param .align 64 .b8 columns[128]" } else { "" };
    let copy = |label: &str, from: &str, to: &str| {
        format!(
            "shl.b32 %word, %thread, 2; {label}: add.u32 %cell, %base, %word; cvt.u64.u32 %far, %word; \
             add.u64 %source, %far, %memory; add.u64 %copy, %far, %copied; ld.{from}; st.{to}; \
             add.u32 %word, %word, {}; setp.lt.u32 %more, %word, {MEMORY_BYTES}; @%more bra {label}; ",
            4 * BLOCK
        )
    };
    let fill = copy(
        "fill",
        "global.b32 %datum, [%source]; add.u32 %datum, %datum, %block",
        "shared.b32 [%cell], %datum",
    );
    let dump = copy("dump", "shared.b32 %datum, [%cell]", "global.b32 [%copy], %datum");
    // In a descriptor, core matrices are 128 bytes apart along the depth, and 512 across it.
    format!(
        ".entry {name}(.param .u64 inputs, .param .u64 outputs, .param .u64 memory, .param .u64 copied, .param .u32 stride{columns}) {{ \
         .shared .align 1024 .b8 window[{MEMORY_BYTES}]; .reg .pred %more, %yes, %no; \
         .reg .b32 %thread, %block, %word, %base, %cell, %datum, %shared, %line, %stride; \
         .reg .b64 %in, %out, %memory, %copied, %far, %source, %copy, %global, %generic, %generic_line, %left, %right; \
         mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %base, window; ld.param.u32 %stride, [stride]; \
         setp.ne.u32 %yes, %stride, 0; setp.eq.u32 %no, %stride, 0; \
         ld.param.u64 %in, [inputs]; mad.wide.u32 %in, %thread, 8, %in; ld.param.u64 %memory, [memory]; \
         ld.param.u64 %out, [outputs]; mad.wide.u32 %out, %thread, 8, %out; ld.param.u64 %copied, [copied]; \
         {fill} bar.sync 0; shr.u32 %word, %thread, 5; mad.wide.u32 %global, %word, {quarter}, %memory; \
         mad.lo.u32 %shared, %word, {quarter}, %base; cvt.u64.u32 %generic, %shared; cvta.shared.u64 %generic, %generic; \
         mad.lo.u32 %line, %thread, 48, %base; cvt.u64.u32 %generic_line, %line; cvta.shared.u64 %generic_line, %generic_line; \
         bfe.u32 %word, %base, 4, 14; cvt.u64.u32 %left, %word; or.b64 %left, %left, 0x2000080000; add.u64 %right, %left, 512; \
         {loads}{statement}; {stores}bar.sync 0; {dump}ret; }}",
        quarter = MEMORY_BYTES / 4,
    )
}

/// A word of random elements. Floats are of a size at which sums neither overflow nor lose their terms.
fn random_word(element: &str, random: &mut Rng) -> u64 {
    let bits = random.u64(..);
    let mut float = |width: u32, fraction_bits: u32, kept_bits: u32| {
        let (count, bias) = ((32 / width).max(1), (1 << (width - fraction_bits - 2)) - 1);
        let one = |index: u32| {
            let fraction = random.u64(..1 << kept_bits) << (fraction_bits - kept_bits);
            (random.u64(..2) << (width - 1) | (bias + random.u64(..3) - 1) << fraction_bits | fraction)
                << (index * width)
        };
        (0..count).map(one).sum()
    };
    match element {
        "e4m3" => float(8, 3, 3),
        "e5m2" => float(8, 2, 2),
        "f16" => float(16, 10, 10),
        "bf16" => float(16, 7, 7),
        "f32" | "tf32" => float(32, 23, 23),
        "f64" => float(64, 52, 52),
        "short32" => float(32, 23, 3),
        // Near the ends of the range as often as not, where a sum saturates.
        "s32" if bits >> 63 != 0 => u64::from((i32::MAX as u32).wrapping_add(bits as i8 as u32)),
        // Two of each four places, in order; `wide` for elements of 32 bits.
        "sparse" => (0..8).map(|group| [4, 8, 9, 12, 13, 14][random.usize(..6)] << (4 * group)).sum(),
        "wide" => (0..8).map(|group| [4, 14][random.usize(..2)] << (4 * group)).sum(),
        _ => bits & 0xffff_ffff,
    }
}

pub fn launch(name: &str, text: &str, seed: u64) -> Launch {
    let mut random = Rng::with_seed(seed);
    let mut inputs = Vec::new();
    for (_, fragment) in pieces(text).0 {
        let words = 0..fragment.count.max(1) * BLOCK;
        inputs.extend(words.flat_map(|_| random_word(fragment.element, &mut random).to_le_bytes()));
    }
    inputs.resize(8 * BLOCK * ROWS, 0);
    let element = split_memory_type(text).1;
    let memory = (0..MEMORY_BYTES / 4).flat_map(|_| (random_word(element, &mut random) as u32).to_le_bytes());
    let buffers = [inputs, vec![0; 8 * BLOCK * ROWS], memory.collect(), vec![0; MEMORY_BYTES + MAPS_BYTES]];
    let stride = Parameter { bytes: 48u32.to_le_bytes().into(), pointers: Vec::new() };
    Launch {
        entry: name.into(),
        grid: [1 + u32::from(transfers::is_clustered(text)), 1, 1],
        cluster: transfers::is_clustered(text).then_some([2, 1, 1]),
        block: [BLOCK as u32, 1, 1],
        parameters: (0..4).map(Parameter::pointer_to).chain([stride]).collect(),
        buffers: buffers.map(|initial| Buffer { initial, ..Buffer::default() }).into(),
        ..Launch::default()
    }
}

pub fn compare(ours: &[Vec<u8>], theirs: &[Vec<u8>]) -> Verdict {
    for ((name, ours), theirs) in BUFFER_NAMES.iter().zip(ours).zip(theirs) {
        let words = ours.as_chunks().0.iter().zip(theirs.as_chunks().0);
        let words = words.take(if *name == BUFFER_NAMES[3] { MEMORY_BYTES / 8 } else { usize::MAX });
        if let Some((index, (got, want))) = words.enumerate().find(|(_, (got, want))| got != want) {
            let [got, want] = [got, want].map(|word| u64::from_le_bytes(*word));
            let example =
                format!("{name}, row {}, word {}: {got:#x}, not {want:#x}", index / BLOCK, index % BLOCK);
            return Verdict { agreement: Agreement::Different, example };
        }
    }
    Verdict { agreement: Agreement::Identical, example: String::new() }
}
