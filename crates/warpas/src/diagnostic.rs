//! Warnings and errors, as data and as text.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use ir::Pos;

use crate::Source;

/// How bad a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// The code is right, but may be slower than the PTX meant it to be. `-Werror` leaves these alone.
    Info,
    /// There is still a cubin.
    Warning,
    /// There is no cubin, but the search for more errors went on.
    Error,
    /// The work stopped here.
    Fatal,
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Fatal => "fatal",
        })
    }
}

/// One warning or error.
///
/// It displays as `FILE:LINE:COLUMN: error: MESSAGE`, followed by its [`details`](Self::details).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether it stopped the work.
    pub severity: Severity,
    /// One line. The wording may change between releases.
    pub message: String,
    /// A likely fix.
    pub hint: Option<String>,
    /// Absent if the message is about the options or the module as a whole.
    pub location: Option<Location>,
}

/// A place in the PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The name of the [`Source`].
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
    /// The line, or a part of a long one.
    excerpt: String,
    /// The bytes of `excerpt` to underline.
    marked: std::ops::Range<usize>,
}

/// Bytes of a line that are kept on each side of the place.
const EXCERPT_REACH: usize = 100;

impl Location {
    fn new(source: &Source, found: &ptx_frontend::Diagnostic) -> Self {
        let text = source.text;
        let start = text.floor_char_boundary(found.span.start as usize);
        let before = &text[text.ceil_char_boundary(start.saturating_sub(EXCERPT_REACH))..start];
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = &text[start..text.floor_char_boundary(start + EXCERPT_REACH)];
        let after = after.split(['\n', '\r']).next().unwrap_or_default();
        let length = after.floor_char_boundary(found.span.end.saturating_sub(found.span.start) as usize);
        Self {
            file: source.name.to_owned(),
            line: found.line,
            column: found.column,
            excerpt: [before, after].concat(),
            marked: before.len()..before.len() + length,
        }
    }
}

impl Diagnostic {
    pub(crate) fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), hint: None, location: None }
    }

    pub(crate) fn from_frontend(found: ptx_frontend::Diagnostic, sources: &[Source]) -> Self {
        let severity = match found.severity {
            ptx_frontend::Severity::Warning => Severity::Warning,
            ptx_frontend::Severity::Error => Severity::Error,
            ptx_frontend::Severity::Fatal => Severity::Fatal,
        };
        let source = sources.get(found.source).filter(|_| found.line != 0);
        let location = source.map(|source| Location::new(source, &found));
        Self { severity, message: found.message, hint: found.hint, location }
    }

    /// The PTX line with the place underlined, and the hint. Each line of it ends in a newline; it is
    /// empty if there is neither.
    pub fn details(&self) -> String {
        let Some(location) = self.location.as_ref().filter(|place| !place.excerpt.trim().is_empty()) else {
            return self.hint.as_ref().map_or(String::new(), |hint| format!("  help: {hint}\n"));
        };
        let snippet = Snippet::source(&location.excerpt)
            .line_start(location.line as usize)
            .annotation(AnnotationKind::Primary.span(location.marked.clone()));
        let hint = self.hint.iter().map(|hint| Level::HELP.message(hint));
        let group = Group::with_level(Level::ERROR).element(snippet).elements(hint);
        Renderer::plain().render(&[group]) + "\n"
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Location { file, line, column, .. }) = &self.location {
            write!(out, "{file}:{line}:{column}: ")?;
        }
        write!(out, "{}: {}", self.severity, self.message)?;
        self.details().lines().try_for_each(|line| write!(out, "\n{line}"))
    }
}

/// Why there is no cubin.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// At least one error, and the warnings that came up on the way.
    pub diagnostics: Vec<Diagnostic>,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        self.diagnostics
            .iter()
            .try_for_each(|each| write!(out, "{}{each}", std::mem::replace(&mut separator, "\n")))
    }
}

/// The same text as `Display`, since this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Error {}

/// A diagnostic from a stage after the front end, whose position is not yet a line.
#[derive(Debug)]
pub(crate) struct Problem {
    severity: Severity,
    message: String,
    hint: Option<String>,
    pos: Option<Pos>,
    is_internal: bool,
}

impl Problem {
    fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), hint: None, pos: None, is_internal: false }
    }

    pub fn info(message: impl Into<String>) -> Self {
        Self::new(Severity::Info, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(Severity::Fatal, message)
    }

    /// A fault of ours rather than of the input.
    pub fn internal(function: Option<&str>, what: impl fmt::Display) -> Self {
        let place = function.map_or(String::new(), |name| format!(" in function '{name}'"));
        Self { is_internal: true, ..Self::fatal(format!("Internal error{place}: {what}")) }
            .hint("this is a fault in warpas, and -O0 may avoid it; please report it with the PTX")
    }

    pub fn is_internal(&self) -> bool {
        self.is_internal
    }

    pub fn at(self, pos: Pos) -> Self {
        Self { pos: Some(pos), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<ir::Unsupported> for Problem {
    fn from(unsupported: ir::Unsupported) -> Self {
        Self::error(unsupported.message).at(unsupported.pos)
    }
}

/// The diagnostics of one compile.
pub(crate) struct Log<'input> {
    sources: &'input [Source<'input>],
    pub diagnostics: Vec<Diagnostic>,
    /// Those with a place, each of which costs a scan of the text.
    located: usize,
}

/// The work cannot go on; the reason is in the [`Log`].
pub(crate) struct Failed;

const MOST_LOCATED: usize = 100;

impl<'input> Log<'input> {
    pub fn new(sources: &'input [Source<'input>]) -> Self {
        Self { sources, diagnostics: Vec::new(), located: 0 }
    }

    pub fn add(&mut self, Problem { severity, message, hint, pos, .. }: Problem) {
        let mut diagnostic = Diagnostic { hint, ..Diagnostic::new(severity, message) };
        if let Some(pos) = pos {
            self.located += 1;
            if self.located > MOST_LOCATED && (severity <= Severity::Warning || self.check().is_err()) {
                return;
            }
            let texts: Vec<&str> = self.sources.iter().map(|source| source.text).collect();
            let found =
                ptx_frontend::Diagnostic::at(&texts, pos, ptx_frontend::Severity::Error, String::new());
            diagnostic.location = Diagnostic::from_frontend(found, self.sources).location;
        }
        // Inlining repeats an instruction, and with it its diagnostic.
        if pos.is_none() || !self.diagnostics.contains(&diagnostic) {
            self.diagnostics.push(diagnostic);
        }
    }

    pub fn fail(&mut self, problem: Problem) -> Failed {
        self.add(problem);
        Failed
    }

    pub fn add_frontend(&mut self, found: Vec<ptx_frontend::Diagnostic>) {
        self.diagnostics.extend(found.into_iter().map(|each| Diagnostic::from_frontend(each, self.sources)));
    }

    /// Fails if an error has been added.
    pub fn check(&self) -> Result<(), Failed> {
        if self.diagnostics.iter().all(|each| each.severity <= Severity::Warning) {
            Ok(())
        } else {
            Err(Failed)
        }
    }
}
