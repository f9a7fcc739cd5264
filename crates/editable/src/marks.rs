//! The attributes that list instructions. In the text, each record is a *mark* on the line of its instruction.

use cubin::{Attribute, AttributeValue, Function, attribute_id as id};

use crate::WORD_BYTES;

pub struct List {
    pub name: &'static str,
    id: u8,
    /// The words of a record after the offset. They describe the instruction's operands.
    pub details: usize,
}

/// The one word of a cooperative operation is kept in a list of its own.
pub const LISTS: &[List] = &[
    List { name: "cooperative", id: id::COOPERATIVE_OFFSETS, details: 1 },
    List { name: "narrow_atomic", id: id::NARROW_ATOMICS, details: 1 },
    List { name: "warp_wide", id: id::WARP_WIDE_OFFSETS, details: 0 },
    List { name: "mbarrier", id: id::MBARRIER_OFFSETS, details: 3 },
    List { name: "operands", id: id::INSTRUCTION_REGISTERS, details: 2 },
    List { name: "unused_bytes", id: id::UNUSED_LOAD_BYTES, details: 1 },
    List { name: "clipped_copy", id: id::CLIPPED_COPY_OFFSETS, details: 0 },
];

/// An attribute holds less than 64 KiB, and no part of a record.
const RECORDS_PER_ATTRIBUTE: usize = 4_000;

#[derive(Clone)]
pub struct Mark {
    pub list: &'static List,
    pub offset: u32,
    pub details: Vec<u32>,
}

impl Mark {
    pub fn is_mbarrier(&self) -> bool {
        self.list.id == id::MBARRIER_OFFSETS
    }
}

/// Whether the attribute may hold offsets that we cannot find.
pub fn may_hold_offsets(attribute: &Attribute) -> bool {
    !attribute.words().is_empty() && attribute.id != id::SOURCE_LANGUAGE
}

/// The marks, and the attributes that are none. A list that is not as expected stays an attribute.
pub fn split(attributes: &[Attribute], code_bytes: u32) -> (Vec<Mark>, Vec<Attribute>) {
    let words_of = |id| -> Vec<u32> {
        attributes.iter().filter(|each| each.id == id).flat_map(Attribute::words).copied().collect()
    };
    // The writer leaves annotations out.
    let (mut marks, mut taken) = (Vec::new(), vec![id::ANNOTATIONS]);
    for list in LISTS {
        let (mut words, mut ids) = (words_of(list.id), vec![list.id]);
        if list.id == id::COOPERATIVE_OFFSETS {
            let masks = words_of(id::COOPERATIVE_MASKS);
            if masks.len() != words.len() {
                continue;
            }
            words = words.into_iter().zip(masks).flat_map(<[u32; 2]>::from).collect();
            ids.push(id::COOPERATIVE_MASKS);
        }
        let records = words.chunks(1 + list.details);
        let is_sound = |record: &[u32]| {
            record.len() > list.details && record[0] < code_bytes && record[0].is_multiple_of(WORD_BYTES)
        };
        if records.clone().all(is_sound) {
            marks.extend(records.map(|it| Mark { list, offset: it[0], details: it[1..].to_vec() }));
            taken.extend(ids);
        }
    }
    marks.sort_by_key(|mark| mark.offset);
    (marks, attributes.iter().filter(|each| !taken.contains(&each.id)).cloned().collect())
}

/// `marks` are in the order of the code.
pub fn join(marks: &[Mark]) -> Vec<Attribute> {
    let mut attributes = Vec::new();
    let mut add = |id, words| attributes.push(Attribute { id, value: AttributeValue::Words(words) });
    for list in LISTS {
        let own: Vec<&Mark> = marks.iter().filter(|mark| mark.list.id == list.id).collect();
        for part in own.chunks(RECORDS_PER_ATTRIBUTE) {
            if list.id == id::COOPERATIVE_OFFSETS {
                add(id::COOPERATIVE_MASKS, part.iter().flat_map(|mark| mark.details.clone()).collect());
                add(list.id, part.iter().map(|mark| mark.offset).collect());
            } else {
                add(list.id, part.iter().flat_map(|it| [&[it.offset], &it.details[..]].concat()).collect());
            }
        }
    }
    attributes
}

/// The function's other attributes, in an order that does not depend on the file's.
pub fn sorted_attributes(function: &Function) -> Vec<Attribute> {
    let (marks, rest) = split(&function.other_attributes, function.code.bytes.len() as u32);
    [join(&marks), rest].concat()
}
