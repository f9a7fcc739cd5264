//! Reads `forms.txt`, whose header describes the notation.

use sass::Target;

use super::values::Type;

/// The names of operands, then of results.
pub const OPERANDS: [char; 4] = ['a', 'b', 'c', 'g'];
pub const RESULTS: [char; 2] = ['d', 'e'];

/// What a form runs in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harness {
    Scalar,
    Matrix,
    Transfer,
}

pub struct Form {
    pub harness: Harness,
    pub family: &'static str,
    /// The PTX instructions that its family tests.
    pub instructions: &'static str,
    /// PTX, with `$a` and the like for operands and results.
    pub text: String,
    pub approximate: bool,
    pub operands: [Option<Type>; 4],
    pub results: [Option<Type>; 2],
}

pub fn all() -> Vec<Form> {
    let (mut heading, mut types, mut forms) = ("", "", Vec::new());
    let files = [
        (Harness::Scalar, include_str!("forms.txt")),
        (Harness::Matrix, include_str!("matrices.txt")),
        (Harness::Transfer, include_str!("transfers.txt")),
    ];
    let lines = files.into_iter().flat_map(|(harness, text)| text.lines().map(move |line| (harness, line)));
    for (harness, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        if let Some(name) = line.strip_prefix('[') {
            heading = name.trim_end_matches(']');
        } else if let Some(list) = line.strip_prefix("T = ") {
            types = list;
        } else {
            let texts = types
                .split(' ')
                .take(if line.contains('T') { usize::MAX } else { 1 })
                .flat_map(|ty| choices(&line.replace('T', ty)));
            forms.extend(texts.map(|text| Form::new(harness, heading, &text)));
        }
    }
    forms
}

fn choices(pattern: &str) -> Vec<String> {
    let group = pattern.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
    let Some((before, (options, after))) = group else { return vec![pattern.to_owned()] };
    let endings = choices(after);
    let with = |option| endings.iter().map(move |ending| format!("{before}{option}{ending}"));
    options.split('|').flat_map(with).collect()
}

impl Form {
    fn new(harness: Harness, heading: &'static str, written: &str) -> Self {
        let (family, instructions) = heading.split_once(": ").expect("a heading lists instructions");
        let approximate = written.starts_with('~');
        let mut form = Self {
            harness,
            family,
            instructions,
            text: String::new(),
            approximate,
            operands: [None; 4],
            results: [None; 2],
        };
        let written = with_cell_accesses(written.trim_start_matches('~'));
        let mut pieces = written.split('$');
        form.text.extend(pieces.next());
        for piece in pieces {
            let (name, mut rest) = piece.split_at(1);
            if let Some(typed) = rest.strip_prefix(':') {
                let end = typed.find(|each: char| !each.is_ascii_alphanumeric()).unwrap_or(typed.len());
                let slots =
                    OPERANDS.iter().zip(&mut form.operands).chain(RESULTS.iter().zip(&mut form.results));
                for (_, slot) in slots.filter(|(letter, _)| name.starts_with(**letter)) {
                    *slot = Some(Type::named(&typed[..end]));
                }
                rest = &typed[end..];
            }
            form.text.extend(["$", name, rest]);
        }
        form
    }

    pub fn uses_textures(&self) -> bool {
        self.family.starts_with("Textures")
    }

    /// Whether the emulator has all that the form uses.
    pub fn is_emulated(&self, target: Target) -> bool {
        let lacking = [".oob", "cp.reduce", "red.async", "im2col", "ld_reduce"];
        // For sm_75 ptxas runs this MMA on the tensor cores, which round in a way that PTX leaves open.
        let rounding_is_open =
            target == Target::Sm75 && self.text.contains("m8n8k4.") && self.text.contains(".f32.f16.f16.");
        !(self.uses_textures() || rounding_is_open || lacking.iter().any(|word| self.text.contains(word)))
    }

    /// The error of the hardware's approximation, as an absolute and a relative power of two. The emulator's
    /// is the nearest value.
    pub fn hardware_error(&self) -> Option<[i32; 2]> {
        let bounds = [
            ("sin.", [-20, -22]),
            ("cos.", [-20, -22]),
            ("lg2.", [-22, -22]),
            ("tanh.", [-150, -11]),
            ("approx.ftz.f64", [-1075, -19]),
        ];
        bounds.into_iter().find(|(name, _)| self.text.contains(name)).map(|(_, bound)| bound)
    }

    pub fn needs_sm_90a(&self) -> bool {
        ["wgmma", "tensormap.replace", "%map", "m8n16."].iter().any(|word| self.text.contains(word))
    }
}

/// Spells out `ATOMIC <= $a:TYPE`.
fn with_cell_accesses(written: &str) -> String {
    let Some((atomic, ty)) = written.split_once(" <= $a:") else { return written.to_owned() };
    let space = if atomic.contains("%global") { "global" } else { "shared" };
    let access = format!("volatile.{space}.b{}", Type::named(ty).bits);
    format!("st.{access} [%{space}], $a:{ty}; {atomic}; ld.{access} $e:{ty}, [%{space}]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_multiply() {
        assert_eq!(choices("(a|b).x(|.y)"), ["a.x", "a.x.y", "b.x", "b.x.y"]);
    }

    #[test]
    fn a_family_has_forms_of_each_instruction_that_it_claims() {
        for family in all().chunk_by(|first, second| first.family == second.family) {
            for instruction in family[0].instructions.split(' ') {
                assert!(family.iter().any(|form| form.text.contains(instruction)), "{instruction}");
            }
        }
    }

    #[test]
    fn every_name_has_a_type() {
        for form in all() {
            for (letter, ty) in OPERANDS.iter().zip(form.operands).chain(RESULTS.iter().zip(form.results)) {
                assert_eq!(form.text.contains(&format!("${letter}")), ty.is_some(), "{}", form.text);
            }
        }
    }
}
