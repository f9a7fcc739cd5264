//! Splits a command line by ptxas's rules, which no common parser follows: a long option may have one
//! dash, `-O2` and `-m64` carry their value, and `-O` alone takes none.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::messages::{Fatal, Messages};
use warpas_cli::table::{OPTIONS, Spec, Takes};

/// Options files may name further ones, but not for ever.
const MOST_OPTIONS_FILES: usize = 64;

#[derive(Default)]
pub struct Arguments {
    pub inputs: Vec<PathBuf>,
    /// By long name. An option that takes nothing has no values.
    values: BTreeMap<&'static str, Vec<OsString>>,
}

impl Arguments {
    pub fn parse(words: impl IntoIterator<Item = OsString>, messages: &mut Messages) -> Result<Self, Fatal> {
        let mut words: VecDeque<OsString> = words.into_iter().collect();
        let mut arguments = Self::default();
        let mut options_files = 0;
        while let Some(word) = words.pop_front() {
            if word == "-" || !word.as_encoded_bytes().starts_with(b"-") {
                arguments.inputs.push(word.into());
                continue;
            }
            let (spec, value) = read_option(&word, &mut words)?;
            if spec.long != "options-file" {
                arguments.record(spec, value, messages);
                continue;
            }
            for path in split_list(value.unwrap_or_default()).iter().rev() {
                options_files += 1;
                if options_files > MOST_OPTIONS_FILES {
                    return Err(Fatal::new(format!("More than {MOST_OPTIONS_FILES} options files")));
                }
                read_options_file(path)?.into_iter().rev().for_each(|word| words.push_front(word.into()));
            }
        }
        Ok(arguments)
    }

    fn record(&mut self, spec: &Spec, value: Option<OsString>, messages: &mut Messages) {
        let values = self.values.entry(spec.long).or_default();
        match (spec.takes, value) {
            // PTX is full of commas.
            (_, Some(text)) if spec.long == "input-as-string" => values.push(text),
            (Takes::List(_), Some(list)) => values.extend(split_list(list)),
            (_, Some(value)) => {
                if values.pop().is_some_and(|earlier| earlier != value) {
                    messages.warn(format!(
                        "incompatible redefinition for option '{}', the last value of this option was used",
                        spec.long
                    ));
                }
                values.push(value);
            }
            (_, None) => {}
        }
    }

    pub fn has(&self, long: &str) -> bool {
        debug_assert!(OPTIONS.iter().any(|spec| spec.long == long), "{long}");
        self.values.contains_key(long)
    }

    pub fn all(&self, long: &str) -> &[OsString] {
        if self.has(long) { &self.values[long] } else { &[] }
    }

    pub fn texts(&self, long: &str) -> Vec<String> {
        self.all(long).iter().map(|value| value.to_string_lossy().into_owned()).collect()
    }

    pub fn text(&self, long: &str) -> Option<String> {
        self.texts(long).pop()
    }

    /// The option's value, if it was given, as `convert` reads it.
    pub fn parsed<T>(&self, long: &str, convert: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Fatal> {
        let invalid = |text| Fatal::new(format!("Invalid value '{text}' for option '{long}'"));
        self.text(long).map(|text| convert(&text).ok_or_else(|| invalid(text))).transpose()
    }

    pub fn boolean(&self, long: &str) -> Result<Option<bool>, Fatal> {
        let convert = |text: String| {
            text.to_ascii_lowercase()
                .parse()
                .map_err(|_| Fatal::new(format!("'{text}': expected true or false")))
        };
        self.text(long).map(convert).transpose()
    }
}

/// The option that `word` names, with its value, for which it may take the next word.
fn read_option(
    word: &OsStr,
    rest: &mut VecDeque<OsString>,
) -> Result<(&'static Spec, Option<OsString>), Fatal> {
    let text = word.to_string_lossy();
    let (name, attached) = text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
    if attached.is_some() && word.to_str().is_none() {
        return Err(Fatal::new(format!(
            "The value of '{name}' is not Unicode; give it as a word of its own"
        )));
    }
    let (name, attached) = match name.split_at_checked(2) {
        Some((letter @ ("-O" | "-m"), digits)) if digits.parse::<u32>().is_ok() => (letter, Some(digits)),
        _ if name == "-O" => (name, attached.or(Some("3"))),
        _ => (name, attached),
    };
    let spec = match name.strip_prefix("--") {
        Some(long) => OPTIONS.iter().find(|spec| spec.long == long),
        None => OPTIONS.iter().find(|spec| spec.short == &name[1..]),
    };
    let spec = spec.ok_or_else(|| unknown_option(name))?;
    let value = match (spec.takes, attached) {
        (Takes::Nothing, None) => None,
        (Takes::Nothing, Some(_)) => return Err(Fatal::new(format!("no argument expected after '{name}'"))),
        (_, Some(value)) => Some(value.into()),
        (_, None) => {
            Some(rest.pop_front().ok_or_else(|| Fatal::new(format!("argument expected after '{name}'")))?)
        }
    };
    Ok((spec, value))
}

fn unknown_option(name: &str) -> Fatal {
    let bare = name.trim_start_matches('-');
    let spellings = OPTIONS.iter().flat_map(|spec| [("--", spec.long), ("-", spec.short)]);
    let nearest = spellings.min_by_key(|(_, known)| strsim::osa_distance(bare, known));
    let likely = nearest.filter(|(_, known)| strsim::osa_distance(bare, known) <= bare.len() / 4);
    let hint = likely.map_or("--help lists the options".into(), |(dashes, known)| {
        format!("did you mean {dashes}{known}?")
    });
    Fatal::new(format!("Unknown option '{}'", &name[1..])).hint(hint)
}

fn split_list(list: OsString) -> Vec<OsString> {
    match list.to_str() {
        Some(text) => text.split(',').filter(|item| !item.is_empty()).map(OsString::from).collect(),
        None => vec![list],
    }
}

/// Words are separated by white space, except between quotes.
fn read_options_file(path: &OsStr) -> Result<Vec<String>, Fatal> {
    let failure =
        |why: String| Fatal::new(format!("Could not open options file '{}'", path.display())).hint(why);
    let bytes = crate::files::read_limited(path.as_ref()).map_err(|error| failure(error.to_string()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(failure("it is neither UTF-8 nor UTF-16 with a byte order mark".into()));
    }
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for letter in text.chars() {
        match quote {
            Some(open) if letter == open => quote = None,
            None if matches!(letter, '"' | '\'') => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            None if letter.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    Ok(words)
}
