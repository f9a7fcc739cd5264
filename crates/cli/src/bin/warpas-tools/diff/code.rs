//! What each compiler made of a function: resources and instruction mix. None of it is interface.

use std::collections::BTreeMap;

use cubin::{Cubin, Function};
use sass::{Inst, Kind, Mod, Op, Target};
use sass_encoders::INSTRUCTION_BYTES;
use serde::Serialize;

#[derive(Serialize)]
pub struct Comparison {
    pub name: String,
    pub ours: Summary,
    pub theirs: Summary,
}

#[derive(Serialize)]
pub struct Summary {
    pub registers: u32,
    pub barriers: u32,
    pub stack_bytes: u32,
    /// Spills, and writes to local arrays: the code does not tell them apart.
    pub local_store_bytes: u32,
    pub local_load_bytes: u32,
    pub instructions: usize,
    pub mix: BTreeMap<&'static str, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listing: Option<Vec<String>>,
}

/// The functions that both cubins have, in our order.
pub fn compare(ours: &Cubin, theirs: &Cubin, with_listings: bool) -> Vec<Comparison> {
    let by_name: BTreeMap<&str, &Function> =
        theirs.functions.iter().map(|each| (&*each.name, each)).collect();
    let pairs = ours.functions.iter().filter_map(|our| Some((our, by_name.get(&*our.name)?)));
    let compared = pairs.map(|(our, their)| Comparison {
        name: our.name.clone(),
        ours: summarise(ours.target, our, with_listings),
        theirs: summarise(theirs.target, their, with_listings),
    });
    compared.collect()
}

fn summarise(target: Target, function: &Function, with_listing: bool) -> Summary {
    let insts = decode(target, function);
    let mut mix = BTreeMap::new();
    for (_, inst) in &insts {
        *mix.entry(inst.as_ref().map_or("unknown", |inst| inst.op.info().name)).or_default() += 1;
    }
    let bytes_of =
        |op| insts.iter().flat_map(|(_, inst)| inst).filter(|inst| inst.op == op).map(access_bytes).sum();
    let line = |(offset, inst): &(u32, Option<Inst>)| {
        let text = inst.as_ref().map_or("unknown".into(), |inst| sass_encoders::print(target, inst, *offset));
        format!("{offset:04x}  {text}")
    };
    Summary {
        registers: function.registers,
        barriers: function.barriers,
        stack_bytes: function.stack_bytes.max(function.frame_bytes),
        local_store_bytes: bytes_of(Op::STL),
        local_load_bytes: bytes_of(Op::LDL),
        instructions: insts.len(),
        mix,
        listing: with_listing.then(|| insts.iter().map(line).collect()),
    }
}

/// Each instruction with its offset, without the padding at the end.
fn decode(target: Target, function: &Function) -> Vec<(u32, Option<Inst>)> {
    let offsets = (0..).step_by(INSTRUCTION_BYTES as usize);
    let mut insts: Vec<_> = offsets
        .zip(function.words())
        .map(|(at, word)| (at, sass_encoders::decode(target, word, at).ok()))
        .collect();
    let is_padding = |(offset, inst): &mut (u32, Option<Inst>)| {
        inst.as_ref().is_some_and(|inst| {
            inst.op == Op::NOP || (inst.op == Op::BRA && inst.src(0).kind == Kind::Code(*offset))
        })
    };
    while insts.pop_if(is_padding).is_some() {}
    insts
}

fn access_bytes(inst: &Inst) -> u32 {
    let sizes = [(Mod::U8, 1), (Mod::S8, 1), (Mod::U16, 2), (Mod::S16, 2), (Mod::B64, 8), (Mod::B128, 16)];
    sizes.into_iter().find(|&(modifier, _)| inst.has(modifier)).map_or(4, |(_, bytes)| bytes)
}
