//! The row that declares a setting, and a setting as text.

use std::fmt;
use std::str::FromStr;

use super::Settings;

/// Declares the settings of one stage: their struct, its defaults, and `ROWS`.
///
/// A row is `name: type = default, least..=most;` under its description. It ends in `, per_loop` if every
/// reader goes through [`Settings::at`], so that it can be overridden for a loop.
macro_rules! rows {
    ($stage:ident: $Group:ident { $(
        $(#[doc = $doc:literal])+
        $name:ident: $ty:ty = $default:expr, $range:expr $(, $scope:ident)?;
    )* }) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $Group {
            $($(#[doc = $doc])+ pub $name: $ty,)*
        }

        #[allow(clippy::derivable_impls)]
        impl Default for $Group {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        pub(super) const ROWS: &[super::Row] = &[$({
            const RANGE: std::ops::RangeInclusive<$ty> = $range;
            super::Row {
                path: concat!(stringify!($stage), ".", stringify!($name)),
                doc: concat!($($doc),+).trim_ascii(),
                is_per_loop: super::row::rows!(@is $($scope)?),
                range: || [RANGE.start().to_string(), RANGE.end().to_string()],
                get: |settings| settings.$stage.$name.to_string(),
                set: |settings, text| {
                    settings.$stage.$name = text.parse().ok().filter(|value| RANGE.contains(value))?;
                    Some(())
                },
            }
        },)*];
    };
    (@is) => { false };
    (@is per_loop) => { true };
}
pub(super) use rows;

#[derive(Debug)]
pub struct Row {
    pub(super) path: &'static str,
    pub doc: &'static str,
    pub is_per_loop: bool,
    pub(super) range: fn() -> [String; 2],
    pub(super) get: fn(&Settings) -> String,
    pub(super) set: fn(&mut Settings, &str) -> Option<()>,
}

impl Row {
    /// Such as `optimizer.full-unroll-limit`.
    pub fn name(&self) -> String {
        self.path.replace('_', "-")
    }

    /// The least and the greatest value.
    pub fn range(&self) -> [String; 2] {
        (self.range)()
    }

    /// The range, in words.
    pub fn values(&self) -> String {
        let [least, most] = self.range();
        format!("{least} {} {most}", if least == "false" { "or" } else { "to" })
    }

    pub fn read(&'static self, settings: &Settings) -> Assignment {
        Assignment { row: self, value: (self.get)(settings) }
    }
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

/// A setting with a value that is in its range: `stage.name=value`.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    row: &'static Row,
    value: String,
}

impl Assignment {
    pub fn row(&self) -> &'static Row {
        self.row
    }

    pub fn apply(&self, settings: &mut Settings) {
        (self.row.set)(settings, &self.value).expect("the value is in range");
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.row.name(), self.value)
    }
}

impl FromStr for Assignment {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let (name, value) = text.split_once('=').ok_or_else(|| SettingError::NoValue(text.into()))?;
        let (name, value) = (name.trim(), value.trim());
        let row = Settings::rows().find(|row| row.name() == name);
        let row = row.ok_or_else(|| SettingError::Unknown(name.into()))?;
        match (row.set)(&mut Settings::default(), value) {
            Some(()) => Ok(Self { row, value: value.into() }),
            None => Err(SettingError::OutOfRange(row, value.into())),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SettingError {
    #[error("'{0}' is not of the form NAME=VALUE")]
    NoValue(String),
    #[error("there is no setting '{0}'")]
    Unknown(String),
    #[error("'{name}' takes {values}, not '{1}'", name = .0.name(), values = .0.values())]
    OutOfRange(&'static Row, String),
}
