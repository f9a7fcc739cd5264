//! Text to syntax trees, one top-level item at a time, so that memory follows the largest function
//! and not the module.

mod builder;
pub(crate) mod constant;
pub(crate) mod lexer;
pub(crate) mod tree;

// `cargo xtask grammar` writes it from grammar.lalrpop, which spares each user's build the generator.
#[rustfmt::skip]
#[allow(clippy::all, private_interfaces, unfulfilled_lint_expectations, unused)]
mod grammar;

use crate::diagnostic::{Checked, Problem, Span, near_miss};
use lalrpop_util::ParseError;
use lexer::Token;

/// Gives each item to `sink` as soon as it ends. Stops at a syntax error, or when `sink` fails.
pub(crate) fn parse(source: &str, sink: builder::Sink) -> Checked {
    let mut builder = builder::Builder::new(source, sink);
    let mut tokens = lexer::Tokens::new(source);
    grammar::ModuleParser::new().parse(&mut builder, &mut tokens).map_err(|error| match error {
        ParseError::User { error } => error,
        ParseError::UnrecognizedToken { token: (_, Token::Invalid, _), .. } => tokens.problem(),
        ParseError::UnrecognizedToken { token: (start, token, end), expected } => {
            unexpected_token(source, token, Span::new(start, end), &expected)
        }
        ParseError::ExtraToken { token: (start, token, end) } => {
            unexpected_token(source, token, Span::new(start, end), &[])
        }
        ParseError::UnrecognizedEof { location, expected } => {
            Problem::fatal(Span::new(location, location), "Parsing error: unexpected end of file")
                .hint(if expects(&expected, "}") { "a `}` is missing".into() } else { describe(&expected) })
        }
        ParseError::InvalidToken { location } => {
            Problem::fatal(Span::new(location, location), "Parsing error")
        }
    })
}

const DIRECTIVES: &str = ".version .target .address_size .entry .func .visible .extern .weak .common .reg .param \
    .global .const .shared .local .alias .pragma .file .loc .section .branchtargets .calltargets .callprototype";

fn unexpected_token(source: &str, token: Token, span: Span, expected: &[String]) -> Problem {
    let text = span.text(source);
    let problem = Problem::fatal(span, format!("Parsing error near '{text}': syntax error"));
    let before = &source[..span.start as usize];
    let starts_line = before.rsplit('\n').next().is_some_and(|line| line.trim().is_empty());
    let directive = match token {
        Token::DotWord => near_miss(text, DIRECTIVES.split(' ')),
        Token::Word => DIRECTIVES.split(' ').find(|directive| directive[1..] == *text),
        _ => None,
    };
    problem.hint(match directive {
        _ if starts_line && expects(expected, ";") && expects(expected, ",") => {
            "the statement before this one lacks its `;`".into()
        }
        Some(directive) => format!("did you mean `{directive}`?"),
        None if token == Token::Minus && expects(expected, "+") => "a negative offset is written `+-`".into(),
        None if token == Token::Word && before.trim_end().ends_with('+') => {
            "an offset must be a constant: add the registers with `add` first".into()
        }
        None if token == Token::Word && expects(expected, ",") => "a `,` is missing before this".into(),
        None => describe(expected),
    })
}

fn expects(expected: &[String], token: &str) -> bool {
    expected.iter().any(|quoted| quoted.trim_matches('"') == token)
}

fn describe(expected: &[String]) -> String {
    if expects(expected, ".entry") {
        return "expected a directive, such as `.entry`".into();
    } else if expects(expected, ".loc") {
        return "expected an instruction, a label or a declaration".into();
    } else if expects(expected, "~") {
        return format!("expected {}", if expects(expected, "word") { "an operand" } else { "a constant" });
    }
    let in_expression = expects(expected, "operator");
    let names: Vec<String> = expected
        .iter()
        .filter_map(|quoted| match quoted.trim_matches('"') {
            "operator" | "+" | "-" | "<" | ">" | "|" | "?" if in_expression => None,
            "word" => Some("a name".into()),
            ".word" => Some("a type or a modifier".into()),
            "space" => Some("a state space".into()),
            "linkage" | ".language" => None,
            kind @ ("number" | "string") => Some(format!("a {kind}")),
            token => Some(format!("`{token}`")),
        })
        .collect();
    format!("expected {}", names.join(" or "))
}

/// The opcode and the modifiers, without their dots, of a mnemonic that has gaps in it.
pub(crate) fn words_of(mnemonic: &str) -> impl Iterator<Item = &str> {
    lexer::Tokens::new(mnemonic)
        .flat_map(|(start, _, end)| Span::new(start, end).text(mnemonic).split('.'))
        .filter(|word| !word.is_empty())
}
