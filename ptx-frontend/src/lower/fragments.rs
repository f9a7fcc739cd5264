//! How many registers each thread holds of a matrix.

use crate::isa::{Form, Type};

/// The number and the type of the registers of operand `role`: `A` to `D` of an MMA, `F` of `wmma.load` and
/// `wmma.store`, `X` of `ldmatrix` and `stmatrix`.
pub(super) fn fragment(form: &Form, role: char) -> (u32, Type) {
    let role = match role {
        'X' => return (form.pick(&[("x2", 2), ("x4", 4)]).unwrap_or(1), Type::B32),
        'F' => form.pick(&[("a", 'A'), ("b", 'B')]).unwrap_or('C'),
        role => role,
    };
    let [rows, columns, depth] = form.words.iter().find_map(|word| shape(word)).unwrap_or_default();
    let widths: smallvec::SmallVec<[u32; 4]> =
        form.words.iter().filter_map(|word| element_bits(word)).collect();
    let bits = match (role, &widths[..]) {
        (_, &[only]) => only,
        // The f16 form of `wmma.mma` names the types of D and C alone.
        ('A' | 'B', &[_, _]) => 16,
        ('A' | 'B', _) => widths[1],
        ('C', _) => widths[widths.len() - 1],
        _ => widths[0],
    };
    let elements = match role {
        'A' if form.has("sp") || form.has("sp::ordered_metadata") => rows * depth / 2,
        'A' => rows * depth,
        'B' => columns * depth,
        _ => rows * columns,
    };
    let threads = match form.opcode() {
        "wgmma" => 128,
        "wmma" if matches!(role, 'A' | 'B') && bits == 16 && !form.has("bf16") => return (8, Type::B32),
        // A warp does four such MMAs at once.
        "mma" if form.has("m8n8k4") && bits < 64 => 8,
        _ => 32,
    };
    ((elements * bits).div_ceil(threads * bits.max(32)), Type::Bits(bits.max(32) as u8))
}

fn shape(word: &str) -> Option<[u32; 3]> {
    let mut numbers = word.strip_prefix('m')?.split(['n', 'k']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

fn element_bits(word: &str) -> Option<u32> {
    match word {
        "b1" => Some(1),
        "s4" | "u4" => Some(4),
        "e4m3" | "e5m2" => Some(8),
        _ => Type::named(word).map(Type::bits),
    }
}
