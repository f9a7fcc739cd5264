//! Makes one variant of a routine from its PTX file.
//!
//! In the files, `.RND` is the rounding mode, `.FTZ` is `.ftz` or nothing, and `SLOW_PATH` is the variant's
//! own name for its slow path. `#if NAME`, `#if !NAME`, `#else` and `#end` choose lines by
//! [`Routine::holds`]. A function runs from `.func` to a `}` in the first column.

use ir::ssa::{clean_up_control_flow, remove_dead_code};
use ir::{Function, Op, Rounding, ssa::Terminator};

const SLOW_PATH: &str = "SLOW_PATH";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    DivB32,
    DivB64,
    DivF32,
    DivF64,
    SqrtF32,
    SqrtF64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Routine {
    pub source: Source,
    /// The function that is the fast path.
    pub entry: &'static str,
    pub rounding: Rounding,
    pub ftz: bool,
    pub signed: bool,
    pub remainder: bool,
    pub inverse: bool,
}

impl Routine {
    pub fn new(source: Source, entry: &'static str) -> Self {
        let rounding = Rounding::NearestEven;
        Self { source, entry, rounding, ftz: false, signed: false, remainder: false, inverse: false }
    }

    /// The fast path, and the slow path if it has one.
    pub fn translate(&self, sm: u32) -> Result<(Function, Option<Function>), String> {
        let options = ptx_frontend::Options { allow_private: true, ..ptx_frontend::Options::new(sm, false) };
        let failure = |what: &str| format!("Internal error in the routine {}: {what}", self.slow_path_name());
        let translation = ptx_frontend::translate(&[&self.text()], &options)
            .map_err(|errors| failure(errors.first().map_or("", |error| &error.message)))?;
        let mut functions = translation.module.functions.into_iter().map(|(_, mut function)| {
            clean_up_control_flow(&mut function.body);
            remove_dead_code(&mut function.body, function.values.count());
            function
        });
        let mut fast_path = functions.next_back().ok_or_else(|| failure("no function"))?;
        let blocks = &mut fast_path.body.blocks;
        let branches = blocks.values().any(|block| matches!(block.terminator, Terminator::Branch(..)));
        for block in blocks.values_mut() {
            block.cold = branches && block.insts.iter().any(|inst| matches!(inst.op, Op::Call(_)));
        }
        fast_path.calls.values_mut().for_each(|site| site.is_slow_path = branches);
        Ok((fast_path, functions.next()))
    }

    fn text(&self) -> String {
        let file = match self.source {
            Source::DivB32 => include_str!("div_b32.ptx"),
            Source::DivB64 => include_str!("div_b64.ptx"),
            Source::DivF32 => include_str!("div_f32.ptx"),
            Source::DivF64 => include_str!("div_f64.ptx"),
            Source::SqrtF32 => include_str!("sqrt_f32.ptx"),
            Source::SqrtF64 => include_str!("sqrt_f64.ptx"),
        };
        let function = |name: &str| {
            let header = format!(") {name}(");
            let mut functions = file.split_inclusive("\n}");
            functions
                .find(|text| text.contains(&header))
                .map(|text| self.chosen_lines(text))
                .unwrap_or_default()
        };
        let fast_path = function(self.entry);
        let slow_path = if fast_path.contains(SLOW_PATH) { function(SLOW_PATH) } else { String::new() };
        format!(".version 8.0\n.target sm_75\n.address_size 64\n{slow_path}{fast_path}")
            .replace(SLOW_PATH, &self.slow_path_name())
            .replace(".RND", &format!(".{}", self.rounding_name()))
            .replace(".FTZ", if self.ftz { ".ftz" } else { "" })
    }

    fn chosen_lines(&self, text: &str) -> String {
        let mut conditions: Vec<bool> = Vec::new();
        let mut chosen = String::with_capacity(text.len());
        for line in text.lines() {
            if let Some(name) = line.strip_prefix("#if ") {
                conditions.push(self.holds(name.trim_start_matches('!')) != name.starts_with('!'));
            } else if line == "#else" {
                conditions.last_mut().into_iter().for_each(|condition| *condition = !*condition);
            } else if line == "#end" {
                conditions.pop();
            } else if !conditions.contains(&false) {
                chosen.extend([line, "\n"]);
            }
        }
        chosen
    }

    fn holds(&self, condition: &str) -> bool {
        match condition {
            "directed" => self.rounding != Rounding::NearestEven,
            "ftz" => self.ftz,
            "signed" => self.signed,
            "remainder" => self.remainder,
            "inverse" => self.inverse,
            _ => false,
        }
    }

    fn rounding_name(&self) -> &'static str {
        match self.rounding {
            Rounding::NearestEven | Rounding::NearestAway => "rn",
            Rounding::Zero => "rz",
            Rounding::Down => "rm",
            Rounding::Up => "rp",
        }
    }

    fn slow_path_name(&self) -> String {
        let (rounding, ftz) = (self.rounding_name(), if self.ftz { "_ftz" } else { "" });
        let integer = |bits: u32| {
            format!(
                "{}_{}{bits}",
                if self.remainder { "rem" } else { "div" },
                if self.signed { 's' } else { 'u' }
            )
        };
        let operation = match self.source {
            Source::DivB32 => integer(32),
            Source::DivB64 => integer(64),
            Source::DivF32 => format!("div_{rounding}{ftz}_f32"),
            Source::DivF64 => format!("div_{rounding}_f64"),
            Source::SqrtF32 => format!("sqrt_{rounding}{ftz}_f32"),
            Source::SqrtF64 if self.inverse => "rsqrt_f64".to_owned(),
            Source::SqrtF64 => format!("sqrt_{rounding}_f64"),
        };
        format!("__warpas_{operation}")
    }
}
