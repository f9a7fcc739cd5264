//! `disasm --editable` and `asm`.

use cubin::Cubin;
use sass::{Flags, Op};

use crate::support::*;

/// A text of version 1, written by hand: it stores 1 + 2 + ... + 10.
const SUM: &str = "\
.editable 1
.target sm_90
.kernel sum
.parameter_base 0x210
.parameter offset=0 size=8
.bank0
    .zero 0x218
.code
    ULDC.64 UR4, c[0x0][0x208]
    LDC.64 R2, c[0x0][0x210]
    MOV R0, 10
    MOV R4, RZ
again: IADD3 R4,R4,R0,RZ    // line 13
    IADD3 R0, R0, -1, RZ
    ISETP.NE.AND P0, PT, R0, RZ, PT
    @P0 BRA again;
    STG.E desc[UR4][R2.64], R4
    EXIT
.end
";
const SUM_LAUNCH: &str = r#"{"entry": "sum", "grid": 1, "block": 1, "params": [{"buffer": 0}],
    "buffers": [{"type": "u32", "count": 1, "expect": 55}]}"#;

/// Calls by name and through pointers in data, a jump table with a repeated target, and a call into the driver.
const CALLS: &str = "
.extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 values);
.global .b8 greeting[3] = {104, 105, 0};
.func (.param .b32 r) triple(.param .b32 x)
{ .reg .b32 %x; ld.param.b32 %x, [x]; mul.lo.u32 %x, %x, 3; st.param.b32 [r], %x; ret; }
.func (.param .b32 r) square(.param .b32 x)
{ .reg .b32 %x; ld.param.b32 %x, [x]; mul.lo.u32 %x, %x, %x; st.param.b32 [r], %x; ret; }
.global .u64 table[2] = {triple, square};
.visible .entry k(.param .u64 p) {
    .reg .b32 %t, %x, %i; .reg .b64 %a, %f, %o; .reg .pred %p;
    mov.u32 %t, %tid.x; and.b32 %i, %t, 1; mov.u64 %f, table; mad.wide.u32 %f, %i, 8, %f; ld.global.u64 %f, [%f];
    { .param .b32 x; .param .b32 r; shape: .callprototype (.param .b32 _) _ (.param .b32 _);
      st.param.b32 [x], %t; call (r), %f, (x), shape; ld.param.b32 %x, [r]; }
    arms: .branchtargets a, b, c, a, d, e;
    brx.idx %t, arms;
a:  add.u32 %x, %x, 100; bra done;
b:  { .param .b64 f; .param .b64 v; .param .b32 r; cvta.global.u64 %o, greeting;
      st.param.b64 [f], %o; st.param.b64 [v], 0; call (r), vprintf, (f, v); } bra done;
c:  { .param .b32 x; .param .b32 r; st.param.b32 [x], %x; call (r), triple, (x); ld.param.b32 %x, [r]; } bra done;
d:  xor.b32 %x, %x, 1; bra done;
e:  shl.b32 %x, %x, 1;
done: ld.param.u64 %a, [p]; mad.wide.u32 %a, %t, 4, %a; st.u32 [%a], %x; ret;
}";
const CALLS_LAUNCH: &str = r#"{"entry": "k", "grid": 1, "block": 6, "params": [{"buffer": 0}], "prints": ["hi"],
    "buffers": [{"type": "u32", "count": 6, "expect": [100, 1, 18, 109, 13, 50]}]}"#;

impl Folder {
    fn asm(&self, text: impl AsRef<[u8]>) -> Outcome {
        self.write("in.sass", text);
        self.run(TOOLS, "asm in.sass -o edited.cubin")
    }

    fn editable(&self, cubin: &str) -> String {
        self.run(TOOLS, &format!("disasm --editable {cubin}")).exits(0).text()
    }

    #[track_caller]
    fn assert_right(&self, cubin: &str, launch: &str) {
        self.write("launch.json", launch);
        self.run(TOOLS, &format!("run launch.json --cubin {cubin}")).exits(0).prints("the results match");
    }

    #[track_caller]
    fn assert_refuses(&self, text: &str, words: &str) -> Outcome {
        let _ = std::fs::remove_file(self.path("edited.cubin"));
        let outcome = self.asm(text).exits(1).says(words);
        assert!(!self.path("edited.cubin").exists());
        outcome
    }
}

fn replaced(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?} in {text}");
    text.replacen(old, new, 1)
}

fn with_nops(text: &str) -> String {
    let is_free = |line: &str| line.starts_with("    [") && !line.contains("LEPC");
    text.lines().map(|line| format!("{}{line}\n", if is_free(line) { "    NOP\n" } else { "" })).collect()
}

#[test]
fn a_kernel_written_by_hand_runs_however_it_is_saved() {
    let folder = Folder::new();
    folder.asm(SUM).said_nothing();
    folder.assert_right("edited.cubin", SUM_LAUNCH);
    let (bytes, kernel) = (folder.read("edited.cubin"), &folder.cubin("edited.cubin").functions[0]);
    assert_eq!((kernel.registers, &kernel.exit_offsets[..]), (7, &[0x90][..]));
    let line_ends = ["\r\n", "\r"].map(|end| SUM.replace('\n', end).replace("    ", "\t").into_bytes());
    for saved in with_byte_order_marks(SUM).into_iter().chain(line_ends) {
        folder.asm(saved).said_nothing();
        assert!(folder.read("edited.cubin") == bytes);
    }
    folder.run(TOOLS, "asm in.sass -o ./in.sass").fails("would replace its own text");
    folder.run(TOOLS, "asm edited.cubin -o other.cubin").fails("is not text");
}

#[test]
fn mistakes_are_shown_with_their_line() {
    let folder = Folder::new();
    for (old, new, words) in [
        (".editable 1", ".editable 2", "in.sass:1: error: the text has version 2"),
        ("IADD3 R4,", "IADD4 R4,", "in.sass:13: error: there is no such operation\n    13 | again: IADD4"),
        ("BRA again", "BRA agian", "in.sass:16: error: this function has no label `agian`"),
        ("BRA again", "BRA 0x40", "in.sass:16: error: a place in the code must be a label"),
        ("MOV R4, RZ", "again: MOV R4, RZ", "in.sass:13: error: the label `again` is defined already"),
        ("MOV R4, RZ", "MOV R253, RZ", "in.sass:12: error: the function needs 256 registers"),
        ("MOV R4, RZ", "IADD3 R1, R1, -0x10, RZ", "in.sass:12: error: this takes more stack"),
        ("MOV R4, RZ", "MOV R4, RZ ; the sum", "`the` is no mark"),
        (".zero 0x218", ".zero 0x7fffffff", "in.sass:7: error: a module may have at most"),
        ("    EXIT\n.end\n", "    EXIT\n", "with no `.end`"),
        ("    EXIT\n", "", "in.sass:17: error: control runs past the last instruction"),
    ] {
        folder.assert_refuses(&replaced(SUM, old, new), words);
    }
}

#[test]
fn a_hazard_shows_both_lines_and_is_written_only_on_request() {
    let folder = Folder::new();
    folder.asm(SUM).said_nothing();
    let text = folder.editable("edited.cubin");
    let hasty = replaced(&text, "Y:S13] ISETP", "-:S02] ISETP");
    folder.assert_refuses(&hasty, "missing stall: P0").says("S02] ISETP.NE").says("@P0 BRA .L1");
    folder.run(TOOLS, "asm in.sass -o edited.cubin --allow-hazards").exits(0).says("note: missing stall");
    folder.run(TOOLS, "check edited.cubin").exits(1);

    // One line without fields lets the others grow, and none shrink.
    let mixed =
        replaced(&replaced(&hasty, "] MOV R4, RZ", "] MOV R4, RZ\nNOP"), "-:S05] EXIT", "-:S09] EXIT");
    folder.asm(mixed).said_nothing();
    let stalls: Vec<_> =
        instructions(&folder.cubin("edited.cubin")).iter().map(|it| (it.op, it.control.stall)).collect();
    assert!(stalls.contains(&(Op::ISETP, 13)) && stalls.contains(&(Op::EXIT, 9)), "{stalls:?}");
}

#[test]
fn counts_follow_an_edit_both_ways() {
    let folder = Folder::new();
    folder
        .asm(SUM.replace("R4,", "R40,").replace(", R4\n", ", R40\nBAR.SYNC 0x3\n").replace("UR40", "UR4"))
        .said_nothing();
    let counts = |cubin: Cubin| (cubin.functions[0].registers, cubin.functions[0].barriers);
    assert_eq!(counts(folder.cubin("edited.cubin")), (43, 4));
    folder
        .asm(folder.editable("edited.cubin").replace("R40", "R6").replace("SYNC 0x3", "SYNC 0x0"))
        .said_nothing();
    assert_eq!(counts(folder.cubin("edited.cubin")), (9, 1));
    folder.assert_right("edited.cubin", SUM_LAUNCH);
}

#[test]
fn calls_and_tables_follow_an_edit_in_programs_and_objects() {
    with_both(|folder| {
        for target in ["sm_75", "sm_89", "sm_90"] {
            let ptx = HEADER.to_owned() + CALLS;
            folder.compile(&ptx, &format!("-arch={target}"));
            let mut cubin = "out.cubin";
            for _ in 0..2 {
                folder.asm(with_nops(&folder.editable(cubin))).exits(0);
                cubin = "edited.cubin";
                folder.assert_right(cubin, CALLS_LAUNCH);
            }

            let old = folder.compile(&ptx, &format!("-arch={target} -c"));
            folder.asm(with_nops(&folder.editable("out.cubin"))).said_nothing();
            let new = folder.cubin("edited.cubin");
            for (old, new) in old.functions.iter().zip(&new.functions) {
                assert_eq!(old.code.relocations.len(), new.code.relocations.len());
                assert!(
                    old.code
                        .relocations
                        .iter()
                        .zip(&new.code.relocations)
                        .all(|(old, new)| old.offset < new.offset)
                );
            }
            if let Some(nvlink) = nvidia("nvlink") {
                folder.run(nvlink, &format!("-arch={target} edited.cubin -o linked.cubin")).exits(0);
                folder.assert_right("linked.cubin", CALLS_LAUNCH);
            }
        }
    });
}

#[test]
fn what_cannot_follow_an_edit_is_dropped_with_a_note_or_refused() {
    let folder = Folder::new();
    folder.assemble("-arch=sm_90 -lineinfo k.ptx -o k.cubin").said_nothing();
    let text = folder.editable("k.cubin");
    folder.asm(replaced(&text, ":S05] EXIT", ":S06] EXIT")).said_nothing();
    assert_eq!(folder.cubin("edited.cubin").debug_sections, folder.cubin("k.cubin").debug_sections);
    folder.asm(with_nops(&text)).exits(0).says("line tables and debug information are dropped");
    assert_eq!(folder.cubin("edited.cubin").debug_sections.len(), 1);

    let unknown = replaced(&text, ".code", ".attribute 0x7f words 0x10\n.code");
    folder.asm(with_nops(&unknown)).exits(0).says("attribute 0x7f may hold offsets");
    folder.assert_refuses(&with_nops(&replaced(&text, ".code", ".fixed\n.code")), "is `.fixed`");

    let marked = replaced(SUM, "MOV R4, RZ", "MOV R4, RZ ; warp_wide ; unused_bytes 0xf for=0x1");
    folder
        .asm(marked)
        .exits(0)
        .says("in.sass:12: note: the instruction has changed, so its mark `unused_bytes`");
    let attributes = &folder.cubin("edited.cubin").functions[0].other_attributes;
    assert_eq!(attributes.iter().map(|it| (it.id, it.words())).collect::<Vec<_>>(), [(0x31, &[0x30][..])]);
}

#[test]
fn a_register_that_changes_is_not_kept_for_reuse() {
    let folder = Folder::new();
    let keeps = |between: &str| {
        let code = format!(
            "[B------:R-:W-:-:S04] IADD3 R5, R0.reuse, R4, RZ\n{between}\nIADD3 R6, R0, R4, RZ\nEXIT"
        );
        let outcome = folder.asm(replaced(SUM, "EXIT", &code)).exits(0);
        let is_kept = instructions(&folder.cubin("edited.cubin"))
            .iter()
            .any(|it| it.src(0).flags.contains(Flags::REUSE));
        assert_eq!(outcome.stderr.contains("R0 is no longer kept for reuse"), !is_kept);
        is_kept
    };
    assert!(keeps("") && !keeps("MOV R0, 0x1"));
}

#[test]
fn an_unknown_word_comes_back_and_forbids_edits() {
    let folder = Folder::new();
    folder.asm(SUM).said_nothing();
    let mut cubin = folder.cubin("edited.cubin");
    cubin.functions[0].code.bytes[0x30..0x32].copy_from_slice(&[0xff, 0x7f]);
    folder.write("odd.cubin", cubin.write().unwrap());
    let text = folder.editable("odd.cubin");
    folder.asm(&text).exits(0).says("cannot be checked for hazards");
    assert_eq!(folder.cubin("edited.cubin"), cubin);
    folder.assert_refuses(&replaced(&text, "MOV R0, 0xa", "MOV R0, 0xb"), "is `.fixed`");
}
