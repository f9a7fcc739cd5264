//! Tokens. They carry no text: the parser keeps spans.

use crate::diagnostic::{Problem, Span};
use crate::limits;
use logos::{FilterResult, Logos};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\x0b]+")]
pub enum Token {
    /// A name with any dotted suffixes that touch it: `ld.global.f32` and `%tid.x` are one token each.
    #[regex(r"[a-zA-Z_$][a-zA-Z0-9_$]*|%[a-zA-Z0-9_$]+", take_suffixes)]
    Word,
    #[regex(r"\.[a-zA-Z_][a-zA-Z0-9_]*", take_qualifiers)]
    #[regex(r"\.[1-5]d|\.2pi")]
    DotWord,
    #[regex(r"\.?[0-9]", take_number)]
    Number,
    #[token("\"", take_string)]
    String,
    #[token("//", skip_line)]
    #[token("@@DWARF", skip_line)]
    #[token("/*", skip_comment)]
    #[token("#", skip_line_marker)]
    Comment,

    #[token("WARP_SZ")]
    WarpSize,
    #[token(".version")]
    Version,
    #[token(".target")]
    Target,
    #[token(".address_size")]
    AddressSize,
    #[token(".entry")]
    Entry,
    #[token(".func")]
    Func,
    #[token(".visible")]
    #[token(".extern")]
    #[token(".weak")]
    #[token(".common")]
    Linkage,
    #[token(".reg")]
    #[token(".param")]
    #[token(".global")]
    #[token(".const")]
    #[token(".shared")]
    #[token(".local")]
    #[token(".tex")]
    Space,
    #[token(".align")]
    Align,
    #[token(".attribute")]
    Attribute,
    #[token(".alias")]
    Alias,
    #[token(".pragma")]
    Pragma,
    #[token(".file")]
    File,
    #[token(".loc")]
    Loc,
    #[token(".loc_intermediate")]
    LocIntermediate,
    #[token(".language")]
    Language,
    #[token(".section")]
    Section,
    #[token(".branchtargets")]
    BranchTargets,
    #[token(".calltargets")]
    CallTargets,
    #[token(".callprototype")]
    CallPrototype,

    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("@")]
    At,
    #[token("=")]
    Assign,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("!")]
    Bang,
    #[token("~")]
    Tilde,
    #[token("|")]
    Bar,
    #[token("?")]
    Question,
    /// The binary operators that mean nothing outside a constant expression.
    #[regex(r"[*/%&^]|<<|>>|<=|>=|==|!=|&&|\|\|")]
    Operator,
    /// Ends the parse, since no rule has it. [`Tokens::problem`] says what is wrong.
    Invalid,
}

type Scanner<'src> = logos::Lexer<'src, Token>;

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Takes each `.name` and `::name` that follows.
fn take_suffixes(scanner: &mut Scanner) {
    let rest = scanner.remainder().as_bytes();
    let mut length = 0;
    loop {
        length += match &rest[length..] {
            [b'.', next, ..] if is_word_byte(next) => 1,
            [b':', b':', next, ..] if length > 0 && is_word_byte(next) => 2,
            _ => break,
        };
        length += rest[length..].iter().take_while(|byte| is_word_byte(byte)).count();
    }
    scanner.bump(length);
}

/// Takes each `::name` that follows.
fn take_qualifiers(scanner: &mut Scanner) {
    while let [b':', b':', name @ ..] = scanner.remainder().as_bytes() {
        scanner.bump(2 + name.iter().take_while(|byte| is_word_byte(byte)).count());
    }
}

/// Takes all that could belong to a number; `Constant::parse` judges it.
fn take_number(scanner: &mut Scanner) {
    let rest = scanner.remainder().as_bytes();
    let decimal = !matches!(rest.first(), Some(b'x' | b'X' | b'f' | b'F' | b'd' | b'D'));
    let mut length = 0;
    loop {
        length += match &rest[length..] {
            [b'e' | b'E', b'+' | b'-', ..] if decimal => 2,
            [byte, ..] if byte.is_ascii_alphanumeric() || *byte == b'.' => 1,
            _ => break,
        };
    }
    scanner.bump(length);
}

fn take_string(scanner: &mut Scanner) -> bool {
    let rest = scanner.remainder();
    let end = rest.find(['"', '\n']).filter(|&end| rest.as_bytes()[end] == b'"');
    end.inspect(|end| scanner.bump(end + 1)).is_some()
}

fn skip_line(scanner: &mut Scanner) -> logos::Skip {
    let rest = scanner.remainder();
    scanner.bump(rest.find('\n').unwrap_or(rest.len()));
    logos::Skip
}

/// `#line 10 "file"` and `# 10 "file" 2`, which a C preprocessor leaves behind.
fn skip_line_marker(scanner: &mut Scanner) -> FilterResult<(), ()> {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_whitespace());
    let line = scanner.remainder().lines().next().unwrap_or_default();
    let parts =
        line.split_once('"').and_then(|(number, rest)| Some((number.trim(), rest.rsplit_once('"')?.1)));
    match parts.map(|(number, flags)| (number.strip_prefix("line").unwrap_or(number), flags)) {
        Some((number, flags)) if !number.is_empty() && is_number(number) && is_number(flags) => {
            scanner.bump(line.len());
            FilterResult::Skip
        }
        _ => FilterResult::Error(()),
    }
}

fn skip_comment(scanner: &mut Scanner) -> FilterResult<(), ()> {
    match scanner.remainder().find("*/") {
        Some(end) => {
            scanner.bump(end + 2);
            FilterResult::Skip
        }
        None => FilterResult::Error(()),
    }
}

/// The tokens of a text, in the shape that the parser takes.
pub(crate) struct Tokens<'src> {
    scanner: Scanner<'src>,
    depth: u32,
}

impl<'src> Tokens<'src> {
    /// A byte-order mark and the NULs that end a C string are passed over.
    pub fn new(text: &'src str) -> Self {
        let mut scanner = Token::lexer(text.trim_end_matches(['\0', '\n', '\r', ' ']));
        if text.starts_with('\u{feff}') {
            scanner.bump('\u{feff}'.len_utf8());
        }
        Tokens { scanner, depth: 0 }
    }

    /// Why the last token was [`Token::Invalid`]. A `Result` for each token would slow the parser.
    #[cold]
    pub fn problem(&self) -> Problem {
        let start = self.scanner.span().start;
        let rest = self.scanner.source().get(start..).unwrap_or_default();
        let first = rest.chars().next().unwrap_or_default();
        let span = Span::new(start as u32, (start + first.len_utf8()) as u32);
        let fatal = |what: &str| Problem::fatal(span, format!("Parsing error: {what}"));
        match first {
            _ if self.depth > limits::NESTING => {
                Problem::fatal(span, format!("Brackets nest more than {} deep", limits::NESTING))
            }
            '"' => fatal("the string does not end on this line"),
            '/' => fatal("the comment never ends").hint("close it with `*/`"),
            '#' => fatal("unexpected character `#`")
                .hint("there is no preprocessor: run `cpp` first, and write comments with `//`"),
            _ if rest.starts_with("\x7fELF") => fatal("this is an ELF file, not PTX text"),
            _ if first.is_ascii_graphic() => fatal(&format!("unexpected character `{first}`")),
            _ => fatal(&format!("unexpected character U+{:04X}", u32::from(first))),
        }
    }
}

impl Iterator for Tokens<'_> {
    type Item = (u32, Token, u32);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut token = self.scanner.next()?.unwrap_or(Token::Invalid);
        match token {
            Token::OpenBrace | Token::OpenParen | Token::OpenBracket => {
                self.depth += 1;
                if self.depth > limits::NESTING {
                    token = Token::Invalid;
                }
            }
            Token::CloseBrace | Token::CloseParen | Token::CloseBracket => {
                self.depth = self.depth.saturating_sub(1)
            }
            _ => {}
        }
        Some((self.scanner.span().start as u32, token, self.scanner.span().end as u32))
    }
}
