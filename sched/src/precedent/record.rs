//! The smallest distance seen for each pair, and its text form.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

use super::mnemonic::Mnemonic;
use sass::{Family, File, Inst, Op, Role, Src};

const HEADER: &str = "\
# Observed in the output of ptxas 13.0 and 13.5; `cargo xtask audit --record` adds to it.
# A line has a relation, a register file, the earlier operation, a distance, and the later operations seen that close.
# After each operation come its operands: = result, l its low word, g guard, 0 to 9 sources, h high word of the addend.
";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relation {
    /// Read after write.
    Read,
    /// Write after write.
    Rewrite,
    /// Write after read.
    Overwrite,
    /// The earlier keeps a source in the operand cache, and the later takes it from there. The distance is 0.
    Reuse,
    /// The later stands between two such instructions.
    ReusePast,
}

const RELATIONS: [(Relation, &str); 5] = [
    (Relation::Read, "read"),
    (Relation::Rewrite, "rewrite"),
    (Relation::Overwrite, "overwrite"),
    (Relation::Reuse, "reuse"),
    (Relation::ReusePast, "reuse-past"),
];

/// Where an instruction touches a register, as its letter in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(u8);

impl Port {
    pub const GUARD: Self = Self(b'g');
    const RESULT: Self = Self(b'=');
    const LOW_RESULT: Self = Self(b'l');

    /// `word` counts the registers that the instruction writes. The multiplier gives its words one after the other.
    pub fn of_result(inst: &Inst, word: usize) -> Self {
        if word == 0 && inst.op == Op::IMAD_WIDE { Self::LOW_RESULT } else { Self::RESULT }
    }

    pub fn of_source(inst: &Inst, position: usize, word: usize) -> Self {
        let is_addend = inst.op.is(Family::WIDE_MULTIPLY) && inst.op.position_of(Src::C) == Some(position);
        Self(if is_addend && word == 1 { b'h' } else { b'0' + position.min(9) as u8 })
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::RESULT | Self::LOW_RESULT)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", char::from(self.0))
    }
}

/// The operations are numbers of a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub relation: Relation,
    pub file: File,
    pub earlier: (u16, Port),
    pub later: (u16, Port),
}

/// As one word, since each compile for an older target fills a table of them.
impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let site = |(number, Port(port)): (u16, Port)| u64::from(number) << 8 | u64::from(port);
        let kind = (self.relation as u64) << 8 | self.file as u64;
        state.write_u64(kind << 48 | site(self.earlier) << 24 | site(self.later));
    }
}

#[derive(Clone, Default)]
pub struct Record {
    mnemonics: Vec<Mnemonic>,
    numbers: FxHashMap<Mnemonic, u16>,
    floors: FxHashMap<Key, u8>,
}

impl Record {
    /// The error is the line that is wrong.
    pub fn parse(text: &str) -> Result<Self, &str> {
        let (mut record, mut known) = (Self::default(), FxHashMap::default());
        record.floors.reserve(text.len() / 6);
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            record.add_line(line, &mut known).ok_or(line)?;
        }
        Ok(record)
    }

    fn add_line<'a>(&mut self, line: &'a str, known: &mut FxHashMap<&'a str, u16>) -> Option<()> {
        let mut site = |record: &mut Self, text: &'a str| {
            let (name, ports) = text.split_at(text.bytes().rposition(|byte| byte == b'/')?);
            let number = match known.get(name) {
                Some(&number) => number,
                None => *known.entry(name).or_insert(record.intern(Mnemonic::parse(name)?)),
            };
            Some((number, &ports.as_bytes()[1..]))
        };
        let mut words = line.split_ascii_whitespace();
        let [relation, file, earlier, distance] =
            [words.next()?, words.next()?, words.next()?, words.next()?];
        let relation = RELATIONS.into_iter().find(|each| each.1 == relation)?.0;
        let file = File::ALL.into_iter().find(|each| each.prefix() == file)?;
        let (first, &[port]) = site(self, earlier)? else { return None };
        let distance = distance.strip_suffix(':')?.parse().ok()?;
        for later in words {
            let (second, ports) = site(self, later)?;
            for &other in ports {
                self.add(
                    Key { relation, file, earlier: (first, Port(port)), later: (second, Port(other)) },
                    distance,
                );
            }
        }
        Some(())
    }

    /// An operation that the record has never seen gets a number that is in no key.
    #[inline]
    pub fn number(&self, inst: &Inst) -> u16 {
        self.numbers.get(&Mnemonic::of(inst)).copied().unwrap_or(u16::MAX)
    }

    pub fn intern(&mut self, mnemonic: Mnemonic) -> u16 {
        *self.numbers.entry(mnemonic).or_insert_with_key(|mnemonic| {
            self.mnemonics.push(mnemonic.clone());
            self.mnemonics.len() as u16 - 1
        })
    }

    #[inline]
    pub fn floor(&self, key: Key) -> Option<u32> {
        self.floors.get(&key).map(|&floor| floor.into())
    }

    pub fn add(&mut self, key: Key, distance: u8) {
        self.floors.entry(key).and_modify(|known| *known = distance.min(*known)).or_insert(distance);
    }

    pub fn floors(&self) -> impl Iterator<Item = (Key, u8)> {
        self.floors.iter().map(|(&key, &floor)| (key, floor))
    }

    /// Those through which the operation can write the file.
    pub fn result_ports(&self, number: u16, file: File) -> impl Iterator<Item = Port> + use<> {
        let op = self.mnemonic(number).op;
        let writes = op.info().dsts.contains(&match file {
            File::General => Role::R,
            File::Predicate => Role::P,
            File::Uniform => Role::U,
            File::UniformPredicate => Role::Up,
            File::Barrier => Role::Cb,
        });
        let low = (op == Op::IMAD_WIDE && file == File::General).then_some(Port::LOW_RESULT);
        writes.then_some(Port::RESULT).into_iter().chain(low)
    }

    /// The same pair in the numbers of this record.
    pub fn adopt(&mut self, key: Key, from: &Self) -> Key {
        let [earlier, later] =
            [key.earlier, key.later].map(|(number, port)| (self.intern(from.mnemonic(number).clone()), port));
        Key { earlier, later, ..key }
    }

    fn mnemonic(&self, number: u16) -> &Mnemonic {
        &self.mnemonics[usize::from(number)]
    }

    /// The start of the key's line, up to the distance.
    fn heading(&self, Key { relation, file, earlier: (number, port), .. }: Key) -> String {
        format!("{} {} {}/{port}", RELATIONS[relation as usize].1, file.prefix(), self.mnemonic(number))
    }

    pub fn describe(&self, key: Key) -> String {
        format!("{} to {}/{}", self.heading(key), self.mnemonic(key.later.0), key.later.1)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: BTreeMap<_, BTreeMap<String, Vec<Port>>> = BTreeMap::new();
        for (key, floor) in self.floors() {
            let line = lines.entry((self.heading(key), floor)).or_default();
            line.entry(self.mnemonic(key.later.0).to_string()).or_default().push(key.later.1);
        }
        out.write_str(HEADER)?;
        for ((heading, floor), line) in lines {
            write!(out, "{heading} {floor}:")?;
            for (name, mut ports) in line {
                ports.sort_unstable();
                write!(out, " {name}/")?;
                ports.iter().try_for_each(|port| write!(out, "{port}"))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
