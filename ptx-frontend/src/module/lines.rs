//! `.loc` directives, and the names in `.debug_str` that those of inlined code refer to.

use ir::{DebugInfo, Inlined, SourceLine};
use rustc_hash::FxHashMap;

use super::Translator;
use crate::diagnostic::{Checked, Problem, Span};
use crate::syntax::constant::Constant;
use crate::syntax::lexer::{Token, Tokens};
use crate::syntax::tree::{InlinedAt, Place};

const STRINGS: &str = ".debug_str";

/// What one source has said so far.
#[derive(Default)]
pub(super) struct Lines<'src> {
    /// The last entry of each place.
    latest: FxHashMap<Place, u32>,
    /// Entries and the labels of their functions' names, which are defined further down.
    names: Vec<(usize, Span)>,
    /// Offsets into [`DebugInfo::strings`].
    labels: FxHashMap<&'src str, u32>,
}

impl Translator<'_> {
    pub fn add_location(&mut self, at: Span, place: Place, inlined_at: Option<InlinedAt>) -> Checked {
        let index = self.module.debug.lines.len();
        let inlined = inlined_at.map(|InlinedAt { name, offset, call }| {
            let Place { file, line, column } = call;
            let call = *self.lines.latest.get(&call).ok_or_else(|| {
                let message = format!(
                    "Source location {file} {line} {column} used in inlined_at directive must be used in a \
                     preceding .loc directive"
                );
                Problem::error(at, message)
            })?;
            self.lines.names.push((index, name));
            Ok(Inlined { call, name: offset })
        });
        let (inlined, file) = (inlined.transpose()?, place.file.saturating_add(self.file_base));
        let entry = SourceLine { from: self.pos(at), file, line: place.line, column: place.column, inlined };
        self.module.debug.lines.push(entry);
        self.lines.latest.insert(place, index as u32);
        Ok(())
    }

    /// Only the strings are kept. The grammar has checked the entries.
    pub(super) fn add_section(&mut self, name: Span, entries: Span) -> Checked {
        if name.text(self.text) != STRINGS {
            return Ok(());
        }
        let DebugInfo { strings, .. } = &mut self.module.debug;
        self.lines.labels.entry(STRINGS).or_insert(strings.len() as u32);
        let (mut width, mut previous) = (1, (Token::Comma, ""));
        for (start, token, end) in Tokens::new(entries.text(self.text)) {
            let span = Span::new(entries.start + start, entries.start + end);
            let text = span.text(self.text);
            match token {
                Token::Colon => drop(self.lines.labels.insert(previous.1, strings.len() as u32)),
                Token::DotWord => {
                    width = [(".b16", 2), (".b32", 4), (".b64", 8)]
                        .into_iter()
                        .find_map(|(name, bytes)| (name == text).then_some(bytes))
                        .unwrap_or(1);
                }
                Token::Number => {
                    let value = Constant::parse(text, span)?.require_integer(span)?;
                    let value = if previous.0 == Token::Minus { value.wrapping_neg() } else { value };
                    strings.extend(&value.to_le_bytes()[..width]);
                }
                _ => {}
            }
            previous = (token, text);
        }
        Ok(())
    }

    /// At the end of a source.
    pub(super) fn resolve_function_names(&mut self) {
        let Lines { names, mut labels, .. } = std::mem::take(&mut self.lines);
        for (index, label) in names {
            let text = label.text(self.text);
            let start = *labels.entry(text).or_insert_with(|| {
                let message = format!("Unresolved label '{text}' used in function_name attribute.");
                self.report.add(Problem::error(label, message).hint("define it in `.section .debug_str`"));
                0
            });
            if let Some(inlined) = &mut self.module.debug.lines[index].inlined {
                inlined.name = inlined.name.saturating_add(start);
            }
        }
    }
}
