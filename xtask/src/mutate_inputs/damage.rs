//! The ways in which an input is damaged.

use fastrand::Rng;

const EDGE_NUMBERS: &[&str] = &[
    "0",
    "1",
    "-1",
    "2",
    "3",
    "7",
    "31",
    "32",
    "33",
    "64",
    "255",
    "256",
    "1024",
    "65535",
    "65536",
    "16777216",
    "2147483647",
    "-2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
];

pub const PTX_WORDS: &[&str] = &[
    "_",
    "{",
    "}",
    "(",
    ")",
    "[",
    "]",
    ",",
    ";",
    "|",
    "!",
    "-",
    "0f7fc00000",
    "0d7ff0000000000000",
    "1.5",
    "%tid.x",
    "%clock64",
    "ret;",
    "exit;",
    "trap;",
    "bar.sync 0;",
    ".v2",
    ".v4",
    ".sat",
    ".ftz",
    ".shared",
    ".local",
    ".param",
    ".const",
    ".global",
    ".volatile",
    ".b8",
    ".b16",
    ".s16",
    ".u64",
    ".f16",
    ".f64",
    ".pred",
    ".b128",
    ".extern",
];

pub const SASS_WORDS: &[&str] = &[
    "RZ",
    "R254",
    "URZ",
    "PT",
    "!",
    "-",
    "|",
    "[",
    "]",
    ",",
    ";",
    ":",
    "=",
    "\n",
    ".start",
    ".L1",
    ".reuse",
    ".64",
    "\n.code\n",
    "\n.tables\n",
    "\n.fixed\n",
    "\n.pin 0x40\n",
    "\n.subroutine f\n",
    "\n.raw 0x1\n",
    "\nNOP\n",
    "\nLEPC R20\n",
    "\n.function f\n",
    "\n.padding 0\n",
    " ; targets ",
    " ; system_call",
    " object",
];

pub const JSON_WORDS: &[&str] =
    &["null", "true", "[]", "{}", "\"\"", "\".\"", "1e308", "-0.5", "[[1]]", "\"f16\""];
pub const PROFILE_WORDS: &[&str] =
    &["kernel", "code", "set", "loop", "move", "#", "=", "+", "-", "true", "nan", "0.5"];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Names, modifiers and numbers, and each other character alone.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |next: char| next.is_alphanumeric() || "_$%".contains(next);
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let tail = &rest[first.len_utf8()..];
        let more = if is_word(first) || first == '.' {
            tail.find(|next| !is_word(next)).unwrap_or(tail.len())
        } else {
            0
        };
        let (token, after) = rest.split_at(first.len_utf8() + more);
        tokens.push(token);
        rest = after;
    }
    tokens
}

/// Tokens of one kind can often stand for each other, and then the damage gets past the first checks.
fn kind(token: &str) -> &str {
    match token.as_bytes()[0] {
        b'%' => token.trim_end_matches(|last: char| last.is_ascii_digit()),
        b'0'..=b'9' => "0",
        _ => token.get(..1).unwrap_or(token),
    }
}

/// `words` are of the text's language.
pub fn text(original: &str, words: &[&'static str], random: &mut Rng) -> Vec<u8> {
    let mut lines: Vec<&str> = original.lines().filter(|line| !line.trim().is_empty()).collect();
    for _ in 0..random.usize(..3) {
        let [from, to] = [(); 2].map(|()| random.usize(..lines.len()));
        match random.u8(..4) {
            0 if lines.len() > 1 => drop(lines.remove(from)),
            1 => lines.insert(to, lines[from]),
            2 => lines.swap(from, to),
            _ => {}
        }
    }
    let joined = lines.join("\n");
    let all = tokens(&joined);
    let (mut damaged, places) =
        (all.clone(), (0..all.len()).filter(|&at| !all[at].trim().is_empty()).collect::<Vec<_>>());
    for _ in 0..random.usize(1..4) {
        let at = pick(random, &places);
        damaged[at] = match random.u8(..16) {
            0 => "",
            1 => all[pick(random, &places)],
            2 | 3 => pick(random, words),
            4..=9 if matches!(kind(all[at]).as_bytes(), [b'0' | b'%', ..]) => pick(random, EDGE_NUMBERS),
            _ => (0..200)
                .map(|_| all[pick(random, &places)])
                .find(|other| kind(other) == kind(all[at]))
                .unwrap_or(all[at]),
        };
    }
    let damaged = damaged.concat().into_bytes();
    if random.u8(..16) == 0 { bytes(&damaged, random) } else { damaged }
}

pub fn bytes(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut damaged = original.to_vec();
    for _ in 0..random.usize(1..4) {
        // An ELF file has its tables at both ends.
        let (length, near_end) = (damaged.len(), random.usize(..=damaged.len().min(2048)));
        let anywhere = random.usize(..=length);
        let at = pick(random, &[near_end, length - near_end, anywhere]);
        let edge = pick(random, EDGE_NUMBERS).parse::<i128>().unwrap_or_default().to_le_bytes();
        let width = 1 << random.u8(..4);
        match (random.u8(..16), damaged.get_mut(at / width * width..at / width * width + width)) {
            (0, _) => damaged.truncate(at),
            (1..=7, Some(field)) => field.copy_from_slice(&edge[..width]),
            (_, Some(field)) => field[0] ^= 1 << random.u8(..8),
            _ => {}
        }
    }
    damaged
}
