//! The pairs in a body of code by exact operation and operand, and whether each has a precedent.

use std::collections::BTreeMap;

use hazards::{Class, Dependence, Pair, Touch};
use sass::{File, Flags, Inst, Target};
use sched::precedent::{Key, Mnemonic, Port, Record, Relation, safe_distance};

/// The pairs that are closer than is safe without a precedent.
#[derive(Default)]
pub struct Pairs {
    closest: Record,
    examples: BTreeMap<Key, String>,
}

fn port(inst: &Inst, touch: Touch) -> Port {
    match touch.port {
        hazards::Port::Guard => Port::GUARD,
        hazards::Port::Result => Port::of_result(inst, usize::from(touch.class != Class::WideLow)),
        hazards::Port::Source(position) => {
            Port::of_source(inst, position.into(), usize::from(touch.class == Class::WideAddendHigh))
        }
    }
}

impl Pairs {
    /// What each instruction is called in the keys.
    pub fn numbers(&mut self, insts: &[Inst]) -> Vec<u16> {
        insts.iter().map(|inst| self.closest.intern(Mnemonic::of(inst))).collect()
    }

    fn add(&mut self, key: Key, distance: u8, example: impl FnOnce() -> String) {
        if self.closest.floor(key).is_none_or(|known| u32::from(distance) < known) {
            self.closest.add(key, distance);
            self.examples.insert(key, example());
        }
    }

    pub fn add_dependence(
        &mut self,
        target: Target,
        (insts, numbers): (&[Inst], &[u16]),
        Pair { dependence, file, earlier, later, distance, .. }: Pair,
        example: impl FnOnce() -> String,
    ) {
        let class = sass::latency::Class::of(&insts[earlier.inst], target);
        if u32::from(distance) >= safe_distance(target, class, file, dependence != Dependence::WriteAfterRead)
        {
            return;
        }
        let relation = match dependence {
            Dependence::ReadAfterWrite => Relation::Read,
            Dependence::WriteAfterWrite => Relation::Rewrite,
            Dependence::WriteAfterRead => Relation::Overwrite,
        };
        let [earlier, later] =
            [earlier, later].map(|touch| (numbers[touch.inst], port(&insts[touch.inst], touch)));
        self.add(Key { relation, file, earlier, later }, distance, example);
    }

    /// Each source that is kept for one of the next two instructions, in the same position.
    pub fn add_reuse(
        &mut self,
        target: Target,
        insts: &[Inst],
        numbers: &[u16],
        example: impl Fn(usize, usize) -> String,
    ) {
        for (keeper, inst) in insts.iter().enumerate() {
            for (position, kept) in inst.srcs().enumerate().filter(|(_, it)| it.flags.contains(Flags::REUSE))
            {
                // A load in between may name the same register, but has no port to the cache.
                let takes = |other: &Inst| {
                    !sass_encoders::reuse_ports(target, other.op).is_empty()
                        && other.srcs().nth(position).is_some_and(|it| it.regs == kept.regs)
                };
                let Some(between) = insts[keeper + 1..].iter().take(2).position(takes) else { continue };
                let (reader, port) = (keeper + 1 + between, Port::of_source(inst, position, 0));
                let past = (between > 0).then_some((Relation::ReusePast, keeper + 1));
                for (relation, later) in [(Relation::Reuse, reader)].into_iter().chain(past) {
                    let [earlier, later] = [keeper, later].map(|place| (numbers[place], port));
                    self.add(Key { relation, file: File::General, earlier, later }, 0, || {
                        example(keeper, reader)
                    });
                }
            }
        }
    }

    pub fn merge(&mut self, mut other: Pairs) {
        for (key, distance) in other.closest.floors() {
            let own = self.closest.adopt(key, &other.closest);
            self.add(own, distance, || other.examples.remove(&key).unwrap_or_default());
        }
    }

    /// Adds ptxas's pairs to the record. An operation that may read a result may also overwrite it, since it writes later.
    pub fn record_in(&self, record: &mut Record) {
        for (key, distance) in self.closest.floors() {
            let own = record.adopt(key, &self.closest);
            record.add(own, distance);
            if key.relation == Relation::Read && key.later.1 != Port::GUARD {
                for port in self.closest.result_ports(key.later.0, key.file) {
                    record.add(
                        Key { relation: Relation::Rewrite, later: (own.later.0, port), ..own },
                        distance,
                    );
                }
            }
        }
    }

    /// Prints our pairs that the record does not allow. Returns their number, and that of all.
    pub fn audit(&self, target: Target, mut record: Record) -> (usize, usize) {
        let mut lines = Vec::new();
        for (key, distance) in self.closest.floors() {
            let (own, name, example) =
                (record.adopt(key, &self.closest), self.closest.describe(key), &self.examples[&key]);
            match record.floor(own) {
                Some(floor) if floor <= distance.into() => {}
                Some(floor) => {
                    lines.push(format!("SHORT {target} {name}: {distance}, ptxas {floor}: {example}"))
                }
                None => lines.push(format!("NEW   {target} {name}: {distance}: {example}")),
            }
        }
        lines.sort();
        lines.iter().for_each(|line| println!("{line}"));
        (lines.len(), self.examples.len())
    }
}
