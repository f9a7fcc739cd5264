//! The attribute sections, in the order in which ptxas writes the records for each target.

use super::WriteError;
use super::symbols::SymbolTable;
use crate::attribute::{AttributeWriter, MAX_WORDS, id};
use crate::{Cubin, Function, RelocationKind, Symbol, format};

/// `.nv.info`: the resources of every function.
pub(super) fn module(cubin: &Cubin, symbols: &SymbolTable) -> Result<Vec<u8>, WriteError> {
    let mut out = AttributeWriter::default();
    for (position, function) in cubin.functions.iter().enumerate().rev() {
        let symbol = symbols.index(Symbol::Function(position))?;
        out.words(id::REGISTER_COUNT, &[symbol, function.registers]);
        if cubin.relocatable {
            out.words(id::MAX_STACK_SIZE, &[symbol, 0]);
        }
        for (index, subroutine) in function.subroutines.iter().enumerate().rev() {
            let symbol = symbols.index(Symbol::Subroutine { function: position, index })?;
            out.words(id::FRAME_SIZE, &[symbol, subroutine.frame_bytes]);
        }
        out.words(id::FRAME_SIZE, &[symbol, function.frame_bytes]);
    }
    for (position, function) in cubin.functions.iter().enumerate() {
        if function.is_kernel && !cubin.relocatable {
            out.words(
                id::MIN_STACK_SIZE,
                &[symbols.index(Symbol::Function(position))?, function.stack_bytes],
            );
        }
    }
    Ok(out.bytes)
}

/// `.nv.info.NAME`: how to launch one function.
pub(super) fn function(
    cubin: &Cubin,
    api_version: u32,
    index: usize,
    symbols: &SymbolTable,
) -> Result<Vec<u8>, WriteError> {
    let function = &cubin.functions[index];
    let parameter_bytes = u16::try_from(function.parameter_bytes())
        .map_err(|_| WriteError::TooLarge(format!("the size of the parameters of {}", function.name)))?;
    let parameter_bank = match function.parameters.as_slice() {
        [] => None,
        _ => Some([symbols.bank0(index)?, u32::from(parameter_bytes) << 16 | function.parameter_base]),
    };
    let mut out = AttributeWriter::default();
    if let Some(workarounds) = cubin.target.leading_workarounds() {
        out.words(id::WORKAROUNDS, &[workarounds]);
    }
    out.words(id::API_VERSION, &[api_version]);
    if cubin.target.has_ampere_workaround() {
        out.flag(id::AMPERE_WORKAROUND);
    }
    if let Some(bank) = parameter_bank.filter(|_| !cubin.target.records_parameter_bank_last()) {
        out.words(id::PARAMETER_BANK, &bank);
        out.half(id::PARAMETER_BYTES, parameter_bytes);
    }
    parameters(&mut out, function);
    cluster(&mut out, function);
    if cubin.target.records_sparse_mma()
        && !function.other_attributes.iter().any(|each| each.id == id::SPARSE_MMA_MASK)
    {
        out.half(id::SPARSE_MMA_MASK, 0);
    }
    if let Some(limit) = function.register_limit {
        out.half(id::REGISTER_LIMIT, limit);
    }
    let externs: Result<Vec<_>, _> = function.externs.iter().map(|&each| symbols.index(each)).collect();
    out.words(id::EXTERNS, &externs?);
    if function.reads_block_z && cubin.target.records_block_z_use() {
        out.flag(id::READS_BLOCK_Z);
    }
    if function.reconfigures_registers {
        out.flag(id::REGISTER_RECONFIGURATION);
    }
    // A 12.9 cubin never has annotations, so a CUDA 12 driver need not know them.
    function
        .other_attributes
        .iter()
        .filter(|each| each.id != id::ANNOTATIONS)
        .for_each(|each| out.attribute(each));
    code_offsets(&mut out, function)?;
    out.words(id::MAX_THREADS, function.launch.max_threads.as_ref().map_or(&[], |shape| shape));
    out.words(id::REQUIRED_THREADS, function.launch.required_threads.as_ref().map_or(&[], |shape| shape));
    if function.has_return_stack {
        out.words(id::RETURN_STACK_SIZE, &[0]);
    }
    if let Some(bank) = parameter_bank.filter(|_| cubin.target.records_parameter_bank_last()) {
        out.half(id::PARAMETER_BYTES, parameter_bytes);
        out.words(id::PARAMETER_BANK, &bank);
    }
    if let Some(workarounds) = cubin.target.trailing_workarounds() {
        out.words(id::WORKAROUNDS, &[workarounds]);
    }
    handle_banks(&mut out, function);
    Ok(out.bytes)
}

fn parameters(out: &mut AttributeWriter, function: &Function) {
    const IN_CONSTANT_BANK: u32 = 0x1f << 12;
    let small = function.parameter_bytes() <= format::SMALL_PARAMETER_BYTES;
    for (ordinal, parameter) in function.parameters.iter().enumerate().rev() {
        let place = parameter.offset << 16 | ordinal as u32;
        let space = parameter.pointee.map_or(0, |space| space as u32);
        let pointee = space << 8 | u32::from(parameter.pointee_log_align);
        if small {
            out.words(id::PARAMETER, &[0, place, parameter.size << 18 | IN_CONSTANT_BANK | pointee]);
        } else {
            out.words(id::LARGE_PARAMETER, &[0, place, pointee << 16 | parameter.size]);
        }
    }
}

fn cluster(out: &mut AttributeWriter, function: &Function) {
    if function.launch.blocks_are_clusters {
        out.flag(id::BLOCKS_ARE_CLUSTERS);
    }
    if function.launch.explicit_cluster {
        out.flag(id::EXPLICIT_CLUSTER);
    }
    out.words(id::CLUSTER_SHAPE, function.launch.cluster_shape.as_ref().map_or(&[], |shape| shape));
    out.words(id::MAX_CLUSTER_RANK, function.launch.max_cluster_rank.as_slice());
}

fn code_offsets(out: &mut AttributeWriter, function: &Function) -> Result<(), WriteError> {
    out.words(id::SYSTEM_CALL_OFFSETS, &function.system_call_offsets);
    out.words(id::EXIT_OFFSETS, &function.exit_offsets);
    let mut words = Vec::new();
    for branch in &function.indirect_branches {
        let length = 3 + branch.targets.len();
        if length > MAX_WORDS {
            return Err(WriteError::TooLarge(format!("a list of branch targets in {}", function.name)));
        }
        if words.len() + length > MAX_WORDS {
            out.words(id::INDIRECT_BRANCHES, &std::mem::take(&mut words));
        }
        words.extend([branch.offset, 0, branch.targets.len() as u32]);
        words.extend(&branch.targets);
    }
    out.words(id::INDIRECT_BRANCHES, &words);
    Ok(())
}

/// Says that the handles of textures and surfaces are in bank 0.
fn handle_banks(out: &mut AttributeWriter, function: &Function) {
    use crate::{Attribute, AttributeValue};
    let is_handle = |kind| kind == RelocationKind::TEXTURE_HANDLE || kind == RelocationKind::SURFACE_HANDLE;
    if function.bank0.relocations.iter().any(|each| is_handle(each.kind)) {
        for id in [id::TEXTURE_BANK, id::SURFACE_BANK] {
            out.attribute(&Attribute { id, value: AttributeValue::Byte(0) });
        }
    }
}
