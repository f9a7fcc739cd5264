//! Ways in which a file of good PTX gets spoilt, which a syntax error would not name.

use crate::Source;
use crate::diagnostic::Problem;

/// Finds something in one text, and gives its offset.
type Finder = fn(&str) -> Option<(usize, Problem)>;

/// Looked for before the text is read, since a comment that swallows code leaves valid PTX.
pub(crate) fn find_lone_carriage_return(sources: &[Source]) -> Option<Problem> {
    locate(sources, |text| {
        let is_one_line = !text.trim().contains('\n');
        let hides_a_line_end = |line: &&str| {
            line.trim().rsplit_once('\r').is_some_and(|(before, _)| is_one_line || before.contains("//"))
        };
        let line = text.contains('\r').then(|| text.split('\n').find(hides_a_line_end))??;
        let problem =
            Problem::fatal("A line ends in a lone carriage return (CR), which PTX takes for a space");
        Some((offset(text, line), problem.hint("save the file with LF or CRLF line ends")))
    })
}

/// Looked for once the text has been refused.
pub(crate) fn find_cause_of_failure(sources: &[Source]) -> Option<Problem> {
    locate(sources, |text| {
        if text.contains(".\0v\0e\0r\0s\0i\0o\0n") {
            let problem = Problem::fatal("The text is UTF-16 with no byte order mark");
            return Some((0, problem.hint("save the file as UTF-8")));
        }
        let is_banner = |line: &&str| line.starts_with("Fatbin ") && line.trim_end().ends_with(" code:");
        let line = text.trim_start_matches('\u{feff}').lines().find(is_banner)?;
        let problem = Problem::fatal("This is a banner from cuobjdump, not PTX");
        Some((
            offset(text, line),
            problem.hint("`cuobjdump -xptx all` writes each module to a file of its own"),
        ))
    })
}

fn locate(sources: &[Source], find: Finder) -> Option<Problem> {
    let mut base = 0;
    sources.iter().find_map(|source| {
        let start = base;
        base += source.text.len();
        let (offset, problem) = find(source.text)?;
        Some(problem.at(ir::Pos(u32::try_from(start + offset).ok()?)))
    })
}

fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}
