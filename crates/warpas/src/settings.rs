//! The settings of each function: the defaults, and what `--set` says of all functions, one, or one loop.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use ir::settings::{Assignment, LoopOverride, SettingError};
use ir::ssa::{Cfg, Dominators, LoopId, Loops, Terminator};
use ir::{Function, Module, Pos, Settings};

use crate::debugging::Debugging;
use crate::diagnostic::Problem;
use crate::{Options, Source};

pub(crate) struct ModuleSettings {
    common: Settings,
    by_name: BTreeMap<String, Settings>,
}

impl ModuleSettings {
    /// What is said of a loop wins over what is said of its function, and that over what is said of all.
    pub fn new(
        options: &Options,
        debugging: &Debugging,
        module: &Module,
        sources: &[Source],
    ) -> Result<Self, Problem> {
        let mut common = Settings {
            opt_level: options.opt_level.min(3),
            contract: options.fmad && options.opt_level > 0,
            bank_literals: options.optimizer_constants,
            serialize: debugging.serialize,
            ..Settings::default()
        };
        let mut of_functions = Vec::new();
        for text in &debugging.set {
            let Some((place, assignment)) = text.split_once(':') else {
                parse(text)?.apply(&mut common);
                continue;
            };
            let assignment = parse(assignment)?;
            match place.split_once('@') {
                None => of_functions.push((find_function(module, place)?, assignment)),
                Some((name, line)) => {
                    let span = find_loop(find_function(module, name)?, line, sources)?;
                    // Every function gets it, since any may inline the loop.
                    common.override_loop(LoopOverride { span, assignment: per_loop(assignment)? });
                }
            }
        }
        let mut by_name = BTreeMap::new();
        for (function, assignment) in of_functions {
            assignment.apply(by_name.entry(function.name.clone()).or_insert_with(|| common.clone()));
        }
        Ok(Self { common, by_name })
    }

    pub fn replace(&mut self, function: &Function, settings: Settings) {
        self.by_name.insert(function.name.clone(), settings);
    }

    pub fn of(&self, function: &Function) -> &Settings {
        self.by_name.get(&function.name).unwrap_or(&self.common)
    }
}

/// Each setting with its default, its range and its description.
pub fn list_settings() -> String {
    let describe = |row: &'static ir::settings::Row| {
        let scope = if row.is_per_loop { "; also for a loop" } else { "" };
        format!("{} ({}{scope})\n    {}\n", row.read(&Settings::default()), row.values(), row.doc)
    };
    Settings::rows().map(describe).collect()
}

fn refuse(reason: impl std::fmt::Display) -> Problem {
    Problem::fatal(format!("In option 'set', {reason}"))
}

fn parse(text: &str) -> Result<Assignment, Problem> {
    text.parse().map_err(|error: SettingError| refuse(error).hint("--list-settings prints the settings"))
}

fn per_loop(assignment: Assignment) -> Result<Assignment, Problem> {
    let row = assignment.row();
    let refusal = || refuse(format_args!("'{}' holds for a whole function, not for a loop", row.name()));
    row.is_per_loop.then_some(assignment).ok_or_else(refusal)
}

fn find_function<'module>(module: &'module Module, name: &str) -> Result<&'module Function, Problem> {
    let found = module.functions.values().find(|function| function.name == name && function.is_defined());
    found.ok_or_else(|| refuse(format_args!("the input defines no function '{name}'")))
}

/// The positions within each loop of a function, inner loops first.
fn loop_positions(function: &Function) -> Vec<(Vec<Pos>, RangeInclusive<Pos>)> {
    let cfg = Cfg::new(&function.body);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let describe = |id: LoopId| {
        let (header, blocks) = (loops.loops[id].header, loops.blocks(id).iter());
        let ends = blocks.clone().map(|&block| function.body[block].end_pos);
        let own =
            blocks.filter(|&&block| loops.innermost(block) == Some(id)).map(|&block| &function.body[block]);
        let positions = own.flat_map(|data| {
            // Falling into the next block is no instruction, and may stand at the label of another loop.
            let falls = matches!(&data.terminator, Terminator::Jump(edge) if edge.target != header);
            data.insts.iter().map(|inst| inst.pos).chain((!falls).then_some(data.end_pos))
        });
        let positions: Vec<Pos> = positions.collect();
        let all = positions.iter().copied().chain(ends);
        let span = all.clone().min()?..=all.max()?;
        Some((positions, span))
    };
    loops.loops.keys().filter_map(describe).collect()
}

pub(crate) fn loop_spans(function: &Function) -> Vec<RangeInclusive<Pos>> {
    loop_positions(function).into_iter().map(|(_, span)| span).collect()
}

/// The span of the innermost loop with an instruction on the given line of the function's file.
fn find_loop(function: &Function, line: &str, sources: &[Source]) -> Result<RangeInclusive<Pos>, Problem> {
    let find = || {
        let bytes = line_bytes(sources, function.pos, line.parse().ok()?)?;
        let is_on_line = |pos: &Pos| bytes.contains(&(pos.0 as usize));
        loop_positions(function).into_iter().find(|(positions, _)| positions.iter().any(is_on_line))
    };
    find().map(|(_, span)| span).ok_or_else(|| {
        refuse(format_args!("function '{}' has no loop on line '{line}'", function.name))
            .hint("name a loop by the line of the PTX that holds its closing branch")
    })
}

/// A line, counted from 1, of the source that holds `within`.
fn line_bytes(sources: &[Source], within: Pos, line: usize) -> Option<Range<usize>> {
    let mut start = 0;
    for source in sources {
        if (within.0 as usize) < start + source.text.len() {
            let mut lengths = source.text.split_inclusive('\n').map(str::len);
            start += lengths.by_ref().take(line.checked_sub(1)?).sum::<usize>();
            return Some(start..start + lengths.next()?);
        }
        start += source.text.len();
    }
    None
}
