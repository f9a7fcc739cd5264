//! `.version`, `.target` and `.address_size`.

use super::Translator;
use crate::NEWEST_ISA;
use crate::diagnostic::{Checked, Problem, Span};
use crate::syntax::tree::{Item, Tree};

/// Each target, and the first PTX ISA that has it.
#[rustfmt::skip]
const TARGETS: [(u32, u32); 29] = [
    (10, 10), (11, 10), (12, 12), (13, 12), (20, 20), (21, 20), (30, 30), (32, 40), (35, 31), (37, 41), (50, 40),
    (52, 41), (53, 42), (60, 50), (61, 50), (62, 50), (70, 60), (72, 61), (75, 63), (80, 70), (86, 71), (87, 74),
    (88, 90), (89, 78), (90, 78), (100, 86), (103, 88), (110, 90), (120, 87),
];

/// The last minor number of each major version that is complete, from 1 on.
const LAST_MINOR: [u32; 8] = [5, 3, 2, 3, 1, 5, 8, 8];

#[derive(Default)]
pub(super) struct Header {
    /// Something other than `.version` and `.target` has been read.
    is_over: bool,
    /// Whether `.target` says `texmode_independent`, if it names a mode.
    pub has_samplers: Option<bool>,
    /// The numbers that `.file` has given out.
    pub files: rustc_hash::FxHashSet<u64>,
    wants_debug: bool,
    pub has_debug_section: bool,
}

impl Translator<'_> {
    pub(super) fn require_header(&mut self, item: &Item, tree: &Tree) -> Checked {
        let is_late = self.header.is_over;
        self.header.is_over = !matches!(item, Item::Version(_) | Item::Target(_));
        let misplaced = |name: &str, span: Span| {
            Err(Problem::fatal(span, format!("Parsing error near '{name}': syntax error"))
                .hint("PTX begins with `.version`, `.target` and `.address_size`, in this order"))
        };
        let span = match item {
            Item::Version(_) => return Ok(()),
            Item::Target(names) if is_late => return misplaced(".target", names[0]),
            Item::AddressSize(span, _) if is_late => return misplaced(".address_size", *span),
            Item::Target(_) if self.dialect.isa > 0 => return Ok(()),
            Item::Target(names) => names[0],
            Item::AddressSize(span, _) | Item::File { path: span, .. } => *span,
            Item::Alias { name, .. } | Item::Function { name, .. } => *name,
            _ => tree.declarations.first().map_or(Span::default(), |declaration| declaration.name),
        };
        self.check_header_is_complete(span)
    }

    fn check_header_is_complete(&self, span: Span) -> Checked {
        let (directive, example) = match (self.dialect.isa, self.dialect.sm) {
            (0, _) => (".version", "8.0".into()),
            (_, 0) => (".target", format!("sm_{}", self.options.sm)),
            _ => return Ok(()),
        };
        Err(Problem::fatal(span, format!("Missing {directive} directive at start of file"))
            .hint(format!("PTX begins with `.version`, then `.target`: add `{directive} {example}`")))
    }

    pub(super) fn finish_header(&mut self) -> Checked {
        if self.header.wants_debug && !self.header.has_debug_section {
            self.report.add(Problem::error(
                Span::NOWHERE,
                "Debug information not found in presence of .target debug",
            ));
        }
        self.check_header_is_complete(Span::default())
    }

    /// A newer minor version is accepted: what it adds is refused instruction by instruction.
    pub(super) fn set_version(&mut self, span: Span) -> Checked {
        let text = span.text(self.text);
        let number =
            text.split_once('.').and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
        let (newest_major, newest_minor) = self.options.claimed_isa;
        let exists =
            |major: u32, minor: u32| LAST_MINOR.get(major as usize - 1).is_none_or(|&last| minor <= last);
        match number {
            _ if self.dialect.isa > 0 => Err(Problem::fatal(span, "Duplicate .version directive")),
            Some((major @ 1.., minor @ 0..=9u32)) if major <= NEWEST_ISA.0 && exists(major, minor) => {
                self.dialect.isa = 10 * major + minor;
                Ok(())
            }
            // Callers read the newest version from between the only two apostrophes.
            _ => Err(Problem::fatal(
                span,
                format!("Unsupported .version {text}; current version is '{newest_major}.{newest_minor}'"),
            )),
        }
    }

    pub(super) fn set_target(&mut self, names: &[Span]) -> Checked {
        for &span in names {
            match span.text(self.text) {
                "debug" => self.header.wants_debug = true,
                mode @ ("texmode_unified" | "texmode_independent") => {
                    let has_samplers = mode == "texmode_independent";
                    if self.header.has_samplers.replace(has_samplers) == Some(!has_samplers) {
                        return Err(Problem::fatal(span, format!("Conflicting .target option '{mode}'")));
                    }
                }
                name => self.set_architecture(name, span)?,
            }
        }
        self.check_header_is_complete(names[0])
    }

    fn set_architecture(&mut self, name: &str, span: Span) -> Checked {
        let suffix = name.strip_prefix("sm_").or(name.strip_prefix("compute_")).unwrap_or_default();
        let digits = suffix.strip_suffix(['a', 'f']).unwrap_or(suffix);
        let arch_specific = digits != suffix;
        let known = TARGETS.iter().find(|(sm, _)| digits.parse() == Ok(*sm) && (*sm >= 90 || !arch_specific));
        let Some(&(sm, first_isa)) = known else {
            return Err(Problem::fatal(span, format!("Unsupported .target '{name}'"))
                .hint("warpas assembles for sm_75, sm_80, sm_86 to sm_90, and sm_90a"));
        };
        if sm > self.options.sm || (arch_specific && !self.options.arch_specific) {
            let machine =
                format!("sm_{}{}", self.options.sm, if self.options.arch_specific { "a" } else { "" });
            let message = format!(
                "SM version specified by .target ({name}) is higher than the SM version to assemble for ({machine})"
            );
            return Err(Problem::fatal(span, message).hint(match sm {
                ..=90 => format!("pass `-arch=sm_{suffix}`, or lower the `.target`"),
                _ => "warpas assembles for sm_75 to sm_90a".into(),
            }));
        }
        let (isa, first_isa) = (self.dialect.isa, if arch_specific { 80 } else { first_isa });
        if isa < first_isa {
            let message = format!("PTX .version {}.{} does not support .target {name}", isa / 10, isa % 10);
            let hint = format!("write `.version {}.{}` or later", first_isa / 10, first_isa % 10);
            self.report.add(Problem::error(span, message).hint(hint));
        }
        (self.dialect.sm, self.dialect.arch_specific) = (sm, arch_specific);
        self.forms.clear();
        self.module.ptx_target = self.module.ptx_target.max(sm);
        Ok(())
    }
}

pub(super) fn check_address_size(span: Span, bits: u64) -> Checked {
    match bits {
        64 => Ok(()),
        32 => Err(Problem::fatal(span, "32-Bit compilation is no longer supported")
            .hint("write `.address_size 64`")),
        _ => {
            Err(Problem::fatal(span, format!("Illegal .address_size {bits}"))
                .hint("write `.address_size 64`"))
        }
    }
}
