//! Finds the row that a mnemonic spells, or says what is wrong with it.

use super::{Action, Dialect, Form, Row, SM_90A, Type, class, combinations, core_rows, intrinsic_rows};
use crate::diagnostic::{Checked, Problem, Span};
use smallvec::SmallVec;

/// Opcodes that exist only on targets newer than ours, with the first target that has them.
const NEWER_OPCODES: [(&str, u32); 3] = [("tcgen05", 100), ("clusterlaunchcontrol", 100), ("fabric", 100)];

fn all_rows() -> impl Iterator<Item = &'static Row> + Clone {
    core_rows::ROWS.iter().chain(intrinsic_rows::ROWS)
}

fn rows_of(opcode: &str) -> impl Iterator<Item = &'static Row> + Clone {
    all_rows().filter(move |row| {
        row.pattern.as_bytes().get(opcode.len()).is_none_or(|&next| next == b' ')
            && row.pattern.starts_with(opcode)
    })
}

/// The oldest target and PTX ISA that have something.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Needs {
    sm: u32,
    isa: u32,
}

impl Needs {
    fn are_met(self, dialect: &Dialect) -> bool {
        self.target_is_met(dialect) && dialect.isa >= self.isa
    }

    fn target_is_met(self, dialect: &Dialect) -> bool {
        if self.sm == SM_90A { dialect.sm == 90 && dialect.arch_specific } else { dialect.sm >= self.sm }
    }
}

#[derive(Clone, Copy)]
struct Group {
    alternatives: &'static str,
    optional: bool,
}

impl Group {
    fn of(row: &Row) -> impl Iterator<Item = Group> {
        row.pattern.split_ascii_whitespace().skip(1).map(|text| match text.strip_prefix('?') {
            Some(alternatives) => Group { alternatives, optional: true },
            None => Group { alternatives: text, optional: false },
        })
    }

    fn names(self) -> impl Iterator<Item = &'static str> {
        let entries = self.alternatives.split('|').flat_map(expand).flat_map(expand);
        entries.filter_map(|entry| entry.split('/').next())
    }
}

/// The members of a class, or the entry itself.
fn expand(entry: &'static str) -> impl Iterator<Item = &'static str> {
    entry.strip_prefix('@').map_or(entry, class).split('|')
}

fn find_alternative(alternatives: &'static str, word: &str) -> Option<Needs> {
    let mut start = 0;
    for entry in alternatives.as_bytes().split(|&byte| byte == b'|') {
        let text = &alternatives[start..start + entry.len()];
        start += entry.len() + 1;
        let found = match entry {
            [b'@', ..] => find_alternative(class(&text[1..]), word),
            [b'm', b'6', b'4', b'n', b'N', ..] => is_group_shape(word, &text[5..]).then(Needs::default),
            [first, ..] if word.as_bytes().first() != Some(first) => None,
            _ => {
                text.strip_prefix(word).filter(|rest| rest.is_empty() || rest.starts_with('/')).map(|rest| {
                    let mut numbers = rest.split('/').skip(1).map(|number| number.parse().unwrap_or(0));
                    Needs { sm: numbers.next().unwrap_or(0), isa: numbers.next().unwrap_or(0) }
                })
            }
        };
        if found.is_some() {
            return found;
        }
    }
    None
}

/// `m64nNk16` stands for every width that is a multiple of 8, up to 256.
fn is_group_shape(word: &str, depth: &str) -> bool {
    let width = word.strip_prefix("m64n").and_then(|rest| rest.strip_suffix(depth)?.parse::<u32>().ok());
    width.is_some_and(|width| width.is_multiple_of(8) && (8..=256).contains(&width))
}

/// The kinds of modifier whose written order matters.
fn ordered_kind(word: &str) -> Option<usize> {
    match word {
        "row" | "col" => Some(0),
        "global" | "shared" | "shared::cta" | "shared::cluster" => Some(1),
        "e4m3" | "e5m2" | "s4" | "u4" | "s2" | "u2" | "b1" => Some(TYPE_KIND),
        _ => Type::named(word).map(|_| TYPE_KIND),
    }
}

const TYPE_KIND: usize = 2;

struct Modifier<'a> {
    word: &'a str,
    kind: Option<usize>,
}

/// How well the modifiers fit one row.
struct Fit {
    row: &'static Row,
    needs: Needs,
    /// The first modifier that has no place.
    stray: Option<usize>,
    /// The first required group that nothing fills.
    missing: Option<Group>,
    /// Zero for a match. Types weigh most, being what the writer is least likely to have got wrong.
    faults: u32,
}

fn fit(row: &'static Row, modifiers: &[Modifier], thorough: bool) -> Fit {
    let mut groups: SmallVec<[Option<Group>; 16]> = Group::of(row).map(Some).collect();
    let mut fit =
        Fit { row, needs: Needs { sm: row.sm, isa: row.isa }, stray: None, missing: None, faults: 0 };
    let mut first_open = [0; 3];
    for (index, modifier) in modifiers.iter().enumerate() {
        let start = modifier.kind.map_or(0, |kind| first_open[kind]);
        let place = (start..groups.len())
            .find_map(|place| Some((place, find_alternative(groups[place]?.alternatives, modifier.word)?)));
        let Some((place, needs)) = place else {
            fit.stray.get_or_insert(index);
            fit.faults += if modifier.kind == Some(TYPE_KIND) { 5 } else { 2 };
            if thorough { continue } else { return fit }
        };
        groups[place] = None;
        fit.needs = Needs { sm: fit.needs.sm.max(needs.sm), isa: fit.needs.isa.max(needs.isa) };
        if let Some(kind) = modifier.kind {
            first_open[kind] = place + 1;
        }
    }
    for group in groups.into_iter().flatten().filter(|group| !group.optional) {
        fit.missing.get_or_insert(group);
        fit.faults += 1;
    }
    fit
}

/// Checks the mnemonic `text`, which stands at `span`.
pub(crate) fn resolve<'src>(text: &'src str, span: Span, dialect: &Dialect) -> Checked<Form<'src>> {
    // White space and comments may stand between modifiers.
    let words: SmallVec<[&str; 8]> = if text.contains([' ', '\t', '\n', '\r', '/']) {
        crate::syntax::words_of(text).collect()
    } else {
        text.split('.').collect()
    };
    let opcode = words.first().copied().unwrap_or_default();
    if opcode == "private" && dialect.allow_private {
        return Ok(Form::new(Action::Intrinsic("=* ?* ?* ?* ?* ?* ?*", ir::Effects::empty()), words));
    }
    let mut too_new: Option<Needs> = None;
    for implied in implied_modifiers(opcode, &words, dialect) {
        let words: SmallVec<[&str; 8]> = words.iter().chain(*implied).copied().collect();
        let modifiers = modifiers_of(&words);
        for fit in rows_of(opcode).map(|row| fit(row, &modifiers, false)).filter(|fit| fit.faults == 0) {
            if fit.needs.are_met(dialect) {
                let form = Form::new(fit.row.action, words);
                return combinations::check(&form, span, dialect).map(|()| form);
            }
            too_new = Some(too_new.map_or(fit.needs, |known| known.min(fit.needs)));
        }
    }
    Err(match too_new {
        Some(needs) => unavailable(&words.join("."), needs, span, dialect),
        None => misspelled(opcode, &modifiers_of(&words), text, span, dialect),
    })
}

fn modifiers_of<'src>(words: &[&'src str]) -> SmallVec<[Modifier<'src>; 8]> {
    words.iter().skip(1).map(|&word| Modifier { word, kind: ordered_kind(word) }).collect()
}

/// What old PTX means without saying it: the first of these lists that the instruction takes. Before sm_20
/// all of `f32` arithmetic flushes subnormal numbers, and up to ISA 3.1 `mad.f32` needs no rounding mode.
fn implied_modifiers(opcode: &str, words: &[&str], dialect: &Dialect) -> &'static [&'static [&'static str]] {
    match (opcode, dialect.sm, dialect.isa) {
        _ if !words.contains(&"f32") => &[&[]],
        ("mad", ..20, _) => &[&["ftz"], &[], &["rn", "ftz"], &["rn"]],
        ("mad", _, ..=31) => &[&[], &["rn"]],
        (_, ..20, _) => &[&["ftz"], &[]],
        _ => &[&[]],
    }
}

impl Dialect {
    /// Refuses the feature `name`, which stands at `span`, in PTX that is older than `sm` or `isa`.
    pub fn require(&self, name: &str, span: Span, sm: u32, isa: u32) -> Checked {
        let needs = Needs { sm, isa };
        if needs.are_met(self) { Ok(()) } else { Err(unavailable(name, needs, span, self)) }
    }
}

fn unavailable(name: &str, needs: Needs, span: Span, dialect: &Dialect) -> Problem {
    if needs.target_is_met(dialect) {
        let isa = format!("{}.{}", needs.isa / 10, needs.isa % 10);
        return Problem::error(span, format!("Feature '{name}' requires PTX ISA .version {isa} or later"))
            .hint(format!("write `.version {isa}` at the top of the file"));
    }
    let (target, range) =
        if needs.sm == SM_90A { ("sm_90a".into(), "") } else { (format!("sm_{}", needs.sm), " or higher") };
    Problem::error(span, format!("Feature '{name}' requires .target {target}{range}")).hint(
        if needs.sm > SM_90A {
            "warpas assembles for sm_75 to sm_90a".into()
        } else {
            format!(
                "the file says `.target sm_{}`; write `.target {target}` and assemble for such a GPU",
                dialect.sm
            )
        },
    )
}

fn misspelled(opcode: &str, modifiers: &[Modifier], text: &str, span: Span, dialect: &Dialect) -> Problem {
    let Some(best) = rows_of(opcode).map(|row| fit(row, modifiers, true)).min_by_key(|fit| fit.faults) else {
        if let Some(&(_, sm)) = NEWER_OPCODES.iter().find(|(name, _)| *name == opcode) {
            return unavailable(opcode, Needs { sm, isa: 0 }, span, dialect);
        }
        let span = Span::new(span.start, span.start + opcode.len() as u32);
        let opcodes = all_rows().filter_map(|row| row.pattern.split(' ').next());
        return Problem::error(span, format!("Not a name of any known instruction: '{opcode}'"))
            .suggest("", opcode, opcodes);
    };
    let choices = best.missing.map(|group| {
        let names: Vec<String> = group.names().map(|name| format!(".{name}")).collect();
        if names.len() == 1 { names.concat() } else { format!("one of {}", names.join(" ")) }
    });
    let Some(stray) = best.stray.map(|index| modifiers[index].word) else {
        let first = best.missing.and_then(|group| group.names().next()).unwrap_or_default();
        let message = match first {
            "rn" | "rni" => format!("Rounding modifier required for instruction '{opcode}'"),
            _ if Type::named(first).is_some() => {
                format!("Unexpected instruction types specified for '{opcode}'")
            }
            _ => format!("Modifier required for instruction '{opcode}'"),
        };
        return Problem::error(span, message).hint(format!("add {}", choices.unwrap_or_default()));
    };
    // The words are slices of `text`.
    let start = span.start + (stray.as_ptr() as usize - text.as_ptr() as usize) as u32;
    let span = Span::new(start - 1, start + stray.len() as u32);
    let takes = |row: &Row| Group::of(row).any(|group| find_alternative(group.alternatives, stray).is_some());
    let known = all_rows().any(takes);
    let problem = Problem::error(
        span,
        match known {
            true => format!("Illegal modifier '.{stray}' for instruction '{opcode}'"),
            false => format!("Unknown modifier '.{stray}'"),
        },
    );
    let problem = match choices {
        Some(choices) => problem.hint(format!("this form takes {choices}")),
        None if rows_of(opcode).any(takes) => problem.hint("it does not go with the other modifiers"),
        None => problem,
    };
    if known {
        problem
    } else {
        problem.suggest(".", stray, rows_of(opcode).flat_map(Group::of).flat_map(Group::names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_matches_its_own_first_spelling() {
        let dialect = Dialect { isa: 95, sm: 90, arch_specific: true, allow_private: false };
        for row in all_rows() {
            assert!(Group::of(row).flat_map(Group::names).all(|name| !name.is_empty()), "{}", row.pattern);
            let required =
                Group::of(row).filter(|group| !group.optional).filter_map(|group| group.names().next());
            let words: Vec<&str> = row.pattern.split(' ').take(1).chain(required).collect();
            let text = words.join(".").replace("nN", "n8");
            let form =
                resolve(&text, Span::default(), &dialect).unwrap_or_else(|error| panic!("{text}: {error:?}"));
            assert_eq!(form.action, row.action, "{text}");
        }
    }

    /// Every spelling of a row, with its modifiers in the row's order.
    fn spellings(row: &Row) -> Vec<String> {
        Group::of(row).fold(row.pattern.split(' ').take(1).map(String::from).collect(), |names, group| {
            let longer =
                names.iter().flat_map(|name| group.names().map(move |word| format!("{name}.{word}")));
            longer.chain(names.iter().filter(|_| group.optional).cloned()).collect()
        })
    }

    #[test]
    fn every_spelling_of_an_intrinsic_is_decoded() {
        let loads = core_rows::ROWS.iter().filter(|row| row.pattern.starts_with("multimem ld_reduce"));
        for row in intrinsic_rows::ROWS.iter().chain(loads) {
            for text in spellings(row) {
                let text = text.replace("nN", "n8");
                let name = Form::new(row.action, text.split('.').collect()).words.join(".");
                assert!(ir::Intrinsic::decode(name, Vec::new(), Vec::new()).is_some(), "{text}");
            }
        }
    }

    #[test]
    fn an_intrinsic_is_decoded_whatever_the_order_but_not_with_a_stray_modifier() {
        let op =
            |name: &str| ir::Intrinsic::decode(name.into(), Vec::new(), Vec::new()).map(|known| known.op);
        let init = ir::intrinsic::Mbarrier::Init(ir::intrinsic::MbarrierLayout::V0);
        assert_eq!(op("mbarrier.shared.b64.init"), Some(ir::IntrinsicOp::Mbarrier(init)));
        assert_eq!(op("tex.v4.f32.s32.2d").unwrap(), op("tex.2d.v4.f32.s32").unwrap());
        assert_eq!(op("fence.proxy.async.tensormap"), None);
        assert_eq!(op("fence.proxy"), None);
    }
}
