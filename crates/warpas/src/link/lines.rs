//! Line tables: from instructions to source lines (`.debug_line`) and to PTX lines (`.nv_debug_line_sass`).
//!
//! Both are DWARF 2 line programs with the header that ptxas writes. They are written here rather than
//! with `gimli`, which cannot leave out the opcodes of DWARF 3 or list no file.

use std::hash::Hasher;

use cubin::{Data, DebugSection, Relocation, RelocationKind, Symbol};
use ir::{DebugInfo, Pos};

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

pub(super) fn sections(
    sources: &[Source],
    debug: &DebugInfo,
    code: &[Positions],
    relocatable: bool,
) -> Vec<DebugSection> {
    let mut sections = Vec::new();
    if !debug.lines.is_empty() {
        let numbers: rustc_hash::FxHashMap<u32, u32> =
            debug.files.iter().map(|file| file.number).zip(1..).collect();
        let paths: Vec<&str> = debug.files.iter().map(|file| file.path.as_str()).collect();
        let data = program(&paths, code, |pos| {
            let entry = debug.lines[..debug.lines.partition_point(|entry| entry.from <= pos)].last()?;
            Some(Row { file: *numbers.get(&entry.file)?, line: entry.line })
        });
        sections.push(DebugSection { name: ".debug_line".into(), data });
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
    let data = program(files, code, |pos| {
        let line = line_starts.partition_point(|&start| start <= pos.0) as u32;
        ((pos.0 as usize) < end).then_some(Row { file: files.len() as u32, line })
    });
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

fn program(paths: &[&str], code: &[Positions], row_of: impl Fn(Pos) -> Option<Row>) -> Data {
    let header = header(paths);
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
        push_row(&mut data.bytes, 0, Row { file: u32::MAX, line: 1 }, first);
        let (mut address, mut current) = (0, first);
        for (offset, row) in rows {
            if row != current {
                push_row(&mut data.bytes, offset - address, current, row);
                (address, current) = (offset, row);
            }
        }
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
    let mut directories = rustc_hash::FxHashMap::default();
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

/// LEB128.
pub(super) fn push_unsigned(out: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn push_signed(out: &mut Vec<u8>, mut value: i64) {
    while !(-0x40..0x40).contains(&value) {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8 & 0x7f);
}
