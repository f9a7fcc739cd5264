//! Uncoalesced global accesses and shared-memory bank conflicts, by PTX line.

use std::collections::BTreeMap;

use cubin::{Cubin, Symbol};
use sass::Op;

use crate::{AccessCost, Outcome};

/// Where accesses come from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// A line of PTX and its text.
    Line(u64, String),
    /// An instruction of a cubin that was made without `-lineinfo`.
    Instruction(u32, String),
}

#[derive(Clone, Debug)]
pub struct Waste {
    pub origin: Origin,
    pub is_shared: bool,
    pub cost: AccessCost,
}

/// The accesses that needed more transactions than their bytes do, the worst first.
/// The run must have had [`Settings::measure_accesses`](crate::Settings::measure_accesses).
pub fn wasteful_accesses(cubin: &Cubin, entry: &str, outcome: &Outcome) -> Vec<Waste> {
    let section = |prefix: &str| cubin.debug_sections.iter().find(|section| section.name.starts_with(prefix));
    let lines = section(".nv_debug_line_sass")
        .and_then(|table| line_table(cubin, entry, &table.data))
        .unwrap_or_default();
    let text: Vec<_> = section(".nv_debug_ptx_txt")
        .iter()
        .flat_map(|text| text.data.bytes.split(|&byte| byte == 0))
        .collect();
    let mut costs: BTreeMap<_, AccessCost> = BTreeMap::new();
    for executed in outcome.profile.iter().filter(|executed| executed.accesses.actual > 0) {
        let origin = match lines.range(..=executed.offset).next_back() {
            Some((_, &line)) => {
                let text = text.get(line as usize - 1).copied().unwrap_or_default();
                Origin::Line(
                    line,
                    String::from_utf8_lossy(text).split_whitespace().collect::<Vec<_>>().join(" "),
                )
            }
            None => Origin::Instruction(
                executed.offset,
                sass_encoders::print(cubin.target, &executed.inst, executed.offset),
            ),
        };
        let is_shared = !matches!(executed.inst.op, Op::LDG | Op::STG | Op::LD | Op::ST | Op::LDGSTS);
        let cost = costs.entry((origin, is_shared)).or_default();
        cost.actual += executed.accesses.actual;
        cost.ideal += executed.accesses.ideal;
    }
    let wasteful = costs.into_iter().filter(|(_, cost)| cost.actual > cost.ideal);
    let mut wastes: Vec<_> =
        wasteful.map(|((origin, is_shared), cost)| Waste { origin, is_shared, cost }).collect();
    wastes.sort_by_key(|waste| std::cmp::Reverse(waste.cost.actual - waste.cost.ideal));
    wastes
}

/// The PTX line from each offset of the kernel on.
fn line_table(cubin: &Cubin, entry: &str, table: &cubin::Data) -> Option<BTreeMap<u32, u64>> {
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
        while let Some((_, row)) = rows.next_row().ok()? {
            if let Some(line) = row.line().filter(|_| row.address() >> 32 == 1 && !row.end_sequence()) {
                lines.insert(row.address() as u32, line.get());
            }
        }
    }
    Some(lines)
}
