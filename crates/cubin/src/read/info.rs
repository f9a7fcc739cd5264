//! Turns the attributes of `.nv.info` sections into fields of [`Function`].

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::{Omission, ReadError, Reader, Role, Section, damaged};
use crate::attribute::{self, id};
use crate::{Attribute, AttributeValue, Function, IndirectBranch, Parameter, PointeeSpace, Symbol};

impl Reader<'_> {
    pub(super) fn read_info(&mut self, section: &Section) -> Result<(), ReadError> {
        let attributes = attribute::parse(self.contents(section)?)
            .ok_or_else(|| damaged("an attribute is cut short or has an unknown format"))?;
        match self.role(section.sh_info(LE)) {
            Role::Code(function) => self.read_function_info(function, attributes),
            _ => attributes.iter().try_for_each(|attribute| self.read_resource(attribute)),
        }
    }

    /// The module's own section holds pairs of a function and a figure.
    fn read_resource(&mut self, attribute: &Attribute) -> Result<(), ReadError> {
        let (id::REGISTER_COUNT | id::FRAME_SIZE | id::MIN_STACK_SIZE, &[symbol, value]) =
            (attribute.id, attribute.words())
        else {
            if attribute.id != id::MAX_STACK_SIZE {
                self.omitted.insert(Omission::ModuleAttribute(attribute.id));
            }
            return Ok(());
        };
        let symbol = self.symbol(symbol)?;
        let functions = &mut self.cubin.functions;
        match (attribute.id, symbol) {
            (id::REGISTER_COUNT, Symbol::Function(index)) => functions[index].registers = value,
            (id::FRAME_SIZE, Symbol::Function(index)) => functions[index].frame_bytes = value,
            (id::MIN_STACK_SIZE, Symbol::Function(index)) => functions[index].stack_bytes = value,
            (id::FRAME_SIZE, Symbol::Subroutine { function, index }) => {
                functions[function].subroutines[index].frame_bytes = value;
            }
            _ => {}
        }
        Ok(())
    }

    fn read_function_info(&mut self, index: usize, attributes: Vec<Attribute>) -> Result<(), ReadError> {
        let mut function = std::mem::take(&mut self.cubin.functions[index]);
        let mut parameters = Vec::new();
        for attribute in attributes {
            let words = attribute.words();
            match (attribute.id, words) {
                (id::EXTERNS, _) => {
                    for &symbol in words {
                        function.externs.push(self.symbol(symbol)?);
                    }
                }
                (id::PARAMETER, &[_, place, shape]) => parameters.push(parameter(place, shape >> 18, shape)),
                (id::LARGE_PARAMETER, &[_, place, shape]) => {
                    parameters.push(parameter(place, shape & 0xffff, shape >> 16));
                }
                _ if read_field(&mut function, &attribute, words)? => {}
                _ => function.other_attributes.push(attribute),
            }
        }
        parameters.sort_by_key(|(ordinal, _)| *ordinal);
        function.parameters = parameters.into_iter().map(|(_, parameter)| parameter).collect();
        if u64::from(function.parameter_base + function.parameter_bytes()) > function.bank0.bytes.len() as u64
        {
            return Err(damaged(format!(
                "the parameters of {} lie outside its constant bank",
                function.name
            )));
        }
        self.cubin.functions[index] = function;
        Ok(())
    }
}

/// The parameter's ordinal, and the parameter.
fn parameter(place: u32, size: u32, pointee: u32) -> (u16, Parameter) {
    use PointeeSpace::*;
    let space = [Local, Shared, Const, Global, Generic, Texture, Surface, Sampler]
        .into_iter()
        .find(|&s| s as u32 == pointee >> 8 & 0xf);
    (place as u16, Parameter { offset: place >> 16, size, pointee: space, pointee_log_align: pointee as u8 })
}

/// Whether the attribute has a field, or is one that the writer adds by itself.
fn read_field(function: &mut Function, attribute: &Attribute, words: &[u32]) -> Result<bool, ReadError> {
    let launch = &mut function.launch;
    match (attribute.id, &attribute.value, words) {
        (id::PARAMETER_BANK, _, &[_, extent]) => function.parameter_base = extent & 0xffff,
        (id::MAX_THREADS, _, &[x, y, z]) => launch.max_threads = Some([x, y, z]),
        (id::REQUIRED_THREADS, _, &[x, y, z]) => launch.required_threads = Some([x, y, z]),
        (id::CLUSTER_SHAPE, _, &[x, y, z]) => launch.cluster_shape = Some([x, y, z]),
        (id::READS_BLOCK_Z, ..) => function.reads_block_z = true,
        (id::BLOCKS_ARE_CLUSTERS, ..) => launch.blocks_are_clusters = true,
        (id::EXPLICIT_CLUSTER, ..) => launch.explicit_cluster = true,
        (id::MAX_CLUSTER_RANK, _, &[rank]) => launch.max_cluster_rank = Some(rank),
        (id::REGISTER_LIMIT, &AttributeValue::Half(limit), _) => function.register_limit = Some(limit),
        (id::BARRIER_COUNT, &AttributeValue::Byte(count), _) => function.barriers = count.into(),
        (id::REGISTER_RECONFIGURATION, ..) => function.reconfigures_registers = true,
        (id::RETURN_STACK_SIZE, ..) => function.has_return_stack = true,
        (id::EXIT_OFFSETS, ..) => function.exit_offsets.extend(words),
        (id::SYSTEM_CALL_OFFSETS, ..) => function.system_call_offsets.extend(words),
        (id::INDIRECT_BRANCHES, _, mut rest) => {
            while let [offset, _, count, after @ ..] = rest {
                let (targets, after) = after
                    .split_at_checked(*count as usize)
                    .ok_or_else(|| damaged("a list of branch targets is cut short"))?;
                function
                    .indirect_branches
                    .push(IndirectBranch { offset: *offset, targets: targets.to_vec() });
                rest = after;
            }
        }
        (id::SPARSE_MMA_MASK, AttributeValue::Half(0), _)
        | (
            id::PARAMETER_BYTES
            | id::API_VERSION
            | id::ISA_VERSION
            | id::WORKAROUNDS
            | id::AMPERE_WORKAROUND
            | id::TEXTURE_BANK
            | id::SURFACE_BANK,
            ..,
        ) => {}
        _ => return Ok(false),
    }
    Ok(true)
}
