//! The record of each target, which `cargo xtask audit --record` writes.

use std::sync::OnceLock;

use sass::Target;

use super::record::Record;

/// The record that code for the target must follow, if it has one.
pub fn record_of(target: Target) -> Option<&'static Record> {
    static RECORDS: [OnceLock<Record>; Target::ALL.len()] = [const { OnceLock::new() }; Target::ALL.len()];
    let parse = |text| Record::parse(text).expect("a test parses each record");
    text_of(target).map(|text| RECORDS[target as usize].get_or_init(|| parse(text)))
}

fn text_of(target: Target) -> Option<&'static str> {
    match target {
        Target::Sm75 => Some(include_str!("sm_75.txt")),
        Target::Sm80 => Some(include_str!("sm_80.txt")),
        // ptxas gives both the same code.
        Target::Sm86 | Target::Sm88 => Some(include_str!("sm_86.txt")),
        Target::Sm87 => Some(include_str!("sm_87.txt")),
        Target::Sm89 => Some(include_str!("sm_89.txt")),
        // Hardware has tested their classes.
        Target::Sm90 | Target::Sm90a => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_parses_and_prints_as_it_is_stored() {
        for text in Target::ALL.into_iter().filter_map(text_of) {
            assert!(Record::parse(text).unwrap().to_string() == text);
        }
    }
}
