//! Which values are live at the start and at the end of each block.
//!
//! Only values that leave their block get a bit. They are followed up from their uses 64 at a time,
//! in order of definition, so the cost is that of the blocks which they cross and not of all blocks.

use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;

use super::{Block, Body, Cfg, Instruction, SsaValue};

const NONE: u32 = u32::MAX;

/// The two sets of a block, as indices into [`Word::bits`].
const IN: usize = 0;
const OUT: usize = 1;

/// Sixty-four neighbouring members of both sparse sets of a block, which mostly have the same words.
#[derive(Clone, Copy, Debug, Default)]
struct Word {
    block: u32,
    index: u32,
    bits: [u64; 2],
}

/// Some of the values that leave their block, which [`Liveness`] can count 64 at a time.
pub struct Subset(Vec<u64>);

impl Subset {
    fn count_in(&self, words: &[Word], set: usize) -> u32 {
        words.iter().map(|word| (word.bits[set] & self.0[word.index as usize]).count_ones()).sum()
    }
}

/// A snapshot: reordering instructions inside their blocks leaves it true.
#[derive(Clone, Debug)]
pub struct Liveness<V> {
    /// The value of each bit, and the bit of each value.
    values: Vec<V>,
    bits: Vec<u32>,
    /// By block: where its words start.
    starts: Vec<u32>,
    words: Vec<Word>,
}

impl<V: SsaValue> Liveness<V> {
    /// `value_count` bounds [`SsaValue::index`]. A value with no definition is not live anywhere.
    pub fn new<I: Instruction<Value = V>>(body: &Body<I>, cfg: &Cfg, value_count: usize) -> Self {
        let mut homes = vec![NONE; value_count];
        for (rank, &block) in cfg.order().iter().enumerate() {
            for_each_def(body, block, |_, index| homes[index] = rank as u32);
        }
        // Each use that is live into its block, or that the terminator makes: value, rank, at the end.
        let mut seeds: Vec<(u32, u32, bool)> = Vec::new();
        let mut last_seeded = vec![NONE; value_count];
        for (rank, &block) in (0u32..).zip(cfg.order()) {
            for index in body[block].terminator.uses().filter_map(|value| value.index()) {
                if homes[index] != NONE && std::mem::replace(&mut last_seeded[index], rank) != rank {
                    seeds.push((index as u32, rank, true));
                }
            }
            for index in body[block].insts.iter().flat_map(I::uses).filter_map(|value| value.index()) {
                let home = homes[index];
                if home != rank && home != NONE && std::mem::replace(&mut last_seeded[index], rank) != rank {
                    seeds.push((index as u32, rank, false));
                }
            }
        }
        let (mut values, mut bits) = (Vec::new(), last_seeded);
        for &block in cfg.order() {
            for_each_def(body, block, |value, index| {
                if bits[index] != NONE {
                    bits[index] = values.len() as u32;
                    values.push(value);
                }
            });
        }
        let word_count = values.len().div_ceil(64);
        let (starts, seeds) =
            group_by(word_count, &seeds, |&seed| (bits[seed.0 as usize] as usize / 64, seed));

        let mut flow = Flow::new(cfg);
        for (word, members) in values.chunks(64).enumerate() {
            for (bit, index) in members.iter().filter_map(|value| value.index()).enumerate() {
                flow.state(homes[index]).defined |= 1 << bit;
            }
            for &(index, rank, at_end) in &seeds[starts[word] as usize..starts[word + 1] as usize] {
                let bit = 1 << (bits[index as usize] % 64);
                flow.add(rank, bit, if at_end { bit } else { 0 });
            }
            flow.finish_word(word as u32);
        }
        let (starts, words) = group_by(cfg.block_count(), &flow.found, |&word| (word.block as usize, word));
        Self { values, bits, starts, words }
    }

    fn words_of(&self, block: Block) -> &[Word] {
        let Some(&end) = self.starts.get(block.index() + 1) else { return &[] };
        &self.words[self.starts[block.index()] as usize..end as usize]
    }

    /// What is live on entry, the block's own parameters apart, in order of definition.
    pub fn live_in(&self, block: Block) -> impl Iterator<Item = V> + Clone {
        self.members(self.words_of(block), IN)
    }

    /// What is live after the last instruction, so with all that the terminator reads and its edges carry.
    pub fn live_out(&self, block: Block) -> impl Iterator<Item = V> + Clone {
        self.members(self.words_of(block), OUT)
    }

    pub fn subset(&self, is_member: impl Fn(V) -> bool) -> Subset {
        let word = |values: &[V]| {
            values.iter().rev().fold(0, |bits, &value| bits << 1 | u64::from(is_member(value)))
        };
        Subset(self.values.chunks(64).map(word).collect())
    }

    pub fn count_live_in(&self, block: Block, subset: &Subset) -> u32 {
        subset.count_in(self.words_of(block), IN)
    }

    pub fn count_live_out(&self, block: Block, subset: &Subset) -> u32 {
        subset.count_in(self.words_of(block), OUT)
    }

    /// Visits the values that are live either out of `from` or into `to`, but not both, and tells if it is the former.
    /// It takes a step for each 64 of the others.
    pub fn for_each_difference(&self, from: Block, to: Block, mut visit: impl FnMut(V, bool)) {
        let (leaving, entering) = (self.words_of(from), self.words_of(to));
        for (ours, mut theirs, set) in [(leaving, entering, OUT), (entering, leaving, IN)] {
            for word in ours {
                theirs = &theirs[theirs.iter().take_while(|other| other.index < word.index).count()..];
                let same = theirs.first().filter(|other| other.index == word.index);
                let bits = word.bits[set] & !same.map_or(0, |other| other.bits[1 - set]);
                Members { index: word.index, bits, ..self.members(&[], set) }
                    .for_each(|value| visit(value, set == OUT));
            }
        }
    }

    #[inline]
    pub fn is_live_in(&self, block: Block, value: V) -> bool {
        self.contains(self.words_of(block), IN, value)
    }

    #[inline]
    pub fn is_live_out(&self, block: Block, value: V) -> bool {
        self.contains(self.words_of(block), OUT, value)
    }

    /// Whether the value is live at the start or at the end of any block.
    #[inline]
    pub fn leaves_its_block(&self, value: V) -> bool {
        self.bit(value).is_some()
    }

    #[inline]
    fn bit(&self, value: V) -> Option<u32> {
        self.bits.get(value.index()?).copied().filter(|&bit| bit != NONE)
    }

    #[inline]
    fn contains(&self, words: &[Word], set: usize, value: V) -> bool {
        self.bit(value).is_some_and(|bit| {
            let place = words.binary_search_by_key(&(bit / 64), |word| word.index);
            place.is_ok_and(|place| words[place].bits[set] >> (bit % 64) & 1 != 0)
        })
    }

    fn members<'a>(&'a self, words: &'a [Word], set: usize) -> Members<'a, V> {
        Members { values: &self.values, words: words.iter(), set, index: 0, bits: 0 }
    }
}

#[derive(Clone)]
struct Members<'a, V> {
    values: &'a [V],
    words: std::slice::Iter<'a, Word>,
    set: usize,
    /// The current word, and what is left of it.
    index: u32,
    bits: u64,
}

impl<V: Copy> Iterator for Members<'_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        while self.bits == 0 {
            let word = self.words.next()?;
            (self.index, self.bits) = (word.index, word.bits[self.set]);
        }
        let bit = self.index * 64 + self.bits.trailing_zeros();
        self.bits &= self.bits - 1;
        Some(self.values[bit as usize])
    }
}

#[derive(Clone, Copy, Default)]
struct BlockState {
    defined: u64,
    live_in: u64,
    live_out: u64,
    touched: bool,
    queued: bool,
}

/// The backward flow of one word of values. Blocks go by their rank.
struct Flow<'a> {
    cfg: &'a Cfg,
    states: Vec<BlockState>,
    touched: Vec<u32>,
    queue: BinaryHeap<u32>,
    found: Vec<Word>,
}

impl<'a> Flow<'a> {
    fn new(cfg: &'a Cfg) -> Self {
        Self {
            cfg,
            states: vec![BlockState::default(); cfg.order().len()],
            touched: Vec::new(),
            queue: BinaryHeap::new(),
            found: Vec::new(),
        }
    }

    #[inline]
    fn state(&mut self, rank: u32) -> &mut BlockState {
        let state = &mut self.states[rank as usize];
        if !std::mem::replace(&mut state.touched, true) {
            self.touched.push(rank);
        }
        state
    }

    #[inline]
    fn add(&mut self, rank: u32, needed: u64, at_end: u64) {
        let state = self.state(rank);
        state.live_out |= at_end;
        let news = needed & !state.defined & !state.live_in;
        state.live_in |= news;
        if news != 0 && !std::mem::replace(&mut state.queued, true) {
            self.queue.push(rank);
        }
    }

    fn finish_word(&mut self, index: u32) {
        let cfg = self.cfg;
        while let Some(rank) = self.queue.pop() {
            self.states[rank as usize].queued = false;
            let live_in = self.states[rank as usize].live_in;
            for &predecessor in cfg.predecessors(cfg.order()[rank as usize]) {
                self.add(cfg.rank(predecessor), live_in, live_in);
            }
        }
        for rank in self.touched.drain(..) {
            let BlockState { live_in, live_out, .. } = std::mem::take(&mut self.states[rank as usize]);
            if live_in | live_out != 0 {
                self.found.push(Word {
                    block: cfg.order()[rank as usize].as_u32(),
                    index,
                    bits: [live_in, live_out],
                });
            }
        }
    }
}

fn for_each_def<I: Instruction>(body: &Body<I>, block: Block, mut visit: impl FnMut(I::Value, usize)) {
    for &value in body[block].params.iter().chain(body[block].insts.iter().flat_map(I::defs)) {
        if let Some(index) = value.index() {
            visit(value, index);
        }
    }
}

/// A stable counting sort. Returns where each group starts, with one more entry for the end.
fn group_by<T, U: Copy + Default>(
    group_count: usize,
    items: &[T],
    split: impl Fn(&T) -> (usize, U),
) -> (Vec<u32>, Vec<U>) {
    let mut starts = vec![0u32; group_count + 2];
    for item in items {
        starts[split(item).0 + 2] += 1;
    }
    for group in 2..starts.len() {
        starts[group] += starts[group - 1];
    }
    let mut sorted = vec![U::default(); items.len()];
    for (group, payload) in items.iter().map(split) {
        sorted[starts[group + 1] as usize] = payload;
        starts[group + 1] += 1;
    }
    starts.pop();
    (starts, sorted)
}
