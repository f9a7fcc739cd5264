//! What ptxas has been seen to do, kept in a text file so that the evidence grows and the audit needs no ptxas.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use sass::Target;

const TARGETS: [u32; 6] = [75, 80, 86, 87, 89, 90];
const HEADER: &str = "\
# Observed in the output of ptxas 13.0 and 13.5; `cargo xtask audit --record` adds to it.
# The columns are sm_75, sm_80, sm_86, sm_87, sm_89 and sm_90: + for a form that occurs, or the smallest distance.
";

/// A form counts as the figure 0.
pub struct Record(BTreeMap<String, [Option<u8>; TARGETS.len()]>);

/// ptxas gives sm_88 the code of sm_86, so one record serves both.
pub fn recorded_as(target: Target) -> Target {
    if target == Target::Sm88 { Target::Sm86 } else { target }
}

fn column(target: Target) -> usize {
    TARGETS.partition_point(|&sm| sm < recorded_as(target).sm())
}

impl Record {
    pub fn read(path: &Path) -> Result<Record> {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let entry = |line: &str| {
            let (name, cells) = line.split_once(": ")?;
            let figures: Vec<_> =
                cells.split(' ').map(|cell| if cell == "+" { Some(0) } else { cell.parse().ok() }).collect();
            Some((name.to_string(), figures.try_into().ok()?))
        };
        let entries = text.lines().filter(|line| !line.starts_with('#'));
        entries
            .map(|line| entry(line).with_context(|| format!("malformed line: {line}")))
            .collect::<Result<_>>()
            .map(Record)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let cell = |figure: Option<u8>| match figure {
            None => "-".into(),
            Some(0) => "+".into(),
            Some(distance) => distance.to_string(),
        };
        let lines: String = self
            .0
            .iter()
            .map(|(name, figures)| format!("{name}: {}\n", figures.map(cell).join(" ")))
            .collect();
        std::fs::write(path, HEADER.to_string() + &lines)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn get(&self, name: &str, target: Target) -> Option<u8> {
        self.0.get(name)?[column(target)]
    }

    pub fn add(&mut self, name: String, target: Target, figure: u8) {
        let known = &mut self.0.entry(name).or_default()[column(target)];
        *known = Some(known.map_or(figure, |known| known.min(figure)));
    }
}
