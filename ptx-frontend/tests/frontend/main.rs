mod control_flow;
mod lowering;
mod mistakes;
mod modules;

use warpas_ptx_frontend::{Diagnostic, Options, translate};

const HEADER: &str = ".version 8.3\n.target sm_80\n.address_size 64\n";
const OPTIONS: Options = Options::new(80, false);

fn try_module(sources: &[&str]) -> Result<ir::Module, Vec<Diagnostic>> {
    let module = translate(sources, &OPTIONS)?.module;
    for function in module.functions.values().filter(|function| function.is_defined()) {
        ir::verify(function).unwrap_or_else(|fault| panic!("{fault}\n{function}"));
    }
    Ok(module)
}

fn module(items: &str) -> ir::Module {
    try_module(&[&format!("{HEADER}{items}")]).unwrap_or_else(|errors| panic!("{errors:#?}"))
}

/// A kernel with a few registers of each kind around `body`, which starts on line 7.
fn kernel(body: &str) -> String {
    format!(
        ".entry k(.param .u64 data) {{\n\
         .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>; .reg .b64 %rd<4>; .reg .f32 %f<4>;\n\
         ld.param.u64 %rd0, [data];\n{body}\n}}\n"
    )
}
