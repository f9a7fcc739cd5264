//! Chains of dependent statements, in which ptxas has nothing to put between a writer and its reader.
//!
//! Each stall there is the least that it allows for that exact pair.

use std::fmt::Write;

use sass::Target;

const LINKS: &str = include_str!("links.txt");
const OPERANDS: [char; 3] = ['X', 'Y', 'Z'];

const PROLOGUE: &str = "(.param .u64 data) { .local .align 8 .b8 frame[64];
    .reg .b32 v, t, t1, t2, u, a, b, c<6>; .reg .b64 x, y, own, w<2>; .reg .b16 g, h; .reg .pred p, q, k;
    ld.param.u64 own, [data]; mov.u32 v, %tid.x; mad.wide.u32 own, v, 64, own; ld.global.v4.u32 {v, a, b, u}, [own];
    ld.global.v4.u32 {c0, c1, c2, c3}, [own+16]; ld.global.v2.u32 {c4, c5}, [own+32];
    ld.global.v2.u64 {w0, w1}, [own+48]; setp.lt.u32 k, a, b;\n";
const EPILOGUE: &str = "st.global.v2.u32 [own], {v, u};\n}\n";

/// Writes a predicate that the statement after it does not name, and starts the longer path, so that it comes first.
/// ptxas puts the statement right behind it, unless that has [an implicit operand](super::implicit).
const BYSTANDER: &str = "setp.lt.u32 s, v, c3; @s ld.volatile.shared.u32 n, [u];";
const BYSTANDERS: usize = 80;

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

/// A module for each writer, so that they assemble in parallel.
pub fn modules(target: Target) -> Vec<String> {
    let of = |kind| statements(kind, target);
    let tests = of("test").flat_map(variants).map(|test| test + " selp.b32 v, a, b, p;");
    let readers: Vec<String> = of("value").chain(of("sink")).flat_map(variants).chain(tests).collect();
    let choices: Vec<String> = of("choice").map(|choice| fill(choice, 'X', 1)).collect();
    let writers = of("value").map(|value| (value, &readers)).chain(of("test").map(|test| (test, &choices)));
    let module = |(writer, readers): (&str, &Vec<String>)| {
        let mut text = format!(".version 9.0\n.target {target}\n.address_size 64\n.entry chain{PROLOGUE}");
        for reader in readers {
            let _ = writeln!(text, "{} {reader}", fill(writer, 'X', 0));
        }
        let _ = write!(text, "{EPILOGUE}.entry beside{PROLOGUE}.reg .pred s; .reg .b32 n;");
        for _ in 0..BYSTANDERS {
            let _ = writeln!(text, "{BYSTANDER} {} xor.b32 v, v, n;", fill(writer, 'X', 0));
        }
        text + EPILOGUE
    };
    writers.map(module).collect()
}
