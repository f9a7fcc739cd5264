//! Tests of the passes: text files with snapshots, and random programs run before and after each pass.

mod generate;
mod interpret;

use warpas_ir::passes::{self, Context, Pass, inline};
use warpas_ir::{Hardware, Settings, text, verify};

const HARDWARE: &Hardware = &Hardware {
    max_block_threads: 1024,
    max_block_size: [1024, 1024, 64],
    max_grid_size: [0x7fff_ffff, 0xffff, 0xffff],
    partitions_per_sm: 4,
    registers_per_lane: 512,
    min_registers: 24,
    max_registers: 255,
    gains_by_prefetch: true,
};

/// The passes under test, by the names that the cases use.
const PASSES: &[(&str, Pass)] = &[
    ("simplify", passes::simplify),
    ("promote", passes::promote_slots),
    ("untangle", passes::untangle_cycles),
    ("unroll-fully", passes::unroll_fully),
    ("promote-indexed", passes::promote_indexed_slots),
    ("refine", passes::refine),
    ("contract", passes::contract),
    ("if-convert", passes::convert_branches),
    ("number", passes::number_values),
    ("aggregate", passes::aggregate_atomics),
    ("hoist", passes::hoist_invariants),
    ("unroll", passes::unroll_partly),
    ("trips", passes::count_trips),
    ("forward", passes::forward_loads),
    ("vectorize", passes::vectorize),
    ("preload", passes::preload),
    ("prefetch", passes::prefetch),
    ("wide-multiply", passes::join_wide_multiplies),
];

/// `WARPAS_PROGRAMS` asks for a longer run.
#[test]
fn passes_keep_the_meaning_of_random_programs() {
    let count = std::env::var("WARPAS_PROGRAMS").map_or(1000, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut module = text::parse(&generate::program(seed)).unwrap();
        let context =
            Context { variables: &module.variables, settings: &Settings::default(), hardware: HARDWARE };
        let function = module.functions.values_mut().next().unwrap();
        let mut rng = fastrand::Rng::with_seed(seed);
        let inputs =
            [0, 1, 37, 1023].map(|thread| (thread, [(); 3].map(|()| generate::edge_value(&mut rng))));
        let outputs = |function: &_| inputs.map(|(thread, params)| interpret::run(function, thread, &params));
        let expected = outputs(function);
        for (name, pass) in PASSES.iter() {
            let before = function.clone();
            pass(function, &context);
            verify(function)
                .unwrap_or_else(|fault| panic!("seed {seed}, {name}: {fault}\n{before}\n{function}"));
            for ((got, wanted), input) in outputs(function).iter().zip(&expected).zip(inputs) {
                let wrong =
                    wanted.keys().chain(got.keys()).find(|address| got.get(address) != wanted.get(address));
                assert!(
                    wrong.is_none(),
                    "{before}\n{function}\nseed {seed}, {name}: {wrong:x?} on {input:x?}"
                );
            }
        }
    }
}

/// Each file in `cases` names its passes in its first line.
#[test]
fn cases_match_their_snapshots() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes/cases");
    let settings = Settings::default();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let source = std::fs::read_to_string(&path).unwrap();
        let mut module = text::parse(&source).unwrap();
        for name in source.lines().next().unwrap().strip_prefix("// passes: ").unwrap().split(' ') {
            if name == "inline" {
                inline(&mut module, |_| &settings, HARDWARE, false);
                continue;
            }
            let (_, pass) = PASSES.iter().find(|(known, _)| *known == name).unwrap();
            let context = Context { variables: &module.variables, settings: &settings, hardware: HARDWARE };
            for function in module.functions.values_mut() {
                pass(function, &context);
                verify(function).unwrap();
            }
        }
        // Reading numbers the values afresh, which also keeps the snapshots steady.
        let printed = text::parse(&module.to_string()).unwrap().to_string();
        assert_eq!(text::parse(&printed).unwrap().to_string(), printed);
        insta::assert_snapshot!(
            path.file_stem().unwrap().to_str().unwrap(),
            printed,
            "the function after its passes"
        );
    }
}

#[test]
fn the_verifier_names_each_kind_of_fault() {
    let faults = [
        ("y:b32 = add y, x\nreturn y", "no definition of v1 dominates"),
        ("y:b64 = add x, x\nreturn x", "has the wrong types"),
        ("y:b32 = add x, x if true else x\nreturn y", "is pure, yet guarded"),
        ("y:b32 = load.global.4 x\nreturn y", "has the wrong types"),
        ("jump b1\nb1(y:b32):\nreturn y", "0 arguments for the 1 parameters"),
        ("jump b0(x)", "no edge may lead to b0"),
        ("return", "the terminator has the wrong types"),
    ];
    for (body, expected) in faults {
        let module = text::parse(&format!("function f(4) -> (4) {{\nb0(x:b32):\n{body}\n}}")).unwrap();
        let fault = verify(module.functions.values().next().unwrap()).unwrap_err();
        assert!(fault.contains(expected), "{body}: {fault}");
    }
}
