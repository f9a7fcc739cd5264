//! Tests of the passes: text files with snapshots, and random programs run before and after each pass.

mod generate;
mod interpret;

use warpas_ir::passes::{Context, PIPELINE};
use warpas_ir::{Settings, text, verify};

/// `WARPAS_PROGRAMS` asks for a longer run.
#[test]
fn passes_keep_the_meaning_of_random_programs() {
    let count = std::env::var("WARPAS_PROGRAMS").map_or(1500, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut module = text::parse(&generate::program(seed)).unwrap();
        let context = Context { variables: &module.variables, settings: &Settings::default() };
        let function = module.functions.values_mut().next().unwrap();
        let mut rng = fastrand::Rng::with_seed(seed);
        let inputs =
            [0, 1, 37, 1023].map(|thread| (thread, [(); 3].map(|()| generate::edge_value(&mut rng))));
        let outputs = |function: &_| inputs.map(|(thread, params)| interpret::run(function, thread, &params));
        let expected = outputs(function);
        for (name, pass) in PIPELINE {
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
