//! Sizes in bytes on the command line.

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let units = [('K', 10), ('M', 20), ('G', 30)];
    let unit = units
        .iter()
        .find_map(|&(unit, bits)| Some((text.strip_suffix([unit, unit.to_ascii_lowercase()])?, bits)));
    let (digits, bits) = unit.unwrap_or((text, 0));
    let size = digits.parse::<u64>().ok().and_then(|number| number.checked_mul(1 << bits));
    size.ok_or("give a whole number of bytes, which may end in K, M or G")
}
