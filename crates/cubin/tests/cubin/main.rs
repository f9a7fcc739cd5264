//! Writing and reading are inverses, and the reader survives any damage.

mod fatbins;

use warpas_cubin::*;

fn relocation(offset: u64, kind: RelocationKind, symbol: Symbol, addend: i64) -> Relocation {
    Relocation { offset, kind, symbol, addend }
}

/// A module that uses every field. Symbols are listed local first, which is the order the reader meets them.
fn sample(target: &str) -> Cubin {
    let mut cubin = Cubin::new(sass::Target::from_name(target).unwrap(), 75, false);
    let variable = |name: &str, binding, home, offset, size| Variable {
        name: name.into(),
        binding,
        home,
        offset,
        size,
        managed: name == "pointer",
    };
    cubin.variables = vec![
        variable("table", Binding::Local, Home::Constants, 4, 8),
        variable("counts", Binding::Weak, Home::ZeroedGlobals, 0, 40),
        variable("pointer", Binding::Global, Home::InitializedGlobals, 0, 8),
    ];
    cubin.externs = vec![Extern {
        name: "vprintf".into(),
        binding: Binding::Global,
        kind: ExternKind::Function,
        align: 0,
        size: 0,
    }];
    cubin.constants = Data { bytes: (0..12).collect(), align: 4, relocations: vec![] };
    cubin.zeroed_globals = Some(Extent { size: 40, align: 8 });
    let pointer = relocation(0, RelocationKind::GENERIC_ADDRESS, Symbol::Variable(1), 4);
    cubin.initialized_globals = Data { bytes: vec![0; 8], align: 8, relocations: vec![pointer] };
    let slots = [Symbol::Variable(2), Symbol::Extern(0)].into_iter().zip([0, 8]);
    let relocations = slots.map(|(symbol, offset)| relocation(offset, RelocationKind::ADDRESS, symbol, 0));
    cubin.addresses = Data { bytes: vec![0; 16], align: 8, relocations: relocations.collect() };
    cubin.call_graph.calls.push((Symbol::Function(0), Symbol::Extern(0)));
    cubin.call_graph.indirect_calls.push((Symbol::Function(0), "#ii".into()));
    let pointee = Some(PointeeSpace::Global);
    cubin.functions.push(Function {
        name: "kernel".into(),
        binding: Binding::Global,
        is_kernel: true,
        code: Data { bytes: (0..=255).collect(), align: 128, relocations: vec![] },
        subroutines: vec![Subroutine {
            name: "$kernel$helper".into(),
            binding: Binding::Local,
            offset: 128,
            size: 64,
            frame_bytes: 8,
        }],
        registers: 24,
        register_limit: Some(64),
        reconfigures_registers: true,
        reads_block_z: target < "sm_90",
        frame_bytes: 16,
        stack_bytes: 24,
        has_return_stack: true,
        barriers: 3,
        shared: Some(Extent { size: 2048, align: 16 }),
        bank0: Data { bytes: vec![0; 0x220], align: 4, relocations: vec![] },
        parameter_base: 0x210,
        parameters: vec![
            Parameter { offset: 0, size: 4, ..Parameter::default() },
            Parameter { offset: 8, size: 8, pointee, pointee_log_align: 4 },
        ],
        tables: Data { bytes: vec![16, 0, 0, 0], align: 4, relocations: vec![] },
        launch: Launch {
            max_threads: Some([128, 1, 1]),
            required_threads: Some([32, 2, 2]),
            cluster_shape: Some([2, 1, 1]),
            explicit_cluster: true,
            blocks_are_clusters: true,
            max_cluster_rank: Some(4),
        },
        externs: vec![Symbol::Extern(0)],
        exit_offsets: vec![96, 112],
        system_call_offsets: vec![48],
        indirect_branches: vec![IndirectBranch { offset: 0, targets: vec![16, 32] }],
        other_attributes: vec![Attribute {
            id: attribute_id::MBARRIER_COUNT,
            value: AttributeValue::Half(2),
        }],
    });
    cubin
}

#[test]
fn reading_gives_back_what_was_written() {
    for target in ["sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90", "sm_90a"] {
        for relocatable in [false, true] {
            let mut cubin = Cubin { relocatable, ..sample(target) };
            if relocatable {
                cubin.functions[0].stack_bytes = 0;
            }
            assert_eq!(Cubin::read(&cubin.write().unwrap()).unwrap(), cubin, "{target}");
        }
    }
}

#[test]
fn large_parameter_blocks_and_long_lists_survive() {
    let mut cubin = sample("sm_90");
    let kernel = &mut cubin.functions[0];
    kernel.parameters.push(Parameter { offset: 16, size: 30_000, ..Parameter::default() });
    kernel.bank0.bytes.resize(0x220 + 30_000, 0);
    kernel.exit_offsets = (0..40_000).map(|index| index * 16).collect();
    assert_eq!(Cubin::read(&cubin.write().unwrap()).unwrap(), cubin);
}

/// The header's field that holds the offset of the section headers.
const SECTION_TABLE: std::ops::Range<usize> = 40..48;

fn number(bytes: &[u8]) -> usize {
    u64::from_le_bytes(bytes.try_into().unwrap()) as usize
}

#[test]
fn section_headers_need_no_alignment() {
    let cubin = sample("sm_90");
    let mut file = cubin.write().unwrap();
    let headers = file[number(&file[SECTION_TABLE])..].to_vec();
    file.resize(file.len().next_multiple_of(8) + 3, 0);
    let moved = file.len() as u64;
    file.extend(headers);
    file[SECTION_TABLE].copy_from_slice(&moved.to_le_bytes());
    assert_eq!(Cubin::read(&file).unwrap(), cubin);
}

#[test]
fn zeroed_globals_may_outgrow_a_section_size_of_32_bits() {
    let (mut cubin, size) = (sample("sm_90"), (1 << 32) + 24);
    cubin.variables[1].size = size;
    cubin.zeroed_globals = Some(Extent { size: 24, align: 8 });
    let read = Cubin::read(&cubin.write().unwrap()).unwrap();
    assert_eq!(read.zeroed_globals, Some(Extent { size, align: 8 }));
    cubin.variables[1].size = 25;
    assert!(Cubin::read(&cubin.write().unwrap()).is_err());
}

#[test]
fn the_layout_does_not_depend_on_the_abi_version() {
    const ABI_VERSION: usize = 8;
    let mut file = include_bytes!("../../../../fixtures/golden/sm_89/saxpy.cubin").to_vec();
    file[ABI_VERSION] = 2;
    assert_eq!(Cubin::read(&file).unwrap().target, sass::Target::Sm89);
}

#[test]
fn a_reference_to_nothing_is_an_error() {
    let mut cubin = sample("sm_90");
    cubin.externs.clear();
    assert!(matches!(cubin.write(), Err(WriteError::Dangling(_))));
}

#[test]
fn other_files_are_named_as_such() {
    let error = Cubin::read(b".version 9.0").unwrap_err();
    assert_eq!(error.to_string(), "not a cubin: it is not an ELF file");
}

#[test]
fn damage_never_panics() {
    let file = sample("sm_89").write().unwrap();
    let segment_table = u64::from_le_bytes(file[32..40].try_into().unwrap()) as usize;
    assert!((0..segment_table).all(|length| Cubin::read(&file[..length]).is_err()));
    let mut refused = 0;
    for position in 0..file.len() {
        for byte in [0, 1, 0x7f, 0xff] {
            let mut damaged = file.clone();
            damaged[position] = byte;
            refused += usize::from(Cubin::read(&damaged).is_err());
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn a_module_may_have_more_sections_than_16_bits_count() {
    let mut cubin = sample("sm_90");
    let code = Data { bytes: vec![0; 16], align: 128, relocations: vec![] };
    let idle = |index| Function {
        name: format!("k{index}"),
        is_kernel: true,
        code: code.clone(),
        ..Function::default()
    };
    cubin.functions.extend((0..33_000).map(idle));
    assert!(Cubin::read(&cubin.write().unwrap()).unwrap() == cubin);
}
