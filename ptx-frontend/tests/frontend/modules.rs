//! Declarations, initial data, and the leniencies of the input.

use crate::{HEADER, kernel, module, try_module};
use ir::{Linkage, Symbol};

fn initial_bytes(declaration: &str) -> (u64, Vec<u8>) {
    let variable = module(declaration).variables.values().last().cloned().unwrap();
    (variable.size, variable.init.unwrap())
}

#[test]
fn constant_expressions_follow_the_precedence_of_c() {
    let cases: [(&str, i64); 9] = [
        ("1 + 2 * 3 - 4", 3),
        ("10 - 3 - 2", 5),
        ("1 << 2 + 1 | 1", 9),
        ("-8 >> 1", -4),
        ("(.u64)-8 >> 60", 15),
        ("-1 < 0U", 0),
        ("1 < 2 && 2.5 > 2.0 ? WARP_SZ : 7", 32),
        ("0x10 + 010 + 0b11 + 7 % 4", 30),
        ("~0 ^ !0", -2),
    ];
    for (expression, value) in cases {
        assert_eq!(
            initial_bytes(&format!(".global .s64 v = {expression};")).1,
            value.to_le_bytes(),
            "{expression}"
        );
    }
}

#[test]
fn short_rows_are_packed_and_open_arrays_are_sized() {
    assert_eq!(initial_bytes(".const .u8 grid[][3] = {{1}, {2, 3}};"), (6, vec![1, 2, 3]));
    assert_eq!(
        initial_bytes(".global .v2 .u16 pairs[2] = {{1, 2}, {3, 4}};"),
        (8, vec![1, 0, 2, 0, 3, 0, 4, 0])
    );
    assert_eq!(initial_bytes(".global .f32 half = 0.5;").1, 0.5f32.to_le_bytes());
}

#[test]
fn addresses_in_initial_data() {
    let module = module(".const .u32 table[4]; .global .u8 bytes[2] = {7, 0xFF00(generic(table) + 8)};");
    let [address] = &module.variables.values().last().unwrap().addresses[..] else { panic!() };
    assert_eq!((address.offset, address.addend, address.generic, address.bytes.clone()), (1, 8, true, 1..2));
    assert_eq!(address.symbol, Symbol::Variable(module.variables.keys().next().unwrap()));
}

#[test]
fn marks_line_ends_and_comments_change_nothing() {
    let clean = format!("{HEADER}{}", kernel("st.global.u32 [%rd0], 1;"));
    let spaced = clean.replace("st.global.u32", "st .global /* é */ .u32");
    let untidy = format!("\u{feff}// größer\n{}\0", spaced.replace('\n', "\r\n"));
    assert_eq!(try_module(&[&untidy]).unwrap().to_string(), try_module(&[&clean]).unwrap().to_string());
}

#[test]
fn sources_merge() {
    let caller = format!("{HEADER}.extern .func f(); .extern .global .u32 g; .entry k() {{ call f; }}");
    let callee = format!("{HEADER}.visible .global .u32 g = 1; .visible .func f() {{ ret; }}");
    let module = try_module(&[&caller, &callee]).unwrap();
    assert!(module.functions.len() == 2 && module.functions.values().all(|function| function.is_defined()));
    assert_eq!(
        module.variables.values().map(|variable| variable.linkage).collect::<Vec<_>>(),
        [Linkage::Visible]
    );
    let duplicate = &try_module(&[&callee, &callee]).unwrap_err()[1];
    assert_eq!((duplicate.source, &*duplicate.message), (1, "Duplicate definition of function 'f'"));
}

#[test]
fn a_call_to_an_alias_reaches_the_aliasee() {
    let module =
        module(".func real() { ret; } .func other(); .entry k() { call other; } .alias other, real;");
    let site = module.functions.values().last().unwrap().calls.values().next().unwrap();
    assert_eq!(site.callee, ir::Callee::Direct(module.functions.keys().next().unwrap()));
}

#[test]
fn a_huge_range_costs_nothing() {
    let module =
        module(&kernel(".reg .b32 %x<4000000000>; mov.b32 %x3999999999, 5; st.u32 [%rd0], %x3999999999;"));
    assert!(module.to_string().contains("5:b32"));
}

#[test]
fn debug_directives_give_lines() {
    let body = ".loc 1 5 3\n.loc 1 9 1, function_name $L__name + 2, inlined_at 1 5 3\nret;";
    let section = ".section .debug_str { $L__name: .b8 102, 0\n.b32 .debug_info + 4\n.b64 a - b }";
    let debug = module(&format!(".file 1 \"a.cu\", 0, 0\n{}{section}", kernel(body))).debug;
    assert_eq!(debug.lines.iter().map(|each| each.line).collect::<Vec<_>>(), [5, 9]);
    assert_eq!(debug.files[0].path, "a.cu");
    assert_eq!(debug.lines[1].inlined, Some(ir::Inlined { call: 0, name: 2 }));
    assert!(debug.strings.starts_with(b"f\0"));
}

#[test]
fn nounroll_covers_a_block_a_function_or_the_rest_of_the_module() {
    let marked = |text: &str| {
        let module = module(&text.replace("LOOP", "again: bra again;"));
        module.functions.values().next().unwrap().body.blocks.values().filter(|block| block.no_unroll).count()
    };
    assert_eq!(marked(".entry k() .pragma \"other\"; { LOOP }"), 0);
    assert_eq!(marked(".entry k() { again: .pragma \"nounroll\"; bra again; }"), 1);
    assert_eq!(marked(".entry k() .pragma \"nounroll\"; { LOOP }"), 2);
    assert_eq!(marked(".pragma \"nounroll\"; .entry k() { LOOP }"), 2);
}

#[test]
fn ranges_in_memory_have_a_limit() {
    let errors = try_module(&[&format!("{HEADER}.global .u32 g<4000000000>;")]).unwrap_err();
    assert!(errors[0].message.starts_with("Ranges declare more than"), "{errors:?}");
}

#[test]
fn a_pragma_acts_warns_or_is_refused() {
    let text = |pragma: &str| format!("{HEADER}.func f() {{ .pragma \"{pragma}\"; ret; }}");
    let translated = |pragma| warpas_ptx_frontend::translate(&[&text(pragma)], &crate::OPTIONS);
    let acts = translated("noinline").unwrap();
    assert!(acts.warnings.is_empty() && acts.module.functions.values().all(|function| function.no_inline));
    assert_eq!(translated("fast").unwrap().warnings[0].message, "Unknown pragma 'fast'. Ignoring pragma");
    assert_eq!(
        translated("retaddr_reg 8").unwrap_err()[0].message,
        "Pragma 'retaddr_reg 8' is not supported"
    );
}
