//! Replacing values by others.

use super::{Body, Instruction, SsaValue};

/// Replacements may chain, but must not form a cycle.
#[derive(Clone, Debug)]
pub struct Substitution<V> {
    replacements: Vec<Option<V>>,
    is_empty: bool,
}

impl<V: SsaValue> Substitution<V> {
    /// The table grows if later values are added.
    pub fn new(value_count: usize) -> Self {
        Self { replacements: vec![None; value_count], is_empty: true }
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Does nothing if `from` is a constant, or if `to` already stands for it.
    pub fn replace(&mut self, from: V, to: V) {
        let to = self.resolve(to);
        let Some(index) = from.index().filter(|_| from != to) else { return };
        if index >= self.replacements.len() {
            self.replacements.resize(index + 1, None);
        }
        self.replacements[index] = Some(to);
        self.is_empty = false;
    }

    #[inline]
    fn step(&self, value: V) -> Option<V> {
        *self.replacements.get(value.index()?)?
    }

    #[inline]
    pub fn resolve(&self, mut value: V) -> V {
        while let Some(next) = self.step(value) {
            value = next;
        }
        value
    }

    #[inline]
    pub fn rewrite<'a>(&self, values: impl IntoIterator<Item = &'a mut V>)
    where
        V: 'a,
    {
        for value in values {
            *value = self.resolve(*value);
        }
    }

    /// Rewrites every use in the body. Definitions stay.
    pub fn apply<I: Instruction<Value = V>>(&self, body: &mut Body<I>) {
        if self.is_empty {
            return;
        }
        for data in body.blocks.values_mut() {
            for inst in &mut data.insts {
                self.rewrite(inst.uses_mut());
            }
            self.rewrite(data.terminator.uses_mut());
        }
    }
}

/// How often each value is read, by instructions, terminators and edges.
pub fn use_counts<I: Instruction>(body: &Body<I>, value_count: usize) -> Vec<u32> {
    let mut counts = vec![0; value_count];
    let mut count = |value: &I::Value| {
        if let Some(index) = value.index() {
            counts[index] += 1;
        }
    };
    for data in body.blocks.values() {
        for inst in &data.insts {
            inst.uses().iter().for_each(&mut count);
        }
        data.terminator.uses().for_each(&mut count);
    }
    counts
}
