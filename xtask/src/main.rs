//! Development tasks of warpas.

fn main() {}
