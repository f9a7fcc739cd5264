//! Every choice that a heuristic makes, in one value for each function, so that a search can try several.
//!
//! Each stage declares its settings as rows in a file of its own. No value within a row's range may give
//! wrong code, a panic or a hang. Facts of the hardware belong to the target, and limits that only bound
//! our own work are constants of their passes.

mod allocation;
mod optimizer;
mod row;
mod scheduling;
mod selection;

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

pub use self::allocation::Allocation;
pub use self::optimizer::Optimizer;
pub use self::row::{Assignment, Row, SettingError};
pub use self::scheduling::Scheduling;
pub use self::selection::Selection;
use crate::source::Pos;

/// The first four fields follow from the options, and a search leaves them alone. The stages' rows print
/// and parse as `stage.name=value`, separated by commas.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// 0 to 3, as on the command line.
    pub opt_level: u8,
    /// Fuse a multiplication and an addition that name no rounding mode.
    pub contract: bool,
    /// Read f64 constants from a constant bank, instead of building them in registers.
    pub bank_literals: bool,
    /// Keep the written order, and finish each instruction before the next one issues.
    pub serialize: bool,
    pub optimizer: Optimizer,
    pub selection: Selection,
    pub allocation: Allocation,
    pub scheduling: Scheduling,
    /// In the order in which they apply, so an inner loop comes after the one around it.
    pub loops: Vec<LoopOverride>,
    /// They apply one after another, to the scheduled code.
    pub moves: Vec<Move>,
}

/// Moves one instruction within its block, as far towards a place as its dependences allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// Counted along the blocks as they are laid out, with one for the end of each that branches.
    pub from: u32,
    pub by: i32,
}

/// A loop is known by the PTX that it spans, which its copies keep through inlining, unrolling and selection.
#[derive(Clone, Debug, PartialEq)]
pub struct LoopOverride {
    pub span: RangeInclusive<Pos>,
    pub assignment: Assignment,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            opt_level: 3,
            contract: true,
            bank_literals: true,
            serialize: false,
            optimizer: Optimizer::default(),
            selection: Selection::default(),
            allocation: Allocation::default(),
            scheduling: Scheduling::default(),
            loops: Vec::new(),
            moves: Vec::new(),
        }
    }
}

impl Settings {
    pub fn rows() -> impl Iterator<Item = &'static Row> + Clone {
        [optimizer::ROWS, selection::ROWS, allocation::ROWS, scheduling::ROWS].into_iter().flatten()
    }

    pub fn override_loop(&mut self, added: LoopOverride) {
        let length = |each: &LoopOverride| each.span.end().0 - each.span.start().0;
        let place = self.loops.partition_point(|each| length(each) >= length(&added));
        self.loops.insert(place, added);
    }

    /// The settings in force at `pos`, usually the end of a block. A `per_loop` row is read through this.
    #[inline]
    pub fn at(&self, pos: Pos) -> Cow<'_, Self> {
        let mut settings = Cow::Borrowed(self);
        for each in self.loops.iter().filter(|each| each.span.contains(&pos)) {
            each.assignment.apply(settings.to_mut());
        }
        settings
    }
}

/// Prints every row, for the function as a whole.
impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows: Vec<_> = Self::rows().map(|row| row.read(self).to_string()).collect();
        out.write_str(&rows.join(","))
    }
}

/// A row that is not named has its default.
impl FromStr for Settings {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let mut settings = Self::default();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            part.parse::<Assignment>()?.apply(&mut settings);
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_prints_and_parses() {
        for row in Settings::rows() {
            for value in row.range() {
                let assignment = format!("{}={value}", row.name());
                let settings: Settings = assignment.parse().unwrap();
                assert_eq!(row.read(&settings).to_string(), assignment);
                assert_eq!(settings.to_string().parse(), Ok(settings));
            }
        }
        assert_eq!(Settings::default().to_string().parse(), Ok(Settings::default()));
    }

    #[test]
    fn bad_text_is_refused() {
        let error = |text: &str| text.parse::<Settings>().unwrap_err().to_string();
        assert_eq!(error("optimizer.unroll=1"), "there is no setting 'optimizer.unroll'");
        assert_eq!(error("selection.speculate"), "'selection.speculate' is not of the form NAME=VALUE");
        assert_eq!(error("selection.speculate=2"), "'selection.speculate' takes false or true, not '2'");
        assert_eq!(
            error("optimizer.if-conversion-limit=257"),
            "'optimizer.if-conversion-limit' takes 0 to 256, not '257'"
        );
    }

    #[test]
    fn an_override_holds_only_in_its_loop() {
        let within = |from, to, limit: u32| LoopOverride {
            span: Pos(from)..=Pos(to),
            assignment: format!("optimizer.full-unroll-limit={limit}").parse().unwrap(),
        };
        let settings = Settings { loops: vec![within(10, 40, 1), within(20, 30, 2)], ..Settings::default() };
        let limits = [5, 10, 25, 40, 41].map(|pos| settings.at(Pos(pos)).optimizer.full_unroll_limit);
        assert_eq!(limits, [640, 1, 2, 1, 640]);
    }
}
