//! Selects small kernels and compares the listings with snapshots.

mod convergence;
mod matrices;
mod rules;

use std::fmt::Write;

use sass::Target;
use warpas_isel as isel;

/// Selects a kernel with this body. `%a`, `%b` and `%c` differ by lane, and `%P` points to global memory.
fn select(target: Target, body: &str) -> Vec<sass::Function> {
    select_with(target, "", body)
}

fn select_with(target: Target, bounds: &str, body: &str) -> Vec<sass::Function> {
    let declared = if body.contains("call f") { ".func f();" } else { "" };
    let text = format!(
        ".version 8.8\n.target {target}\n.address_size 64\n{declared}\n.entry k(.param .u64 p, .param .u32 n) {bounds} {{\n\
         .reg .b32 %a, %b, %c, %d, %e, %n; .reg .b64 %P, %A, %B; .reg .pred %p, %q;\n\
         ld.param.u64 %P, [p]; ld.param.u32 %n, [n];\n\
         mov.u32 %a, %tid.x; mov.u32 %b, %tid.y; mov.u32 %c, %tid.z;\n{body}\nret;\n}}"
    );
    let options = ptx_frontend::Options::new(target.sm(), target == Target::Sm90a);
    let mut module = ptx_frontend::translate(&[&text], &options).unwrap().module;
    let (settings, hardware) = (ir::Settings::default(), sass::occupancy::hardware(target));
    let context =
        ir::passes::Context { variables: &module.variables, settings: &settings, hardware: &hardware };
    let defined = module.functions.values_mut().filter(|function| function.is_defined());
    defined.for_each(|function| ir::passes::aggregate_atomics(function, &context));
    isel::share_exchanges(&mut module, target, false);
    let placement = sass::Placement { param_base: target.param_base(), ..Default::default() };
    let context = isel::Context {
        module: &module,
        placement: &placement,
        target,
        settings: &settings,
        register_limit: 255,
        callee_registers: &|_| 0,
    };
    let functions = module.functions.values().filter(|function| function.is_defined()).map(|function| {
        use isel::passes::*;
        let (mut selected, mut notes) = isel::select(function.clone(), &context).unwrap();
        let passes: [Pass; _] = [
            number_values,
            combine,
            hoist_invariants,
            make_moves_real,
            promote_uniform,
            rematerialise,
            speculate,
            confirm_uniform,
            rematerialise_again,
            speculate_again,
        ];
        passes.iter().for_each(|pass| pass(&mut selected, &mut notes, &context));
        selected
    });
    functions
        .inspect(|function| ir::ssa::verify_ssa(&function.body, function.virtuals.count()).unwrap())
        .collect()
}

fn listing(functions: &[sass::Function]) -> String {
    let mut text = String::new();
    for function in functions {
        for &block in ir::ssa::Cfg::new(&function.body).order() {
            let data = &function.body[block];
            writeln!(text, "{block}{:?}:{}", data.params, if data.divergent { " divergent" } else { "" })
                .unwrap();
            data.insts
                .iter()
                .for_each(|inst| writeln!(text, "    {}", sass_encoders::describe(inst)).unwrap());
            let edges = data.terminator.edges().iter().map(|edge| format!(" {}{:?}", edge.target, edge.args));
            writeln!(text, "    {:?} ->{}", data.terminator.operands(), edges.collect::<String>()).unwrap();
        }
    }
    text
}

fn count(functions: &[sass::Function], op: sass::Op) -> usize {
    let blocks = functions.iter().flat_map(|function| function.body.blocks.values());
    blocks.flat_map(|data| &data.insts).filter(|inst| inst.op == op).count()
}
