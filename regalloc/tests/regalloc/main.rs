mod builder;
mod generate;
mod properties;
mod quality;

use ir::{FunctionId, Settings};
use sass::{File, Function, RegMask, RegSet, abi};
use warpas_regalloc::{Allocation, Callee, Request};

/// Function 0 is a small leaf, 1 follows the convention, and 2 is external.
fn callee(id: FunctionId) -> Callee {
    let mut leaf = RegSet::default();
    leaf[File::General] = RegMask::run(2, 10);
    leaf[File::Predicate] = RegMask::run(0, 3);
    leaf[File::Uniform] = RegMask::run(abi::DESCRIPTOR, 2);
    leaf[File::Barrier] = RegMask::run(0, 1);
    let clobbers = abi::changed_by_driver(sass::Target::Sm90, "vprintf");
    [Callee::Known(leaf), Callee::Conventional, Callee::External { bank: 4, offset: 8, clobbers }]
        [id.as_u32() as usize]
}

fn with_request<T>(limit: u32, keeps_convention: bool, run: impl FnOnce(&Request<'_>) -> T) -> T {
    let settings = Settings::default();
    run(&Request {
        limit,
        goal: Some(32),
        explains: true,
        relocatable: false,
        meets_foreign_code: true,
        shared_room: None,
        keeps_convention,
        callee: &callee,
        settings: &settings,
    })
}

fn allocated(original: &Function, limit: u32, keeps_convention: bool) -> (Function, Allocation) {
    let mut function = original.clone();
    let result = with_request(limit, keeps_convention, |request| {
        warpas_regalloc::allocate_checked(&mut function, request)
    });
    match result {
        Ok(allocation) => (function, allocation),
        Err(error) => panic!(
            "{}\n{}\n{}, limit {limit}: {error:?}",
            listing(original),
            listing(&function),
            original.name
        ),
    }
}

fn listing(function: &Function) -> String {
    let mut text = String::new();
    for (block, data) in function.body.blocks.iter() {
        text += &format!("{block}{:?}:\n", data.params);
        data.insts.iter().for_each(|inst| text += &format!("    {}\n", sass_encoders::describe(inst)));
        text += &format!("    {:?}\n", data.terminator);
    }
    text
}
