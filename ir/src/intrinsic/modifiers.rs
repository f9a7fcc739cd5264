//! Reading the modifiers of a PTX name, and the classes of modifier that several instructions share.

use smallvec::SmallVec;

use crate::{FloatFormat, Scope, Space};

/// The modifiers that are not yet accounted for, in written order. Reading one removes it, so that one
/// which a decoder misspells or does not know is left over, and the name is refused.
pub(super) struct Modifiers<'a>(SmallVec<[&'a str; 16]>);

/// Modifiers that exclude each other.
pub(super) trait Class: Sized {
    fn named(name: &str) -> Option<Self>;
}

/// Defines a [`Class`] by the PTX name of each member.
macro_rules! class {
    ($(#[$doc:meta])* $class:ident { $($member:ident = $name:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $class { $($member),+ }

        impl $class {
            pub fn name(self) -> &'static str {
                match self { $(Self::$member => $name),+ }
            }
        }

        impl $crate::intrinsic::modifiers::Class for $class {
            fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$member),)+ _ => None }
            }
        }
    };
}
pub(super) use class;

impl<'a> Modifiers<'a> {
    /// Splits a name into its opcode and its modifiers.
    pub fn of(name: &'a str) -> (&'a str, Self) {
        match name.split_once('.') {
            Some((opcode, rest)) => (opcode, Self(rest.split('.').collect())),
            None => (name, Self(SmallVec::new())),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first modifier that `read` knows.
    fn find<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, found) =
            self.0.iter().enumerate().find_map(|(index, word)| Some((index, read(word)?)))?;
        self.0.remove(index);
        Some(found)
    }

    pub fn next<T: Class>(&mut self) -> Option<T> {
        self.find(T::named)
    }

    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.find(|word| choices.iter().find(|(name, _)| *name == word).map(|&(_, choice)| choice))
    }

    pub fn take(&mut self, name: &str) -> bool {
        self.choose(&[(name, ())]).is_some()
    }

    /// Whether the first of two alternatives is written rather than the second.
    pub fn either(&mut self, first: &str, second: &str) -> Option<bool> {
        self.choose(&[(first, true), (second, false)])
    }

    /// Drops modifiers that change nothing, or that the types of the operands repeat.
    pub fn ignore(&mut self, names: &[&str]) -> &mut Self {
        self.0.retain(|word| !names.contains(word));
        self
    }

    /// The narrowest scope beyond the block that is written, or else the block.
    pub fn scope(&mut self) -> Scope {
        let wider = [("cluster", Scope::Cluster), ("gpu", Scope::Gpu), ("sys", Scope::System)];
        self.ignore(&["cta"]);
        std::iter::from_fn(|| self.choose(&wider)).min().unwrap_or(Scope::Cta)
    }

    pub fn space(&mut self) -> Space {
        let named = self.choose(&[
            ("global", Space::Global),
            ("shared", Space::Shared),
            ("shared::cta", Space::Shared),
            ("shared::cluster", Space::SharedCluster),
        ]);
        named.unwrap_or(Space::Generic)
    }
}

class!(Reduction {
    Add = "add", Min = "min", Max = "max", Inc = "inc", Dec = "dec", And = "and", Or = "or", Xor = "xor",
});

class!(
    /// The type of what is moved or reduced.
    DataType {
        B8 = "b8", B16 = "b16", B32 = "b32", U32 = "u32", S32 = "s32", B64 = "b64", U64 = "u64", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", Bf16 = "bf16", Bf16x2 = "bf16x2", F32 = "f32", F64 = "f64",
    }
);

impl DataType {
    pub fn bytes(self) -> u32 {
        match self {
            Self::B8 => 1,
            Self::B16 | Self::F16 | Self::Bf16 => 2,
            Self::B32 | Self::U32 | Self::S32 | Self::F16x2 | Self::Bf16x2 | Self::F32 => 4,
            Self::B64 | Self::U64 | Self::S64 | Self::F64 => 8,
        }
    }

    pub fn float_format(self) -> Option<FloatFormat> {
        match self {
            Self::F16 => Some(FloatFormat::F16),
            Self::F16x2 => Some(FloatFormat::F16x2),
            Self::Bf16 => Some(FloatFormat::Bf16),
            Self::Bf16x2 => Some(FloatFormat::Bf16x2),
            Self::F32 => Some(FloatFormat::F32),
            Self::F64 => Some(FloatFormat::F64),
            Self::B8 | Self::B16 | Self::B32 | Self::U32 | Self::S32 | Self::B64 | Self::U64 | Self::S64 => {
                None
            }
        }
    }
}

class!(
    /// What `cvt.pack` saturates to.
    PackedType { U2 = "u2", S2 = "s2", U4 = "u4", S4 = "s4", U8 = "u8", S8 = "s8", U16 = "u16", S16 = "s16" }
);

class!(
    /// An eviction priority in the L2 cache.
    Priority {
        Unchanged = "L2::evict_unchanged", First = "L2::evict_first", Last = "L2::evict_last",
        Normal = "L2::evict_normal",
    }
);
