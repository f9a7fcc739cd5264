//! The words of a directive: some by position, then `key=value` pairs and flags in any order.

use std::collections::VecDeque;

use crate::vocabulary::Names;

/// The error is a message about the current line.
pub type Parsed<T> = Result<T, String>;

pub struct Words<'text>(VecDeque<&'text str>);

/// In decimal or, after `0x`, in hexadecimal.
pub fn number<T: TryFrom<i128>>(text: &str) -> Parsed<T> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let value = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    let value = value.map_err(|_| format!("`{text}` is not a number"))?;
    T::try_from(sign * i128::from(value)).map_err(|_| format!("{text} is out of range"))
}

pub fn named<T: Copy>(names: Names<T>, word: &str) -> Parsed<T> {
    names.iter().find(|(_, name)| *name == word).map(|(value, _)| *value).ok_or_else(|| {
        let names: Vec<_> = names.iter().map(|(_, name)| *name).collect();
        format!("`{word}` is none of {}", names.join(", "))
    })
}

impl<'text> Words<'text> {
    pub fn new(text: &'text str) -> Self {
        Self(text.split([' ', '\t', ',']).filter(|word| !word.is_empty()).collect())
    }

    pub fn next(&mut self, what: &str) -> Parsed<&'text str> {
        self.optional().ok_or_else(|| format!("{what} is missing"))
    }

    pub fn optional(&mut self) -> Option<&'text str> {
        self.0.pop_front()
    }

    pub fn number<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        number(self.next("a number")?)
    }

    pub fn rest(&mut self) -> impl Iterator<Item = &'text str> {
        self.0.drain(..)
    }

    pub fn value(&mut self, key: &str) -> Option<&'text str> {
        let value = |word: &'text str| word.strip_prefix(key)?.strip_prefix('=');
        let place = self.0.iter().position(|word| value(word).is_some())?;
        value(self.0.remove(place)?)
    }

    pub fn number_of<T: TryFrom<i128>>(&mut self, key: &str) -> Parsed<Option<T>> {
        self.value(key).map(number).transpose()
    }

    pub fn required<T: TryFrom<i128>>(&mut self, key: &str) -> Parsed<T> {
        self.number_of(key)?.ok_or_else(|| format!("`{key}=` is missing"))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.0.iter().position(|word| *word == name).and_then(|place| self.0.remove(place)).is_some()
    }

    pub fn finish(self) -> Parsed<()> {
        self.0.front().map_or(Ok(()), |word| Err(format!("`{word}` is not expected here")))
    }
}
