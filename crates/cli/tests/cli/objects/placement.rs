//! Where variables end up, and what the code may assume of that.

use super::linking::*;
use crate::support::*;

/// Stores the address that `take` leaves in `%b`, and then its low bits as the optimiser sees them.
fn store_address(index: u32, take: &str, align: u32) -> String {
    format!(
        "{{ .reg .b64 %b; {take}; st.u32 [%a+{}], %b; and.b64 %b, %b, {}; st.u32 [%a+{}], %b; }}\n",
        8 * index,
        align - 1,
        8 * index + 4
    )
}

#[test]
fn a_sized_extern_shared_variable_has_storage_of_its_own() {
    let declarations =
        ".extern .shared .u32 one; .extern .shared .align 4 .b8 two[4]; .extern .shared .u32 rest[];\n";
    let names = ["one", "two", "rest"].into_iter().zip(0..);
    let stores =
        names.clone().map(|(name, index)| format!("st.volatile.shared.u32 [{name}], {};", 70 + index));
    let loads = names.map(|(name, index)| {
        format!("ld.volatile.shared.u32 %r0, [{name}]; st.u32 [%a+{}], %r0;", 4 * index)
    });
    let ptx = format!("{HEADER}{declarations}{}", body("k", "", &stores.chain(loads).collect::<String>()));
    with_both(|folder| {
        folder.write("in.ptx", &ptx);
        folder.assemble("-arch=sm_90 in.ptx -o out.cubin").warns("Unresolved extern variable 'two'");
        assert_eq!(run(&folder.cubin("out.cubin"), 1)[..3], [70, 71, 72]);
    });
}

const ALIGNED: &str =
    ".shared .u32 first; .shared .align 4096 .b8 fixed[4]; .extern .shared .align 2048 .b8 dynamic[];";

fn aligned_variables() -> String {
    let code = "st.volatile.shared.u32 [first], 1;".to_owned()
        + &store_address(0, "mov.u64 %b, fixed", 4096)
        + &store_address(1, "mov.u64 %b, dynamic", 2048);
    format!("{HEADER}{ALIGNED}\n{}", body("k", "", &code))
}

#[test]
fn a_whole_program_keeps_the_alignment_of_shared_variables() {
    for target in ["sm_75", "sm_90"] {
        let words = run(&Folder::new().compile(&aligned_variables(), &format!("-arch={target}")), 1);
        assert_eq!([words[0] % 4096, words[1], words[2] % 2048, words[3]], [0; 4], "{target}");
    }
}

#[test]
fn an_object_asks_for_alignment_and_does_not_count_on_it() {
    let Some(nvlink) = nvidia("nvlink") else { return };
    for target in ["sm_75", "sm_90"] {
        let folder = Folder::new();
        let mut object = folder.compile(&aligned_variables(), &format!("-arch={target} -c"));
        let dynamic = object.externs.iter_mut().find(|each| each.name == "dynamic").unwrap();
        // Without the request, any nvlink places it as those before 13.5 do.
        assert_eq!(std::mem::take(&mut dynamic.align), 2048);
        folder.write("modest.cubin", object.write().unwrap());
        for name in ["out.cubin", "modest.cubin"] {
            let words = run(&link(&folder, &nvlink, target, name), 1);
            assert_eq!([words[1], words[3]], [words[0] % 4096, words[2] % 2048], "{target} {name}");
        }
    }
}

#[test]
fn the_low_bits_of_a_parameter_s_address_are_not_those_of_its_offset() {
    let ptx = format!("{HEADER}{}", body("k", "", &store_address(0, "cvta.param.u64 %b, p", 256)));
    for target in ["sm_75", "sm_90"] {
        let words = run(&Folder::new().compile(&ptx, &format!("-arch={target}")), 1);
        assert_eq!((words[1], words[1] != 0), (words[0] % 256, true), "{target}");
    }
}
