//! The interface of a cubin: all that a host program or another object can observe without running it.
//!
//! What a compiler is free to choose is left out: the order and offsets of variables, banks 2 and 4,
//! registers, stack, lists of code offsets, and which device functions survive inlining.

use std::collections::{BTreeMap, BTreeSet};

use cubin::{Binding, Cubin, ExternKind, Function, Home, Relocation, Variable};
use serde::Serialize;

/// The subject (`kernel scale`), then the property (`parameter 0`), then its value.
type Facts = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Serialize)]
pub struct Difference {
    pub subject: String,
    pub property: String,
    pub ours: Option<String>,
    pub theirs: Option<String>,
}

pub fn compare(ours: &Cubin, theirs: &Cubin) -> Vec<Difference> {
    let (our_facts, their_facts) = (facts(ours), facts(theirs));
    let mut differences = Vec::new();
    for subject in our_facts.keys().chain(their_facts.keys()).collect::<BTreeSet<_>>() {
        let mut differ = |property: &str, ours: Option<&str>, theirs: Option<&str>| {
            if ours != theirs {
                let (ours, theirs) = (ours.map(str::to_owned), theirs.map(str::to_owned));
                differences.push(Difference {
                    subject: subject.clone(),
                    property: property.into(),
                    ours,
                    theirs,
                });
            }
        };
        match (our_facts.get(subject), their_facts.get(subject)) {
            (Some(ours), Some(theirs)) => {
                for property in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                    differ(property, ours.get(property).map(|v| &**v), theirs.get(property).map(|v| &**v));
                }
            }
            (ours, theirs) => differ("definition", ours.map(|_| "present"), theirs.map(|_| "present")),
        }
    }
    differences.extend(compare_contents(ours, theirs));
    differences
}

fn facts(cubin: &Cubin) -> Facts {
    let mut facts = Facts::new();
    let kind = if cubin.relocatable { "object" } else { "executable" };
    facts.insert("module".into(), [fact("target", cubin.target), fact("kind", kind)].into());
    for function in &cubin.functions {
        if function.is_kernel {
            facts.insert(format!("kernel {}", function.name), kernel_facts(function).collect());
        } else if cubin.relocatable && is_exported(function) {
            facts.insert(format!("function {}", function.name), [linkage(function.binding)].into());
        }
    }
    for variable in cubin.variables.iter().filter(|variable| is_interface(cubin, variable)) {
        let space = match variable.home {
            Home::Constants => ".const",
            Home::ModuleShared => ".shared",
            _ => ".global",
        };
        let properties = [
            fact("space", space),
            fact("size", variable.size),
            fact("managed", variable.managed),
            linkage(variable.binding),
        ];
        facts.insert(format!("variable {}", variable.name), properties.into());
    }
    for external in &cubin.externs {
        if let ExternKind::Texture | ExternKind::Sampler | ExternKind::Surface = external.kind {
            let kind = format!("{:?}", external.kind).to_lowercase();
            facts.insert(format!("{kind} {}", external.name), BTreeMap::new());
        }
    }
    facts
}

fn fact(property: impl ToString, value: impl ToString) -> (String, String) {
    (property.to_string(), value.to_string())
}

fn linkage(binding: Binding) -> (String, String) {
    fact("linkage", format!("{binding:?}").to_lowercase())
}

/// Both assemblers add helper routines of their own to an object, as weak functions.
fn is_exported(function: &Function) -> bool {
    match function.binding {
        Binding::Global => true,
        Binding::Weak => !["__cuda_", "__warpas_"].iter().any(|prefix| function.name.starts_with(prefix)),
        Binding::Local => false,
    }
}

/// Variables declared inside a function get names of the assembler's choosing, which start with `$__`.
fn is_interface(cubin: &Cubin, variable: &Variable) -> bool {
    match variable.home {
        Home::Constants | Home::InitializedGlobals | Home::ZeroedGlobals | Home::Common => {
            !is_private(&variable.name)
        }
        Home::ModuleShared => cubin.relocatable && variable.binding != Binding::Local,
        Home::Shared(_) | Home::Tables(_) | Home::Bank0(_) => false,
    }
}

fn is_private(name: &str) -> bool {
    name.starts_with("$__")
}

fn kernel_facts(kernel: &Function) -> impl Iterator<Item = (String, String)> {
    let launch = kernel.launch;
    let shapes = [
        (".maxntid", launch.max_threads),
        (".reqntid", launch.required_threads),
        (".reqnctapercluster", launch.cluster_shape),
    ];
    let shapes = shapes.into_iter().filter_map(|(name, shape)| Some(fact(name, format!("{:?}", shape?))));
    let parameters = kernel.parameters.iter().enumerate().map(|(ordinal, parameter)| {
        let value = format!("{} bytes at offset {}", parameter.size, parameter.offset);
        let pointee = parameter.pointee.map_or(String::new(), |space| {
            format!(", to {space:?} memory aligned to 2^{}", parameter.pointee_log_align).to_lowercase()
        });
        fact(format!("parameter {ordinal}"), value + &pointee)
    });
    let plain = [
        linkage(kernel.binding),
        fact("parameter base", format!("{:#x}", kernel.parameter_base)),
        fact("shared bytes", kernel.shared.map_or(0, |extent| extent.size)),
        fact(".explicitcluster", launch.explicit_cluster),
        fact(".blocksareclusters", launch.blocks_are_clusters),
    ];
    let rank = launch.max_cluster_rank.map(|rank| fact(".maxclusterrank", rank));
    plain.into_iter().chain(shapes).chain(rank).chain(parameters)
}

/// Compares the initial data of the variables that both cubins have at the same size.
fn compare_contents(ours: &Cubin, theirs: &Cubin) -> Vec<Difference> {
    let by_name: BTreeMap<&str, &Variable> = theirs
        .variables
        .iter()
        .filter(|each| is_interface(theirs, each))
        .map(|each| (&*each.name, each))
        .collect();
    let functions = [ours, theirs].map(function_pointers);
    let mut differences = Vec::new();
    for our in ours.variables.iter().filter(|each| is_interface(ours, each)) {
        let Some(their) = by_name.get(&*our.name).filter(|their| their.size == our.size) else { continue };
        let mut report = |property, ours, theirs| {
            differences.push(Difference {
                subject: format!("variable {}", our.name),
                property,
                ours,
                theirs,
            });
        };
        let contents = [ours.initial_bytes(our), theirs.initial_bytes(their)].map(Option::unwrap_or_default);
        let bytes_at = |offset: usize| contents.map(|bytes| bytes.get(offset).copied().unwrap_or(0));
        let length = contents[0].len().max(contents[1].len());
        let is_same_function = |offset: usize| {
            let word = |bytes: &[u8]| {
                bytes.get(offset / 8 * 8..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
            };
            let [our_word, their_word] = contents.map(word);
            let (our_names, their_names) = (
                our_word.and_then(|word| functions[0].get(&word)),
                their_word.and_then(|word| functions[1].get(&word)),
            );
            our_names.zip(their_names).is_some_and(|(ours, theirs)| !ours.is_disjoint(theirs))
        };
        let differs =
            |&offset: &usize| bytes_at(offset)[0] != bytes_at(offset)[1] && !is_same_function(offset);
        if let Some(offset) = (0..length).find(differs) {
            let [ours, theirs] = bytes_at(offset).map(|byte| Some(format!("{byte:#04x}")));
            report(format!("initial byte {offset}"), ours, theirs);
        }
        let (our_pointers, their_pointers) = (pointers(ours, our), pointers(theirs, their));
        for offset in our_pointers.keys().chain(their_pointers.keys()).collect::<BTreeSet<_>>() {
            let (ours, theirs) = (our_pointers.get(offset).cloned(), their_pointers.get(offset).cloned());
            if ours != theirs {
                report(format!("initial pointer at byte {offset}"), ours, theirs);
            }
        }
    }
    differences
}

/// The functions that each number could point to. An executable has no relocation for a function pointer:
/// it is the function's offset in the kernel's code, or that of an entry in bank 2 which holds this offset.
fn function_pointers(cubin: &Cubin) -> BTreeMap<u64, BTreeSet<&str>> {
    let mut pointers: BTreeMap<u64, BTreeSet<&str>> = BTreeMap::new();
    for kernel in cubin.kernels() {
        let named = kernel.subroutines.iter().filter_map(|subroutine| {
            Some((u64::from(subroutine.offset), subroutine.name.get(kernel.name.len() + 2..)?))
        });
        let by_offset: BTreeMap<u64, &str> = named.collect();
        let entries = (0..).step_by(8).zip(kernel.tables.bytes.as_chunks().0);
        let by_entry =
            entries.filter_map(|(at, entry)| Some((at, *by_offset.get(&u64::from_le_bytes(*entry))?)));
        for (pointer, name) in by_offset.iter().map(|(&offset, &name)| (offset, name)).chain(by_entry) {
            pointers.entry(pointer).or_default().insert(name);
        }
    }
    pointers
}

/// The addresses in a variable's initialiser, by offset.
fn pointers(cubin: &Cubin, variable: &Variable) -> BTreeMap<u64, String> {
    let all: &[Relocation] = cubin.data(variable.home).map_or(&[], |data| &data.relocations);
    let first = all.partition_point(|relocation| relocation.offset < variable.offset);
    let inside = all[first..].iter().take_while(|each| each.offset - variable.offset < variable.size);
    let describe = |relocation: &Relocation| {
        let name = cubin.name_of(relocation.symbol);
        let name = if is_private(name) { "a private variable" } else { name };
        format!("{name}{:+} (relocation {:#x})", relocation.addend, relocation.kind.0)
    };
    inside.map(|relocation| (relocation.offset - variable.offset, describe(relocation))).collect()
}
