//! Reads `links.txt`: statements from which to build every pair of a writer and a reader.

use sass::Target;

const LINKS: &str = include_str!("links.txt");
const OPERANDS: [char; 3] = ['X', 'Y', 'Z'];

/// What follows the name of a kernel. It loads all that the statements read from the thread's 64 bytes.
pub const PROLOGUE: &str = "(.param .u64 data) { .local .align 8 .b8 frame[64];
    .reg .b32 v, t, t1, t2, u, a, b, c<6>; .reg .b64 x, y, own, w<2>; .reg .b16 g, h; .reg .pred p, q, k;
    ld.param.u64 own, [data]; mov.u32 v, %tid.x; mad.wide.u32 own, v, 64, own; ld.global.v4.u32 {v, a, b, u}, [own];
    ld.global.v4.u32 {c0, c1, c2, c3}, [own+16]; ld.global.v2.u32 {c4, c5}, [own+32];
    ld.global.v2.u64 {w0, w1}, [own+48]; setp.lt.u32 k, a, b;\n";

/// A statement that takes `v`, and those that can take its result and turn it into a new `v`.
pub struct Writer {
    pub text: String,
    pub readers: Vec<String>,
}

fn statements(kind: &'static str, target: Target) -> impl Iterator<Item = &'static str> {
    LINKS.lines().filter_map(move |line| {
        let (oldest, text) = line.strip_prefix(kind)?.trim_start().split_once(' ')?;
        (oldest.parse::<u32>().ok()? <= target.sm()).then_some(text)
    })
}

/// With `v` for one operand. Neighbours take their other operands from different `sides`, so that they do not fold.
fn fill(template: &str, chained: char, side: usize) -> String {
    let text = template.replace(chained, "v").replace('W', &format!("w{side}"));
    let others = OPERANDS.into_iter().zip(3 * side..);
    others.fold(text, |text, (operand, number)| text.replace(operand, &format!("c{number}")))
}

fn variants(template: &str) -> impl Iterator<Item = String> {
    OPERANDS
        .into_iter()
        .filter(|&operand| template.contains(operand))
        .map(|operand| fill(template, operand, 1))
}

/// Of the lines of the file that `admits` takes.
pub fn writers(target: Target, admits: fn(&str) -> bool) -> Vec<Writer> {
    let of = |kind| statements(kind, target).filter(|text| admits(text));
    let tests = of("test").flat_map(variants).map(|test| test + " selp.b32 v, a, b, p;");
    let readers: Vec<String> = of("value").chain(of("sink")).flat_map(variants).chain(tests).collect();
    let choices: Vec<String> = of("choice").map(|choice| fill(choice, 'X', 1)).collect();
    let writers = of("value").map(|value| (value, &readers)).chain(of("test").map(|test| (test, &choices)));
    writers.map(|(text, readers)| Writer { text: fill(text, 'X', 0), readers: readers.clone() }).collect()
}
