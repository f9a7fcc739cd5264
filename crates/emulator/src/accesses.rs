//! Uncoalesced global accesses and shared-memory bank conflicts, by line of the source.

use std::collections::BTreeMap;

use cubin::{Cubin, Symbol};
use sass::Op;

use crate::{AccessCost, Outcome};

/// The wasteful accesses of one line of the source, or else of one kind of PTX instruction or of machine instruction.
#[derive(Clone, Debug)]
pub struct Waste {
    /// `kernel.cu:12`, if the PTX says.
    pub source: Option<String>,
    /// Of the first access: its line of PTX if the cubin was made with `-lineinfo`, its offset, and its text.
    pub line: Option<u64>,
    pub offset: u32,
    pub text: String,
    pub instructions: usize,
    pub is_shared: bool,
    pub cost: AccessCost,
}

/// The accesses that needed more transactions than their bytes do, the worst first.
/// The run must have had [`Settings::measure_accesses`](crate::Settings::measure_accesses).
pub fn wasteful_accesses(cubin: &Cubin, entry: &str, outcome: &Outcome) -> Vec<Waste> {
    let section = |prefix: &str| cubin.debug_sections.iter().find(|section| section.name.starts_with(prefix));
    let [ptx_lines, source_lines] = [".nv_debug_line_sass", ".debug_line"].map(|name| {
        section(name).and_then(|table| line_table(cubin, entry, &table.data)).unwrap_or_default()
    });
    let ptx: Vec<_> = section(".nv_debug_ptx_txt")
        .iter()
        .flat_map(|text| text.data.bytes.split(|&byte| byte == 0))
        .collect();
    let mut groups = BTreeMap::new();
    for executed in
        outcome.profile.iter().filter(|executed| executed.accesses.actual > executed.accesses.ideal)
    {
        let (offset, op) = (executed.offset, executed.inst.op);
        let line = ptx_lines.range(..=offset).next_back().map(|(_, (_, line))| *line);
        let source =
            source_lines.range(..=offset).next_back().map(|(_, (file, line))| format!("{file}:{line}"));
        let text = match line.and_then(|line| ptx.get(line as usize - 1)) {
            Some(text) => Vec::from_iter(String::from_utf8_lossy(text).split_whitespace()).join(" "),
            None => sass_encoders::print(cubin.target, &executed.inst, offset),
        };
        let operation = text.split(' ').find(|word| !word.starts_with('@')).unwrap_or_default();
        let is_shared = !matches!(op, Op::LDG | Op::STG | Op::LD | Op::ST | Op::LDGSTS);
        let key = (source.clone().unwrap_or_else(|| operation.into()), op.info().name);
        let first =
            Waste { source, line, offset, text, instructions: 0, is_shared, cost: AccessCost::default() };
        let waste = groups.entry(key).or_insert(first);
        waste.instructions += 1;
        waste.cost.actual += executed.accesses.actual;
        waste.cost.ideal += executed.accesses.ideal;
    }
    let mut wastes: Vec<_> = groups.into_values().collect();
    wastes.sort_by_key(|waste| std::cmp::Reverse(waste.cost.actual - waste.cost.ideal));
    wastes
}

/// The file and the line from each offset of the kernel on.
fn line_table(cubin: &Cubin, entry: &str, table: &cubin::Data) -> Option<BTreeMap<u32, (String, u64)>> {
    // Every section is at address 0, so the kernel is told from the others by moving it.
    const KERNEL: u64 = 1 << 32;
    let mut bytes = table.bytes.clone();
    for relocation in &table.relocations {
        let place = bytes.get_mut(relocation.offset as usize..)?.first_chunk_mut()?;
        let start = match relocation.symbol {
            Symbol::Function(_) if cubin.name_of(relocation.symbol) == entry => KERNEL,
            _ => 0,
        };
        *place = start.wrapping_add_signed(relocation.addend).to_le_bytes();
    }
    let section = gimli::DebugLine::new(&bytes, gimli::LittleEndian);
    let (mut lines, mut offset) = (BTreeMap::new(), 0);
    while offset < bytes.len() {
        let program = section.program(gimli::DebugLineOffset(offset), 8, None, None).ok()?;
        offset +=
            program.header().unit_length() + usize::from(program.header().format().initial_length_size());
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row().ok()? {
            if let Some(line) = row.line().filter(|_| row.address() >> 32 == 1 && !row.end_sequence()) {
                let name = match row.file(header).map(|file| file.path_name()) {
                    Some(gimli::AttributeValue::String(name)) => name.to_string_lossy().into(),
                    _ => String::new(),
                };
                lines.insert(row.address() as u32, (name, line.get()));
            }
        }
    }
    Some(lines)
}
