//! The records of `.nv.info` sections: a format byte, an id, a 16-bit value and sometimes a payload.

/// Attribute ids, under our own names; `cuobjdump -elf` prints NVIDIA's.
pub mod id {
    pub const READS_BLOCK_Z: u8 = 0x04;
    pub const MAX_THREADS: u8 = 0x05;
    pub const PARAMETER_BANK: u8 = 0x0a;
    pub const EXTERNS: u8 = 0x0f;
    pub const REQUIRED_THREADS: u8 = 0x10;
    pub const FRAME_SIZE: u8 = 0x11;
    pub const MIN_STACK_SIZE: u8 = 0x12;
    pub const TEXTURE_BANK: u8 = 0x15;
    pub const SURFACE_BANK: u8 = 0x16;
    pub const PARAMETER: u8 = 0x17;
    pub const PARAMETER_BYTES: u8 = 0x19;
    pub const REGISTER_LIMIT: u8 = 0x1b;
    pub const EXIT_OFFSETS: u8 = 0x1c;
    pub const RETURN_STACK_SIZE: u8 = 0x1e;
    pub const MAX_STACK_SIZE: u8 = 0x23;
    pub const COOPERATIVE_OFFSETS: u8 = 0x28;
    pub const COOPERATIVE_MASKS: u8 = 0x29;
    /// Pairs of a code offset and a register.
    pub const NARROW_ATOMICS: u8 = 0x2e;
    pub const REGISTER_COUNT: u8 = 0x2f;
    pub const WARP_WIDE_OFFSETS: u8 = 0x31;
    pub const INDIRECT_BRANCHES: u8 = 0x34;
    pub const AMPERE_WORKAROUND: u8 = 0x35;
    pub const WORKAROUNDS: u8 = 0x36;
    pub const API_VERSION: u8 = 0x37;
    pub const MBARRIER_COUNT: u8 = 0x38;
    pub const MBARRIER_OFFSETS: u8 = 0x39;
    pub const CLUSTER_SHAPE: u8 = 0x3d;
    pub const EXPLICIT_CLUSTER: u8 = 0x3e;
    pub const MAX_CLUSTER_RANK: u8 = 0x3f;
    /// A code offset, and two words on its registers.
    pub const INSTRUCTION_REGISTERS: u8 = 0x40;
    pub const USES_RESERVED_SHARED: u8 = 0x41;
    /// Pairs of the offset of a load and a mask of its bytes.
    pub const UNUSED_LOAD_BYTES: u8 = 0x44;
    pub const LARGE_PARAMETER: u8 = 0x45;
    pub const SYSTEM_CALL_OFFSETS: u8 = 0x46;
    pub const BARRIER_COUNT: u8 = 0x4c;
    pub const SPARSE_MMA_MASK: u8 = 0x50;
    pub const REGISTER_RECONFIGURATION: u8 = 0x54;
    /// Pairs of a kind (1 for a spill or a reload) and a code offset. Only ptxas 13 writes it.
    pub const ANNOTATIONS: u8 = 0x55;
    pub const BLOCKS_ARE_CLUSTERS: u8 = 0x5b;
    /// Only ptxas 13 writes it.
    pub const ISA_VERSION: u8 = 0x5f;
    /// The offsets of bulk copies with `.ignore_oob`.
    pub const CLIPPED_COPY_OFFSETS: u8 = 0x65;
    pub const SOURCE_LANGUAGE: u8 = 0x66;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    pub id: u8,
    pub value: AttributeValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AttributeValue {
    Flag,
    Byte(u8),
    Half(u16),
    Words(Vec<u32>),
}

impl Attribute {
    /// Its payload, if it has one.
    pub fn words(&self) -> &[u32] {
        if let AttributeValue::Words(words) = &self.value { words } else { &[] }
    }
}

const FORMAT_FLAG: u8 = 1;
const FORMAT_BYTE: u8 = 2;
const FORMAT_HALF: u8 = 3;
const FORMAT_PAYLOAD: u8 = 4;

/// The most words that a record's 16-bit length can count.
pub(crate) const MAX_WORDS: usize = u16::MAX as usize / 4;

/// Splits a section into records; `None` if one is cut short or has an unknown format.
pub(crate) fn parse(mut bytes: &[u8]) -> Option<Vec<Attribute>> {
    let mut attributes = Vec::new();
    while !bytes.is_empty() {
        let (&[format, id, low, high], rest) = bytes.split_first_chunk()?;
        let half = u16::from_le_bytes([low, high]);
        bytes = rest;
        let value = match format {
            FORMAT_FLAG => AttributeValue::Flag,
            FORMAT_BYTE => AttributeValue::Byte(low),
            FORMAT_HALF => AttributeValue::Half(half),
            FORMAT_PAYLOAD => {
                let (payload, rest) = bytes.split_at_checked(usize::from(half).next_multiple_of(4))?;
                bytes = rest;
                AttributeValue::Words(payload.as_chunks().0.iter().map(|w| u32::from_le_bytes(*w)).collect())
            }
            _ => return None,
        };
        attributes.push(Attribute { id, value });
    }
    Some(attributes)
}

/// Builds the bytes of a section of records.
#[derive(Default)]
pub(crate) struct AttributeWriter {
    pub bytes: Vec<u8>,
}

impl AttributeWriter {
    fn header(&mut self, format: u8, id: u8, value: u16) {
        let [low, high] = value.to_le_bytes();
        self.bytes.extend([format, id, low, high]);
    }

    pub fn flag(&mut self, id: u8) {
        self.header(FORMAT_FLAG, id, 0);
    }

    pub fn half(&mut self, id: u8, value: u16) {
        self.header(FORMAT_HALF, id, value);
    }

    /// Writes nothing for an empty list, and several records for one that is too long for one.
    pub fn words(&mut self, id: u8, words: &[u32]) {
        for part in words.chunks(MAX_WORDS) {
            self.header(FORMAT_PAYLOAD, id, (part.len() * 4) as u16);
            self.bytes.extend(part.iter().flat_map(|word| word.to_le_bytes()));
        }
    }

    pub fn attribute(&mut self, attribute: &Attribute) {
        match &attribute.value {
            AttributeValue::Flag => self.flag(attribute.id),
            AttributeValue::Byte(value) => self.header(FORMAT_BYTE, attribute.id, u16::from(*value)),
            AttributeValue::Half(value) => self.half(attribute.id, *value),
            AttributeValue::Words(words) => self.words(attribute.id, words),
        }
    }
}
