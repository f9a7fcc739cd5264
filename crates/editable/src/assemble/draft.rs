//! A function as its text gives it, before its labels have addresses.

use cubin::{RelocationKind, Symbol};
use rustc_hash::FxHashMap;

use crate::marks::Mark;

#[derive(Default)]
pub struct Draft<'text> {
    /// The line of its `.kernel` or `.function`.
    pub line: usize,
    pub checksum: Option<u64>,
    pub is_fixed: bool,
    pub registers: Option<u32>,
    pub barriers: Option<u32>,
    pub padding: Option<usize>,
    pub statements: Vec<Statement<'text>>,
    /// The index of the statement that each label stands before.
    pub labels: FxHashMap<&'text str, usize>,
    /// For each subroutine, its first statement and the size that the text gives.
    pub subroutines: Vec<(usize, Option<u32>)>,
    pub pins: Vec<Pin>,
    pub table_words: Vec<TableWord<'text>>,
}

/// One instruction, and what stands after it on its line.
#[derive(Default)]
pub struct Statement<'text> {
    pub line: usize,
    pub text: &'text str,
    /// The bits of a `.raw` word.
    pub raw: Option<u128>,
    pub relocations: Vec<(RelocationKind, Symbol, Addend<'text>)>,
    pub targets: Option<Vec<&'text str>>,
    pub is_system_call: bool,
    /// Each with the checksum of the word that its details describe.
    pub marks: Vec<(Mark, Option<u32>)>,
}

#[derive(Clone, Copy)]
pub enum Addend<'text> {
    Number(i64),
    Label(&'text str),
}

/// An address that must go on leading to a statement.
pub struct Pin {
    pub line: usize,
    pub address: u32,
    pub statement: usize,
}

pub struct TableWord<'text> {
    pub line: usize,
    pub offset: usize,
    pub label: &'text str,
}

impl Statement<'_> {
    pub fn has_control(&self) -> bool {
        self.raw.is_some() || self.text.starts_with('[')
    }
}
