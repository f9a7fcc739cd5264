//! What the suite prints, and the coverage table.

use std::fmt::Write;

use suites::forms::Form;

use super::Outcome;

/// The forms that may be refused without failing the suite. docs/ptx.md gives the reasons.
const KNOWN_GAPS: [&str; 7] = [
    "txq.",
    "suq.",
    "grad.3d",
    "grad.cube",
    "grad.acube",
    "cvt.rn.satfinite.f16.f32",
    "cvt.rz.satfinite.f16.f32",
];

/// The outcome of every form on one machine.
pub(super) struct Column {
    pub title: String,
    pub outcomes: Vec<Outcome>,
}

impl Outcome {
    fn is_valid(&self) -> bool {
        !matches!(self, Self::Skipped | Self::NoReference(_))
    }

    fn passed(&self) -> bool {
        matches!(self, Self::Identical | Self::Equivalent(_))
    }
}

impl Column {
    pub fn has_results(&self) -> bool {
        self.outcomes.iter().any(Outcome::passed)
    }

    pub fn passed(&self, forms: &[Form]) -> bool {
        let is_acceptable = |(outcome, form): (&Outcome, &Form)| match outcome {
            Outcome::Refused(message) => {
                !message.contains("Internal error") && KNOWN_GAPS.iter().any(|gap| form.text.contains(gap))
            }
            _ => outcome.passed() || !outcome.is_valid(),
        };
        self.outcomes.iter().zip(forms).all(is_acceptable)
    }

    pub fn print(&self, forms: &[Form], verbose: bool) {
        for (form, outcome) in forms.iter().zip(&self.outcomes) {
            match outcome {
                Outcome::Equivalent(example) if verbose => println!("equivalent: {}  # {example}", form.text),
                Outcome::NoReference(error) => println!("not run: {}  # ptxas's: {error}", form.text),
                Outcome::Refused(message) => println!("refused: {}  # {message}", form.text),
                Outcome::Failed(example) => println!("failed: {}  # {example}", form.text),
                _ => {}
            }
        }
        let count = |test: fn(&Outcome) -> bool| self.outcomes.iter().filter(|outcome| test(outcome)).count();
        println!(
            "{}: {} forms, {} identical, {} equivalent, {} refused, {} failed",
            self.title,
            count(Outcome::is_valid),
            count(|outcome| matches!(outcome, Outcome::Identical)),
            count(|outcome| matches!(outcome, Outcome::Equivalent(_))),
            count(|outcome| matches!(outcome, Outcome::Refused(_))),
            count(|outcome| matches!(outcome, Outcome::Failed(_))),
        );
    }
}

const INTRODUCTION: &str = "\
# Instruction coverage

<!-- Generated: internals/conformance.md has the command. -->

warpas is tested on these instructions, beside ptxas. A *form* is an instruction with one choice of types and modifiers.
A cell counts the forms that ptxas takes for the target and whose [results agree](internals/conformance.md) with ptxas's.
It also counts any that are wrong or refused; [Accepted PTX](ptx.md#what-is-refused) names what is refused, and says why.
A dash means that the target has no such instruction.

- The emulator has no texture unit, `fma.oob`, im2col or asynchronous reductions, so only a GPU's column counts those.
- `multimem.ld_reduce` needs several GPUs, and is only assembled. `multimem.cp` is run on ordinary memory.
- For sm_75, `mma.m8n8k4` with `f32` sums is left out, since PTX does not fix its rounding.
";

pub(super) fn coverage(forms: &[Form], columns: &[Column]) -> String {
    let mut page = format!("{INTRODUCTION}\n| Family | Instructions |");
    page.extend(columns.iter().map(|column| format!(" {} |", column.title)));
    let _ = writeln!(page, "\n|---|---|{}", "---|".repeat(columns.len()));
    let mut start = 0;
    for family in forms.chunk_by(|first, second| first.family == second.family) {
        let _ = write!(page, "| {} | `{}` |", family[0].family, family[0].instructions);
        for column in columns {
            let _ = write!(page, " {} |", cell(&column.outcomes[start..start + family.len()]));
        }
        page.push('\n');
        start += family.len();
    }
    page
}

fn cell(outcomes: &[Outcome]) -> String {
    let count = |test: fn(&Outcome) -> bool| outcomes.iter().filter(|outcome| test(outcome)).count();
    let refused = count(|outcome| matches!(outcome, Outcome::Refused(_)));
    let failed = count(|outcome| matches!(outcome, Outcome::Failed(_)));
    let mut cell = match (count(Outcome::passed), refused, failed) {
        (0, 0, 0) => "–".into(),
        (0, _, 0) => "not run".into(),
        (passed, ..) => passed.to_string(),
    };
    for (number, what) in [(refused, "refused"), (failed, "wrong")] {
        if number > 0 {
            let _ = write!(cell, ", {number} {what}");
        }
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_counts_each_outcome() {
        let (refused, failed) = (|| Outcome::Refused(String::new()), || Outcome::Failed(String::new()));
        assert_eq!(cell(&[Outcome::Skipped]), "–");
        assert_eq!(cell(&[Outcome::Skipped, refused()]), "not run, 1 refused");
        assert_eq!(cell(&[failed()]), "0, 1 wrong");
        assert_eq!(cell(&[Outcome::Identical, refused(), failed()]), "1, 1 refused, 1 wrong");
    }
}
