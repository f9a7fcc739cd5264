//! The templates of statements.txt, whose opening comment gives their language.

use std::collections::HashMap;
use std::sync::LazyLock;

use fastrand::Rng;

/// What `$B` expands to.
pub const BODY: &str = "\0";

pub struct Group {
    pub weight: u32,
    pub needs: Vec<&'static str>,
    pub templates: Vec<&'static str>,
}

pub static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    let group = |text: &'static str| {
        let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with("//"));
        let mut heading = lines.next().unwrap_or("").split(' ').skip(1);
        let weight = heading.next().and_then(|weight| weight.parse().ok()).expect("a group has a weight");
        Group { weight, needs: heading.collect(), templates: lines.collect() }
    };
    include_str!("statements.txt").split("\n# ").skip(1).map(group).collect()
});

/// The letters that name variables, each with its PTX type.
pub const KINDS: [(char, &str); 6] =
    [('r', "b32"), ('d', "b64"), ('h', "b16"), ('f', "f32"), ('x', "f64"), ('p', "pred")];

/// The variables of one function. All of them hold a value from its start.
pub struct Variables {
    /// Both in the order of [`KINDS`].
    pub counts: [usize; 6],
    /// Statements lean towards the variable written last, so that they form chains.
    latest: [usize; 6],
    /// Further 32-bit values that can be read, such as loop counters.
    pub readable: Vec<String>,
}

impl Variables {
    pub fn new(counts: [usize; 6], readable: Vec<String>) -> Self {
        Self { counts, latest: [0; 6], readable }
    }

    pub fn latest(&self, letter: char) -> String {
        format!("%{letter}{}", self.latest[kind_of(letter)])
    }

    fn pick(&mut self, letter: char, random: &mut Rng) -> String {
        let (writes, letter) = (letter.is_uppercase(), letter.to_ascii_lowercase());
        if letter == 'r' && !writes && random.u8(..6) == 0 {
            return self.readable[random.usize(..self.readable.len())].clone();
        }
        let kind = kind_of(letter);
        let chained = random.u8(..10) < if writes { 2 } else { 4 };
        let number = if chained { self.latest[kind] } else { random.usize(..self.counts[kind]) };
        if writes {
            self.latest[kind] = number;
        }
        format!("%{letter}{number}")
    }
}

fn kind_of(letter: char) -> usize {
    KINDS.iter().position(|kind| kind.0 == letter).unwrap_or_else(|| panic!("no template letter `{letter}`"))
}

/// An integer of `bits` bits, more often than not at some edge.
pub fn edgy(bits: u32, random: &mut Rng) -> u64 {
    let power = 1u64 << random.u32(..bits);
    let value = match random.u8(..12) {
        0..=2 => random.u64(..9),
        3 => random.u64(1..9).wrapping_neg(),
        4 => power,
        5 => power - 1,
        6 => power.wrapping_neg(),
        7 => (1u64 << (bits - 1)).wrapping_add_signed(random.i64(-1..=1)),
        8 => (1u64 << (bits / 2 - random.u32(..2))).wrapping_add_signed(random.i64(-1..=1)),
        9 => random.u64(..) >> random.u32(..64),
        _ => random.u64(..),
    };
    value & u64::MAX >> (64 - bits)
}

pub fn edgy_float(random: &mut Rng) -> f64 {
    let edges = [0.0, 1.0, 2.0, 0.5, 3.0, 0.1, 1e-40, 1e30, 2147483648.0, f64::INFINITY];
    let magnitude = if random.bool() { edges[random.usize(..edges.len())] } else { random.f64() * 100.0 };
    if random.u8(..3) == 0 { -magnitude } else { magnitude }
}

pub struct Expander<'a> {
    pub random: &'a mut Rng,
    pub variables: &'a mut Variables,
    pub mask: &'a str,
    choices: HashMap<char, usize>,
    operands: HashMap<(char, char), String>,
}

impl<'a> Expander<'a> {
    pub fn new(random: &'a mut Rng, variables: &'a mut Variables, mask: &'a str) -> Self {
        Self { random, variables, mask, choices: HashMap::new(), operands: HashMap::new() }
    }

    pub fn expand(&mut self, mut template: &str) -> String {
        let mut text = String::new();
        while let Some(position) = template.find(['<', '$']) {
            text += &template[..position];
            let (marker, rest) = template[position..].split_at(1);
            let (piece, rest) = if marker == "<" { self.choice(rest) } else { self.placeholder(rest) };
            text += &piece;
            template = rest;
        }
        (text + template).replace('^', "|")
    }

    /// Each of these takes the text after its marker, and returns what is left of it.
    fn choice<'t>(&mut self, text: &'t str) -> (String, &'t str) {
        let key = text.chars().next().filter(|key| key.is_ascii_digit() && text[1..].starts_with(':'));
        let text = if key.is_some() { &text[2..] } else { text };
        let (mut alternatives, mut start, mut depth) = (Vec::new(), 0, 0);
        for (position, symbol) in text.char_indices() {
            if depth == 0 && matches!(symbol, '|' | '>') {
                alternatives.push(&text[start..position]);
                start = position + 1;
            }
            depth += i32::from(symbol == '<') - i32::from(symbol == '>');
            if depth < 0 {
                break;
            }
        }
        let fresh = self.random.usize(..alternatives.len());
        let index = key.map_or(fresh, |key| *self.choices.entry(key).or_insert(fresh));
        (self.expand(alternatives[index]), &text[start..])
    }

    fn placeholder<'t>(&mut self, text: &'t str) -> (String, &'t str) {
        if let Some((bound, rest)) = text.strip_prefix('(').and_then(|text| text.split_once(')')) {
            return (self.random.u32(..bound.parse::<u32>().expect("a bound is a number")).to_string(), rest);
        }
        let mut symbols = text.chars();
        let letter = symbols.next().expect("a letter follows `$`");
        let fresh = self.operand(letter);
        match symbols.next().filter(char::is_ascii_digit) {
            Some(key) => (self.operands.entry((letter, key)).or_insert(fresh).clone(), &text[2..]),
            None => (fresh, &text[1..]),
        }
    }

    fn operand(&mut self, letter: char) -> String {
        let random = &mut *self.random;
        match (letter, random.u8(..10)) {
            ('B', _) => BODY.into(),
            ('m', _) => self.mask.into(),
            ('?', 0..2) => format!("@{}", self.operand('q')),
            ('?', _) => String::new(),
            ('q', 0..4) => format!("!{}", self.operand('p')),
            ('k', _) | ('i', 0..4) => (edgy(32, random) as i32).to_string(),
            ('l', _) | ('j', 0..4) => format!("{:#x}", edgy(64, random)),
            ('g', 0..4) => (edgy(16, random) as i16).to_string(),
            ('e', 0..4) => format!("0f{:08x}", (edgy_float(random) as f32).to_bits()),
            ('y', 0..4) => format!("0d{:016x}", edgy_float(random).to_bits()),
            _ => {
                let plain = "ijgeyq".chars().zip("rdhfxp".chars()).find(|pair| pair.0 == letter);
                self.variables.pick(plain.map_or(letter, |pair| pair.1), random)
            }
        }
    }
}
