//! Line tables: from instructions to source lines (`.debug_line`) and to PTX lines (`.nv_debug_line_sass`).
//!
//! Both are DWARF 2 line programs with the header that ptxas writes. They are written here rather than
//! with `gimli`, which cannot leave out the opcodes of DWARF 3 or list no file. An extended opcode of NVIDIA's
//! gives inlined code its function's name, and the number of an earlier row of the sequence as the call.

use std::hash::Hasher;

use cubin::frames::push_unsigned;
use cubin::{Data, DebugSection, Relocation, RelocationKind, Symbol};
use ir::{DebugInfo, Inlined, Pos};
use rustc_hash::FxHashMap;

use crate::Source;

/// Where each run of instructions from one PTX position starts, for one code section.
pub(crate) struct Positions {
    pub runs: Vec<(u32, Pos)>,
    pub code_bytes: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Row {
    file: u32,
    line: u32,
    inlined: Option<Inlined>,
}

const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
const OPCODE_BASE: i64 = 10;
const COPY: u8 = 1;
const ADVANCE_PC: u8 = 2;
const ADVANCE_LINE: u8 = 3;
const SET_FILE: u8 = 4;
const END_SEQUENCE: [u8; 3] = [0, 1, 1];
const SET_ADDRESS: [u8; 3] = [0, 9, 2];
const SET_CONTEXT: u8 = 0x90;

pub(super) fn sections(
    sources: &[Source],
    debug: &DebugInfo,
    code: &[Positions],
    relocatable: bool,
) -> Vec<DebugSection> {
    let mut sections = Vec::new();
    if !debug.lines.is_empty() {
        let numbers: FxHashMap<u32, u32> = debug.files.iter().map(|file| file.number).zip(1..).collect();
        let paths: Vec<&str> = debug.files.iter().map(|file| file.path.as_str()).collect();
        let entry = |index: u32| {
            let entry = &debug.lines[index as usize];
            Some(Row { file: *numbers.get(&entry.file)?, line: entry.line, inlined: entry.inlined })
        };
        let row_of =
            |pos| entry((debug.lines.partition_point(|entry| entry.from <= pos) as u32).checked_sub(1)?);
        let (mut header, has_inlining) =
            (header(&paths), debug.lines.iter().any(|entry| entry.inlined.is_some()));
        if has_inlining {
            // Where this table's names start in `.debug_str`.
            header.extend([0; 4]);
        }
        sections
            .push(DebugSection { name: ".debug_line".into(), data: program(header, code, row_of, entry) });
        if has_inlining {
            let data = Data { bytes: debug.strings.clone(), ..Data::default() };
            sections.push(DebugSection { name: ".debug_str".into(), data });
        }
    }
    let (text, line_starts) = ptx_text(sources);
    // nvlink puts the sections of all objects side by side, so each needs a name of its own.
    let mut name = ".nv_debug_ptx_txt".to_owned();
    if relocatable {
        let mut hasher = rustc_hash::FxHasher::default();
        hasher.write(&text);
        name += &format!(".{}", hasher.finish() as u32);
    }
    let end: usize = sources.iter().map(|source| source.text.len()).sum();
    let files = if relocatable { &[name.as_str()][..] } else { &[] };
    let row_of = |pos: Pos| {
        let line = line_starts.partition_point(|&start| start <= pos.0) as u32;
        ((pos.0 as usize) < end).then_some(Row { file: files.len() as u32, line, inlined: None })
    };
    let data = program(header(files), code, row_of, |_| None);
    sections.push(DebugSection { name: ".nv_debug_line_sass".into(), data });
    sections.push(DebugSection { name, data: Data { bytes: text, ..Data::default() } });
    sections
}

/// The PTX with a NUL after each line and without comments or debug directives, and where each line starts.
fn ptx_text(sources: &[Source]) -> (Vec<u8>, Vec<u32>) {
    let (mut text, mut starts, mut pos) = (Vec::new(), Vec::new(), 0);
    for line in sources.iter().flat_map(|source| source.text.split_inclusive('\n')) {
        let code = line.split("//").next().unwrap_or_default();
        let code =
            code.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\0'));
        let keyword = code.split_ascii_whitespace().next();
        if !matches!(keyword, Some(".loc" | ".file" | ".b8" | ".b16" | ".b32" | ".b64")) {
            code.split('\0').for_each(|part| text.extend_from_slice(part.as_bytes()));
        }
        text.push(0);
        starts.push(pos);
        pos += line.len() as u32;
    }
    text.truncate(text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 2));
    (text, starts)
}

/// `call_of` gives the row that an [`Inlined`] names.
fn program(
    header: Vec<u8>,
    code: &[Positions],
    row_of: impl Fn(Pos) -> Option<Row>,
    call_of: impl Fn(u32) -> Option<Row>,
) -> Data {
    // The length of the unit goes first, once it is known; then the version.
    let mut data = Data { bytes: vec![0, 0, 0, 0, 2, 0], ..Data::default() };
    data.bytes.extend((header.len() as u32).to_le_bytes());
    data.bytes.extend(header);
    for (function, positions) in code.iter().enumerate() {
        let mut rows = positions.runs.iter().filter_map(|&(offset, pos)| Some((offset, row_of(pos)?)));
        let Some((_, first)) = rows.next() else { continue };
        data.bytes.extend(SET_ADDRESS);
        let (offset, symbol) = (data.bytes.len() as u64, Symbol::Function(function));
        data.relocations.push(Relocation { offset, kind: RelocationKind::ADDRESS, symbol, addend: 0 });
        data.bytes.extend([0; 8]);
        // The first row starts at 0, so that the prologue has a line too.
        let mut sequence = Sequence::new(&mut data.bytes);
        [(0, first)].into_iter().chain(rows).for_each(|(offset, row)| sequence.add(offset, row, &call_of));
        let address = sequence.address;
        data.bytes.push(ADVANCE_PC);
        push_unsigned(&mut data.bytes, positions.code_bytes - address);
        data.bytes.extend(END_SEQUENCE);
    }
    let length = data.bytes.len() as u32 - 4;
    data.bytes[..4].copy_from_slice(&length.to_le_bytes());
    data
}

fn header(paths: &[&str]) -> Vec<u8> {
    // Instruction length, "is a statement", the three constants, and each standard opcode's operand count.
    let mut header =
        vec![1, 1, LINE_BASE as u8, LINE_RANGE as u8, OPCODE_BASE as u8, 0, 1, 1, 1, 1, 0, 0, 0, 1];
    let mut directories = FxHashMap::default();
    let mut files = Vec::new();
    for path in paths {
        let (directory, name) = match path.rsplit_once('/') {
            Some((directory, name)) if !directory.is_empty() && !name.is_empty() => (Some(directory), name),
            _ => (None, if path.is_empty() { "?" } else { *path }),
        };
        let next = directories.len() as u32 + 1;
        let number = directory.map_or(0, |directory| {
            *directories.entry(directory).or_insert_with(|| {
                push_string(&mut header, directory);
                next
            })
        });
        push_string(&mut files, name);
        push_unsigned(&mut files, number);
        // No time or size: the output must not depend on the source file.
        files.extend([0, 0]);
    }
    [&header, &[0][..], &files, &[0]].concat()
}

/// The rows of one code section.
struct Sequence<'a> {
    out: &'a mut Vec<u8>,
    address: u32,
    current: Row,
    /// The number of the call's row, or 0 outside inlined code, and the function's name.
    context: (u32, u32),
    count: u32,
    /// The number of the row that stands for each call.
    calls: FxHashMap<u32, u32>,
}

impl<'a> Sequence<'a> {
    fn new(out: &'a mut Vec<u8>) -> Self {
        let current = Row { file: u32::MAX, line: 1, inlined: None };
        Self { out, address: 0, current, context: (0, 0), count: 0, calls: FxHashMap::default() }
    }

    /// Calls that have no row yet get one first, outermost first. The last row at an address is the one that holds.
    fn add(&mut self, address: u32, row: Row, call_of: impl Fn(u32) -> Option<Row>) {
        if row == self.current {
            return;
        }
        let missing_call = |row: &Row| {
            let call = row.inlined?.call;
            Some((call, call_of(call).filter(|_| !self.calls.contains_key(&call))?))
        };
        let missing: Vec<_> =
            std::iter::successors(missing_call(&row), |(_, row)| missing_call(row)).collect();
        for &(call, row) in missing.iter().rev() {
            self.push(address, row);
            self.calls.insert(call, self.count);
        }
        self.push(address, row);
    }

    fn push(&mut self, address: u32, row: Row) {
        let context = row.inlined.and_then(|inlined| Some((*self.calls.get(&inlined.call)?, inlined.name)));
        let context = context.unwrap_or_default();
        if context != self.context {
            let mut operation = vec![SET_CONTEXT];
            [context.0, context.1].into_iter().for_each(|value| push_unsigned(&mut operation, value));
            self.out.extend([0, operation.len() as u8].into_iter().chain(operation));
        }
        push_row(self.out, address - self.address, self.current, row);
        (self.address, self.current, self.context, self.count) = (address, row, context, self.count + 1);
    }
}

fn push_row(out: &mut Vec<u8>, advance: u32, previous: Row, row: Row) {
    if row.file != previous.file {
        out.push(SET_FILE);
        push_unsigned(out, row.file);
    }
    let lines = i64::from(row.line) - i64::from(previous.line);
    let special = lines - LINE_BASE + LINE_RANGE * i64::from(advance) + OPCODE_BASE;
    if let (true, Ok(opcode)) = ((LINE_BASE..LINE_BASE + LINE_RANGE).contains(&lines), u8::try_from(special))
    {
        return out.push(opcode);
    }
    out.push(ADVANCE_LINE);
    push_signed(out, lines);
    out.push(ADVANCE_PC);
    push_unsigned(out, advance);
    out.push(COPY);
}

fn push_string(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes().map(|byte| if byte == 0 { b'?' } else { byte }).chain([0]));
}

fn push_signed(out: &mut Vec<u8>, mut value: i64) {
    while !(-0x40..0x40).contains(&value) {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8 & 0x7f);
}
