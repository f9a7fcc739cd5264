//! Profiles: what `warpas-tools tune` found best for each kernel, as text that a project can commit.

pub(crate) mod digest;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use ir::settings::Move;

pub use self::digest::Digest;

const HEADING: &str = "warpas profile";
const VERSION: u32 = 1;
/// Each move rebuilds the dependences of a block.
const MOST_MOVES: usize = 256;

/// The choices that `warpas-tools tune` has timed. They change the speed of a kernel, and never its results.
///
/// ```
/// let mut options = warpas::Options::new(warpas::Target::Sm90);
/// options.profile = Some("warpas profile 1\n".parse()?);
/// # Ok::<(), warpas::ProfileError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile(pub(crate) Arc<[Entry]>);

/// The error of parsing a [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ProfileError {
    line: usize,
    problem: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Entry {
    /// For people. The key finds the kernel.
    pub kernel: String,
    /// 90 for sm_90 and sm_90a.
    pub sm: u32,
    /// Of what the kernel computes, and of the options that its code depends on.
    pub key: Digest,
    /// Of the code that was timed. An entry that now gives other code is passed over.
    pub code: Option<Digest>,
    pub tuning: Tuning,
    pub remark: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Tuning {
    /// Each as `NAME=VALUE`, for the kernel or for its loop of that number. They stay text, since a later
    /// release may lack a setting.
    pub settings: Vec<(Option<usize>, String)>,
    pub moves: Vec<Move>,
}

impl fmt::Display for Tuning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, assignment) in &self.settings {
            match place {
                None => writeln!(out, "  set {assignment}")?,
                Some(number) => writeln!(out, "  loop {number} {assignment}")?,
            }
        }
        self.moves.iter().try_for_each(|Move { from, by }| writeln!(out, "  move {from} {by:+}"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{HEADING} {VERSION}")?;
        for Entry { kernel, sm, key, code, tuning, remark } in &*self.0 {
            writeln!(out, "\nkernel {kernel} sm_{sm} {key}")?;
            remark.lines().try_for_each(|line| writeln!(out, "  # {line}"))?;
            code.iter().try_for_each(|code| writeln!(out, "  code {code}"))?;
            write!(out, "{tuning}")?;
        }
        Ok(())
    }
}

impl FromStr for Profile {
    type Err = ProfileError;

    fn from_str(text: &str) -> Result<Self, ProfileError> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut lines =
            (1..).zip(text.split(['\n', '\r']).map(str::trim)).filter(|(_, line)| !line.is_empty());
        let (line, first) = lines.find(|(_, line)| !line.starts_with('#')).unwrap_or((1, ""));
        let problem = match first.strip_prefix(HEADING).map(|version| version.trim().parse::<u32>()) {
            Some(Ok(VERSION)) => None,
            Some(Ok(version)) => Some(format!("it has version {version}, and this release reads {VERSION}")),
            _ => Some(format!("a profile starts with `{HEADING} {VERSION}`")),
        };
        problem.map_or(Ok(()), |problem| Err(ProfileError { line, problem }))?;
        let mut entries = Vec::new();
        for (line, text) in lines {
            read_line(text, &mut entries)
                .map_err(|problem| ProfileError { line, problem: problem.into() })?;
        }
        Ok(Self(entries.into()))
    }
}

fn read_line(line: &str, entries: &mut Vec<Entry>) -> Result<(), &'static str> {
    const NUMBER: &str = "a number or a digest is malformed";
    fn number<T: FromStr>(word: &str) -> Result<T, &'static str> {
        word.parse().or(Err(NUMBER))
    }
    let words: Vec<&str> = line.split_whitespace().take(5).collect();
    match (&words[..], entries.last_mut()) {
        (_, last) if let Some(remark) = line.strip_prefix('#') => {
            last.into_iter().for_each(|entry| entry.remark += &format!("{}\n", remark.trim()));
        }
        (["kernel", kernel, target, key], _) => entries.push(Entry {
            kernel: (*kernel).into(),
            sm: number(target.trim_start_matches("sm_"))?,
            key: number(key)?,
            code: None,
            tuning: Tuning::default(),
            remark: String::new(),
        }),
        (["code", code], Some(entry)) => entry.code = Some(number(code)?),
        (["set", assignment], Some(entry)) => entry.tuning.settings.push((None, (*assignment).into())),
        (["loop", place, assignment], Some(entry)) => {
            entry.tuning.settings.push((Some(number(place)?), (*assignment).into()));
        }
        (["move", ..], Some(entry)) if entry.tuning.moves.len() == MOST_MOVES => {
            return Err("a kernel has at most 256 moves");
        }
        (["move", from, by], Some(entry)) => {
            entry.tuning.moves.push(Move { from: number(from)?, by: number(by)? })
        }
        _ if line.starts_with("<<<<<<<") => return Err("a merge has left a conflict here"),
        _ => return Err("expected `kernel`, or under it `code`, `set`, `loop` or `move`"),
    }
    Ok(())
}
