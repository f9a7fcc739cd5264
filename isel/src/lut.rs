//! Truth tables of three inputs, as `LOP3` and `PLOP3` take them.

/// The tables of the inputs themselves; a function's table is that function of these.
pub(crate) const A: u8 = 0xf0;
pub(crate) const B: u8 = 0xcc;
pub(crate) const C: u8 = 0xaa;
pub(crate) const INPUTS: [u8; 3] = [A, B, C];

/// `B` where `A` is set, else `C`.
pub(crate) const CHOOSE: u8 = (A & B) | (!A & C);

/// The table of `table` applied to three functions.
pub(crate) fn compose(table: u8, inputs: [u8; 3]) -> u8 {
    let [a, b, c] = inputs;
    let choose = |on: u8, set: u8, clear: u8| (on & set) | (!on & clear);
    let row = |index: u8| 0u8.wrapping_sub(table >> index & 1);
    let by_c = |index: u8| choose(c, row(index + 1), row(index));
    choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)))
}

/// The table with one input replaced by a function of the others.
pub(crate) fn substitute(table: u8, input: usize, function: u8) -> u8 {
    let mut inputs = INPUTS;
    inputs[input] = function;
    compose(table, inputs)
}

pub(crate) fn depends_on(table: u8, input: usize) -> bool {
    substitute(table, input, 0) != table
}

/// The table to use once two inputs have changed places.
pub(crate) fn swap(table: u8, first: usize, second: usize) -> u8 {
    let mut inputs = INPUTS;
    inputs.swap(first, second);
    compose(table, inputs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_compose_like_the_functions_they_stand_for() {
        assert_eq!(compose(CHOOSE, [C, A ^ B, !A]), (C & (A ^ B)) | (!C & !A));
        assert_eq!(swap(A & !B, 0, 2), C & !B);
        assert!(depends_on(A | C, 2) && !depends_on(A | C, 1));
    }
}
