//! From positions to lines of PTX and of the source that it was compiled from.

use ir::{DebugInfo, Pos, SourceLine};

use crate::Source;

/// A longer statement is cut short.
const MOST_SHOWN: usize = 72;

pub(crate) struct Line<'a> {
    pub start: usize,
    file: &'a str,
    pub number: usize,
    pub text: &'a str,
}

pub(crate) struct Places<'a> {
    sources: &'a [Source<'a>],
    debug: &'a DebugInfo,
    /// Of all sources, end to end.
    pub lines: Vec<Line<'a>>,
}

/// The statement that starts at `pos`, without its semicolon. Empty for code that has no PTX of the user's.
fn statement_at<'a>(sources: &[Source<'a>], pos: Pos) -> &'a str {
    let mut offset = pos.0 as usize;
    for source in sources {
        if offset < source.text.len() {
            return source.text.get(offset..).and_then(|rest| rest.split(';').next()).unwrap_or_default();
        }
        offset -= source.text.len();
    }
    ""
}

/// The register at a place in one of the braced operands of the statement at `pos`.
pub(crate) fn register_in_group<'a>(
    sources: &[Source<'a>],
    pos: Pos,
    group: usize,
    place: usize,
) -> Option<&'a str> {
    let members = statement_at(sources, pos).split('{').nth(group + 1)?.split('}').next()?;
    members.split(',').nth(place).map(str::trim)
}

impl<'a> Places<'a> {
    pub fn new(sources: &'a [Source<'a>], debug: &'a DebugInfo) -> Self {
        let (mut lines, mut start) = (Vec::new(), 0);
        for source in sources {
            let file = source.name.rsplit(['/', '\\']).next().unwrap_or(source.name);
            for (number, text) in (1..).zip(source.text.split_inclusive('\n')) {
                lines.push(Line { start, file, number, text: text.trim_end() });
                start += text.len();
            }
        }
        Self { sources, debug, lines }
    }

    /// None for code that has no PTX of the user's, as a division routine.
    pub fn line_index(&self, pos: Pos) -> Option<usize> {
        let end: usize = self.sources.iter().map(|source| source.text.len()).sum();
        let after = self.lines.partition_point(|line| line.start <= pos.0 as usize);
        after.checked_sub(1).filter(|_| (pos.0 as usize) < end)
    }

    /// `kernel.ptx:12`, and after it `(kernel.cu:3)` if a `.loc` applies.
    pub fn describe(&self, pos: Pos) -> String {
        let Some(line) = self.line_index(pos).map(|index| &self.lines[index]) else {
            return "a routine of warpas".to_owned();
        };
        let origin =
            self.origin(pos).and_then(|it| Some(format!(" ({}:{})", self.file_name(it.file)?, it.line)));
        format!("{}:{}{}", line.file, line.number, origin.unwrap_or_default())
    }

    /// The `.loc` that applies.
    pub fn origin(&self, pos: Pos) -> Option<&'a SourceLine> {
        let earlier = &self.debug.lines[..self.debug.lines.partition_point(|entry| entry.from <= pos)];
        earlier.last().filter(|origin| origin.line != 0 && self.line_index(pos).is_some())
    }

    pub fn file_name(&self, number: u32) -> Option<&'a str> {
        self.debug.files.iter().find(|file| file.number == number)?.path.rsplit(['/', '\\']).next()
    }

    /// Such as `ld.global.f32`.
    pub fn operation(&self, pos: Pos) -> &'a str {
        let mut words =
            statement_at(self.sources, pos).split(|letter: char| letter.is_whitespace() || letter == '{');
        let operation = words.find(|word| !word.is_empty() && !word.starts_with('@')).unwrap_or_default();
        &operation[..operation.floor_char_boundary(MOST_SHOWN)]
    }

    /// On one line.
    pub fn statement(&self, pos: Pos) -> String {
        let words = statement_at(self.sources, pos).split_whitespace().take(MOST_SHOWN);
        let text = words.collect::<Vec<_>>().join(" ");
        match text.char_indices().nth(MOST_SHOWN) {
            Some((cut, _)) => format!("{}...", &text[..cut]),
            None => text,
        }
    }

    /// The first operand of the statement, with the ends of a long vector standing for all of it.
    pub fn destination(&self, pos: Pos) -> String {
        let mut rest = statement_at(self.sources, pos).trim_start();
        if rest.starts_with('.') {
            return "a parameter".to_owned();
        }
        for _ in 0..1 + usize::from(rest.starts_with('@')) {
            rest =
                rest.trim_start_matches(|letter: char| !letter.is_whitespace() && letter != '{').trim_start();
        }
        let Some(vector) = rest.strip_prefix('{') else {
            return match rest.split_once(',') {
                Some((first, _)) if !first.starts_with(['[', '(']) => first.trim().to_owned(),
                _ => "a temporary".to_owned(),
            };
        };
        match &vector.split('}').next().unwrap_or_default().split(',').map(str::trim).collect::<Vec<_>>()[..]
        {
            [first, _, _, _, .., last] => format!("{first} to {last}"),
            members => members.join(", "),
        }
    }
}
