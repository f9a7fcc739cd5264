//! Errors and warnings, and where in the text they point.

use std::fmt;

/// A range of bytes in one source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// For a message about the input as a whole.
    pub(crate) const NOWHERE: Span = Span { start: u32::MAX, end: u32::MAX };

    pub(crate) fn new(start: u32, end: u32) -> Span {
        Span { start, end }
    }

    pub fn text(self, source: &str) -> &str {
        source.get(self.start as usize..self.end as usize).unwrap_or_default()
    }
}

/// After an error the front end goes on to find more; after a fatal error it stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    Error,
    Fatal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// A likely fix.
    pub hint: Option<String>,
    /// Index of the source text among those given.
    pub source: usize,
    pub span: Span,
    /// Counted from 1; 0 when the message is about no place in the text.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
}

impl Diagnostic {
    /// A message about the token at `pos`, for the stages that follow the front end.
    pub fn at(sources: &[&str], pos: ir::Pos, severity: Severity, message: impl Into<String>) -> Diagnostic {
        let (mut source, mut start) = (0, pos.0 as usize);
        while source + 1 < sources.len() && start >= sources[source].len() {
            start -= sources[source].len();
            source += 1;
        }
        let text = sources.get(source).copied().unwrap_or_default();
        let rest = text.get(start..).unwrap_or_default();
        let length =
            rest.find(|next: char| next.is_whitespace() || ";,([{".contains(next)).unwrap_or(rest.len());
        let span = Span::new(start as u32, (start + length) as u32);
        let mut diagnostic = *Problem::error(span, message).severity(severity).0;
        diagnostic.locate(source, text);
        diagnostic
    }

    fn locate(&mut self, source: usize, text: &str) {
        self.source = source;
        if let Some(before) = text.get(..self.span.start as usize) {
            self.line = 1 + before.bytes().filter(|&byte| byte == b'\n').count() as u32;
            let line_start = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
            self.column = 1 + line_start.chars().count() as u32;
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let severity = match self.severity {
            Severity::Warning => "warning",
            Severity::Error => "error",
            Severity::Fatal => "fatal",
        };
        write!(out, "{}:{}: {severity}: {}", self.line, self.column, self.message)?;
        self.hint.iter().try_for_each(|hint| write!(out, " (help: {hint})"))
    }
}

/// A diagnostic on its way up the stack; boxed so that results stay small.
#[derive(Debug)]
pub(crate) struct Problem(Box<Diagnostic>);

pub(crate) type Checked<T = ()> = Result<T, Problem>;

impl Problem {
    #[cold]
    pub fn error(span: Span, message: impl Into<String>) -> Problem {
        let (severity, message) = (Severity::Error, message.into());
        Problem(Box::new(Diagnostic { severity, message, hint: None, source: 0, span, line: 0, column: 0 }))
    }

    pub fn fatal(span: Span, message: impl Into<String>) -> Problem {
        Problem::error(span, message).severity(Severity::Fatal)
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Problem {
        Problem::error(span, message).severity(Severity::Warning)
    }

    fn severity(mut self, severity: Severity) -> Problem {
        self.0.severity = severity;
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Problem {
        self.0.hint = Some(hint.into());
        self
    }

    /// Suggests the candidate that is closest to `written`, if one is close enough to be a slip.
    pub fn suggest<S: AsRef<str>>(
        self,
        prefix: &str,
        written: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Problem {
        match near_miss(written, candidates) {
            Some(found) => self.hint(format!("did you mean `{prefix}{}`?", found.as_ref())),
            None => self,
        }
    }
}

pub(crate) fn near_miss<S: AsRef<str>>(written: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    const LONGEST_COMPARED: usize = 80;
    let allowed = (written.len() / 3).clamp(1, 3);
    let lower = written.to_ascii_lowercase();
    candidates
        .into_iter()
        .filter(|name| {
            written.len() <= LONGEST_COMPARED && name.as_ref().len().abs_diff(written.len()) <= allowed
        })
        .filter(|name| name.as_ref() != written)
        .map(|name| (strsim::osa_distance(&lower, &name.as_ref().to_ascii_lowercase()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by(|left, right| (left.0, left.1.as_ref()).cmp(&(right.0, right.1.as_ref())))
        .map(|(_, name)| name)
}

/// The diagnostics of one compile.
#[derive(Default)]
pub(crate) struct Report<'src> {
    pub diagnostics: Vec<Diagnostic>,
    pub errors: usize,
    source: usize,
    text: &'src str,
}

impl<'src> Report<'src> {
    pub fn begin_source(&mut self, source: usize, text: &'src str) {
        (self.source, self.text) = (source, text);
    }

    pub fn is_full(&self) -> bool {
        self.errors >= crate::limits::ERRORS
    }

    pub fn add(&mut self, Problem(mut diagnostic): Problem) {
        let dropped = match diagnostic.severity {
            Severity::Warning => self.diagnostics.len() >= crate::limits::ERRORS,
            Severity::Error => self.is_full(),
            Severity::Fatal => false,
        };
        if dropped {
            return;
        }
        self.errors += usize::from(diagnostic.severity != Severity::Warning);
        diagnostic.locate(self.source, self.text);
        self.diagnostics.push(*diagnostic);
    }

    pub fn check<T>(&mut self, result: Checked<T>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }
}
