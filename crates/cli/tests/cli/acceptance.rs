//! warpas and ptxas take and refuse the same PTX. The header of `acceptance.txt` describes its notation.

use crate::support::*;

const REGISTERS: &str = ".reg .pred p, q; .reg .b8 b; .reg .b16 h; .reg .b32 r, s; .reg .u32 u; .reg .f32 f; \
    .reg .f64 w; .reg .f16 x; .reg .b64 d, e;";

#[test]
fn each_module_gets_its_verdict_from_both_assemblers() {
    with_both(|folder| {
        let (mut header, mut wrong) = (String::new(), Vec::new());
        for line in include_str!("acceptance.txt").lines().filter(|line| line.starts_with(['@', '+', '-'])) {
            let (mark, text) = line.split_at(1);
            if mark == "@" {
                header = text.into();
                continue;
            }
            let items = match text.split_once(" > ") {
                Some((items, code)) => format!("{items} .entry k(.param .u64 a) {{ {REGISTERS} {code} }}"),
                None => text.into(),
            };
            folder.write("in.ptx", format!("{header}\n{}\n", items.replace("\\n", "\n")));
            let outcome = folder.assemble("-arch=sm_90a -O1 in.ptx");
            // A crash is no refusal.
            if outcome.code != Some(if mark == "+" { 0 } else { 255 }) || outcome.stderr.contains("nternal") {
                wrong.push(format!("{line}\n{}", outcome.stderr));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.concat());
    });
}
