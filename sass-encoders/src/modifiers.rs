//! Fields that hold modifiers.

use sass::Mod;

use crate::field::Field;
use crate::targets::Targets;

/// One value of a field, and the modifiers that name it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// The [`signature`] of the modifiers, which rules most choices out in one comparison.
    pub signature: u64,
    pub value: u8,
    count: u8,
    mods: [Mod; 3],
}

pub const fn signature(mods: &[Mod]) -> u64 {
    let (mut signature, mut index) = (0, 0);
    while index < mods.len() {
        signature |= 1 << (mods[index] as u16 % 64);
        index += 1;
    }
    signature
}

impl Choice {
    pub const fn new(value: u8, names: &[Mod]) -> Self {
        let mut mods = [names[0]; 3];
        mods.split_at_mut(names.len()).0.copy_from_slice(names);
        Self { signature: signature(names), value, count: names.len() as u8, mods }
    }

    #[inline]
    pub fn mods(&self) -> &[Mod] {
        &self.mods[..self.count.into()]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ModField {
    pub field: Field,
    pub choices: &'static [Choice],
    /// The value when none of the choices is named; without one, a choice is required.
    pub default: Option<u8>,
    pub targets: Targets,
    /// Not printed as part of the mnemonic.
    pub apart: bool,
}

impl ModField {
    pub const fn new(field: Field, choices: &'static [Choice]) -> Self {
        Self { field, choices, default: None, targets: Targets::ALL, apart: false }
    }

    /// A field that no modifier names. For a value that all targets share, see `Form::fixed`.
    pub const fn reserved(field: Field, value: u8) -> Self {
        Self::new(field, &[]).or(value)
    }

    pub const fn or(self, default: u8) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn on(self, targets: Targets) -> Self {
        Self { targets, ..self }
    }

    pub const fn apart(self) -> Self {
        Self { apart: true, ..self }
    }

    /// The modifiers that `word` has here, or nothing if the value has no meaning.
    pub fn read(&self, word: u128) -> Option<&'static [Mod]> {
        let value = self.field.get(word) as u8;
        let named = self.choices.iter().find(|choice| choice.value == value);
        named.map(Choice::mods).or((self.default == Some(value)).then_some(&[]))
    }
}

/// `one_of!(field; 1 RM, 2 RP)`: values, each with the modifiers that name it.
macro_rules! one_of {
    ($field:expr; $($value:literal $($name:ident).+),+ $(,)?) => {
        $crate::modifiers::ModField::new(
            $field,
            const { &[$($crate::modifiers::Choice::new($value, &[$(sass::Mod::$name),+])),+] },
        )
    };
}

/// A modifier that sets one bit.
macro_rules! flag {
    ($position:literal $name:ident) => {
        one_of!($crate::field::bit($position); 1 $name).or(0)
    };
}

/// A modifier that clears one bit.
macro_rules! inverted_flag {
    ($position:literal $name:ident) => {
        one_of!($crate::field::bit($position); 0 $name).or(1)
    };
}

/// Modifiers that the opcode implies.
macro_rules! always {
    ($($name:ident).+) => {
        one_of!($crate::field::Field::NONE; 0 $($name).+)
    };
}
