//! What is true of each target: a row for each fact, and in it a column for each target.
//!
//! No fact has a default, so a new target does not build until every row has its entry. Unless a row says
//! otherwise, its entries are what ptxas is seen to write or to rely on.

use ir::LargeParams;

use super::facts::ClusterOffsets;
use super::facts::DistanceTables::{self, Ampere, Hopper, Turing};
use super::facts::ParamWindow::{self, OfBank, OfParams};

macro_rules! describe {
    ([$($target:ident),*] $($(#[$doc:meta])* $fact:ident: $ty:ty = $row:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Target { $($target),* }

        const COUNT: usize = [$(Target::$target),*].len();
        static DESCRIPTIONS: [Description; COUNT] = [$(Description::in_column(Target::$target as usize)),*];

        struct Description { $($fact: $ty),* }

        impl Description {
            const fn in_column(column: usize) -> Self {
                Self { $($fact: { let row: [$ty; COUNT] = $row; row[column] }),* }
            }
        }

        impl Target {
            pub const ALL: [Self; COUNT] = [$(Self::$target),*];

            $($(#[$doc])* #[inline] pub const fn $fact(self) -> $ty { DESCRIPTIONS[self as usize].$fact })*
        }
    };
}

const Y: bool = true;
const N: bool = false;
const BLOCK_SIZE: [u32; 3] = [1024, 1024, 64];
const GRID_SIZE: [u32; 3] = [0x7fff_ffff, 0xffff, 0xffff];
const LARGE: LargeParams = LargeParams { above: 0x1100, base: 0x1a80 };
const CLUSTER: ClusterOffsets = ClusterOffsets {
    aggregate_shared_limit: 0x13c,
    is_explicit: 0x140,
    size: 0x144,
    size_reciprocal: 0x150,
    count: 0x15c,
    blocks: 0x188,
};

describe! {
    [Sm75, Sm80, Sm86, Sm87, Sm88, Sm89, Sm90, Sm90a]

    // Identity.
    name: &'static str = ["sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90", "sm_90a"];
    /// The number in the name, for file headers and the rules of PTX. A stage asks for a feature instead.
    sm: u32 = [75, 80, 86, 87, 88, 89, 90, 90];
    /// Its code runs on this one architecture, and on no later one.
    is_arch_specific: bool = [N, N, N, N, N, N, N, Y];
    /// A Tegra chip, which shares no cubins with its neighbours.
    is_tegra: bool = [N, N, N, Y, Y, N, N, N];

    // Launch limits and occupancy.
    max_block_threads: u32 = [1024, 1024, 1024, 1024, 1024, 1024, 1024, 1024];
    max_block_size: [u32; 3] =
        [BLOCK_SIZE, BLOCK_SIZE, BLOCK_SIZE, BLOCK_SIZE, BLOCK_SIZE, BLOCK_SIZE, BLOCK_SIZE, BLOCK_SIZE];
    max_grid_size: [u32; 3] =
        [GRID_SIZE, GRID_SIZE, GRID_SIZE, GRID_SIZE, GRID_SIZE, GRID_SIZE, GRID_SIZE, GRID_SIZE];
    named_barriers: u32 = [16, 16, 16, 16, 16, 16, 16, 16];
    /// The most local memory that a thread can have.
    max_stack_kib: u32 = [512, 512, 512, 512, 512, 512, 512, 512];
    const_bank_kib: u64 = [64, 64, 64, 64, 64, 64, 64, 64];
    max_warps_per_sm: u32 = [32, 64, 48, 48, 48, 48, 64, 64];
    max_blocks_per_sm: u32 = [16, 32, 16, 16, 16, 24, 32, 32];
    /// The named barriers that its blocks share.
    barriers_per_sm: u32 = [32, 64, 16, 16, 16, 24, 64, 64];
    /// Each has its own warp scheduler, warps and registers.
    partitions_per_sm: u32 = [4, 4, 4, 4, 4, 4, 4, 4];
    /// In one partition, for all its warps together.
    registers_per_lane: u32 = [512, 512, 512, 512, 512, 512, 512, 512];
    /// A thread's registers are allotted in multiples of this.
    register_granule: u32 = [8, 8, 8, 8, 8, 8, 8, 8];
    shared_kib_per_sm: u32 = [64, 164, 100, 164, 100, 100, 228, 228];
    /// What the driver adds to the shared memory of each block.
    shared_bytes_added_per_block: u32 = [0, 1024, 1024, 1024, 1024, 1024, 1024, 1024];
    /// A block's shared memory is allotted in multiples of this many bytes.
    shared_granule: u32 = [256, 128, 128, 128, 128, 128, 128, 128];
    max_static_shared_kib: u32 = [48, 48, 48, 48, 48, 48, 48, 227];
    /// The bytes at the start of the shared window that belong to the driver. With none, its part follows
    /// the kernel's own.
    reserved_shared_bytes: u32 = [0, 0, 0, 0, 0, 0, 0x400, 0x400];

    // Byte offsets in constant bank 0, which the driver fills.
    block_size_offset: u32 = [0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0];
    grid_size_offset: u32 = [0xc, 0xc, 0xc, 0xc, 0xc, 0xc, 0xc, 0xc];
    /// With none, a special register has the high word of the window, and the low word is zero.
    shared_window_offset: Option<u32> =
        [Some(0x18), Some(0x18), Some(0x18), Some(0x18), Some(0x18), Some(0x18), None, None];
    local_window_offset: u32 = [0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20];
    stack_pointer_offset: u32 = [0x28, 0x28, 0x28, 0x28, 0x28, 0x28, 0x28, 0x28];
    dynamic_shared_size_offset: u32 = [0x2c, 0x2c, 0x2c, 0x2c, 0x2c, 0x2c, 0x2c, 0x2c];
    grid_id_offset: u32 = [0x30, 0x30, 0x30, 0x30, 0x30, 0x30, 0x30, 0x30];
    const_window_offset: u32 = [0x50, 0x50, 0x50, 0x50, 0x50, 0x50, 0xd0, 0xd0];
    param_window: ParamWindow =
        [OfBank(0x40), OfBank(0x40), OfBank(0x40), OfBank(0x40), OfBank(0x40), OfBank(0x40), OfParams(0x198), OfParams(0x198)];
    env_registers_offset: u32 = [0x88, 0x88, 0x88, 0x88, 0x88, 0x88, 0x40, 0x40];
    sm_count_offset: u32 = [0x10c, 0x10c, 0x10c, 0x10c, 0x10c, 0x10c, 0x10c, 0x10c];
    /// The driver's part of what the special register counts as the size of shared memory.
    reserved_shared_size_offset: Option<u32> =
        [None, Some(0x114), Some(0x114), Some(0x114), Some(0x114), Some(0x114), Some(0x114), Some(0x114)];
    /// The two words of `%reserved_smem_offset_end` and `%reserved_smem_offset_1`.
    reserved_shared_table_offset: u32 = [0x120, 0x120, 0x120, 0x120, 0x120, 0x120, 0x68, 0x68];
    current_graph_offset: u32 = [0x120, 0x130, 0x130, 0x130, 0x130, 0x130, 0x190, 0x190];
    /// The descriptor that global and generic accesses name.
    descriptor_offset: Option<u32> =
        [None, Some(0x118), Some(0x118), Some(0x118), Some(0x118), Some(0x118), Some(0x208), Some(0x208)];
    cluster_offsets: Option<ClusterOffsets> =
        [None, None, None, None, None, None, Some(CLUSTER), Some(CLUSTER)];
    /// Where a kernel's parameters start, unless they are large.
    param_base: u32 = [0x160, 0x160, 0x160, 0x160, 0x160, 0x160, 0x210, 0x210];
    large_params: Option<LargeParams> =
        [Some(LARGE), Some(LARGE), Some(LARGE), Some(LARGE), Some(LARGE), Some(LARGE), None, None];

    // Arithmetic.
    /// It takes the place of `IMNMX`.
    has_vimnmx: bool = [N, N, N, N, N, N, Y, Y];
    has_viadd: bool = [N, N, N, N, N, N, Y, Y];
    has_i2fp: bool = [N, N, Y, Y, Y, Y, Y, Y];
    /// `F2FP`.
    has_packing_conversion: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// `HADD2.F32` takes its value as the first source and not as the second.
    widens_first_half_source: bool = [Y, N, N, N, N, N, N, N];
    /// Otherwise `bf16` has only the fused operation.
    has_bf16_add_and_multiply: bool = [N, N, N, N, N, N, Y, Y];
    /// `HFMA2.MMA`.
    has_second_half_unit: bool = [N, Y, N, Y, N, N, Y, Y];
    second_half_unit_takes_bf16: bool = [N, N, N, N, N, N, Y, Y];
    /// Constants are better loaded into uniform registers than read in place.
    prefers_uniform_constants: bool = [N, N, N, N, N, N, Y, Y];
    /// With at most so many resident warps, more of them are known to be worth some spills.
    starved_warps: u32 = [0, 0, 0, 0, 0, 0, 8, 8];
    /// ptxas is seen to use `UPLOP3`.
    has_uniform_predicate_logic: bool = [N, Y, Y, Y, Y, Y, Y, Y];

    // Matrix multiply-accumulate.
    /// Otherwise an MMA is one tile deep, and one of integers has eight rows.
    has_full_size_mma: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// The tensor cores take 8-bit floats, 4-bit integers and `.xor`, as far as PTX allows them.
    has_narrow_mma: bool = [Y, Y, Y, Y, Y, Y, N, N];
    /// `DMMA` has sixteen rows as well, and its own names for shapes.
    has_large_double_mma: bool = [N, N, N, N, N, N, Y, Y];
    has_warpgroup_mma: bool = [N, N, N, N, N, N, N, Y];
    /// No operand of a warpgroup MMA lies below this general register.
    first_wgmma_register: u32 = [0, 0, 0, 0, 0, 0, 0, 24];

    // Memory.
    /// Shared addresses hold a rank in the cluster, and a wide fence ends in `CGAERRBAR`.
    has_clusters: bool = [N, N, N, N, N, N, Y, Y];
    /// `SYNCS`. Otherwise atomics on shared memory stand in.
    has_mbarrier_unit: bool = [N, N, N, N, N, N, Y, Y];
    has_bf16_atomics: bool = [N, N, N, N, N, N, Y, Y];
    /// An atomic increment can count the active lanes.
    has_counting_atomics: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// Accesses name `.SM` for the scope of a block, and not `.CTA`.
    has_sm_scope: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// They carry `.SYS`.
    weak_accesses_name_scope: bool = [Y, N, N, N, N, N, N, N];
    /// A strong access that goes past the cache has no narrower scope.
    uncached_accesses_are_system_wide: bool = [Y, N, N, N, N, N, N, N];
    /// A `MEMBAR.ALL` of the block does not wait for the reads before it.
    block_fence_skips_reads: bool = [N, N, N, N, N, N, Y, Y];
    /// `LDS` carries `.U`.
    marks_shared_loads_uniform: bool = [Y, N, N, N, N, N, N, N];
    /// A bit tells a cache policy from the default descriptor.
    marks_explicit_descriptors: bool = [N, Y, Y, Y, Y, Y, N, N];
    /// Otherwise a handle is in a general register.
    has_uniform_texture_handles: bool = [N, N, N, N, N, N, Y, Y];
    /// `.SCR` shares up to four words evenly between the two operands.
    has_split_texture_operands: bool = [Y, Y, Y, Y, Y, Y, N, N];
    packs_half_texels: bool = [Y, Y, Y, Y, Y, Y, N, N];

    // Control.
    /// `WARPSYNC.COLLECTIVE`, in which ptxas's objects meet. Otherwise they meet in weak functions.
    has_collective_regions: bool = [N, N, N, N, N, N, Y, Y];
    /// A full mask is `.ALL`, and no mask is an immediate.
    has_warpsync_all: bool = [N, N, N, N, N, N, Y, Y];
    /// Otherwise ptxas only ever asks a converged warp whether any lane holds.
    votes_in_every_mode: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    has_redux: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// A waiting `BAR` carries `.DEFER_BLOCKING`.
    barriers_defer_blocking: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// So does that of a `barrier.sync` without `.aligned`.
    unaligned_sync_defers_blocking: bool = [N, N, N, N, N, N, Y, Y];
    /// `NANOSLEEP` carries `.WARP`.
    nanosleep_names_warp: bool = [Y, N, N, N, N, N, N, N];
    /// `USETMAXREG`.
    has_register_reallocation: bool = [N, N, N, N, N, N, N, Y];

    // Calls.
    /// A call can learn its own return address with one `LEPC`.
    has_labelled_lepc: bool = [N, N, N, N, N, N, Y, Y];
    /// Otherwise a kernel starts with a `MOV`.
    loads_stack_pointer_with_ldc: bool = [N, N, N, N, N, N, Y, Y];
    /// ptxas counts on the driver's functions to leave R32 and up alone.
    driver_calls_keep_high_registers: bool = [N, Y, Y, Y, Y, Y, Y, Y];

    // What ptxas is always seen to add, for reasons that are not known.
    /// Before each `BSSY`.
    clears_convergence_barriers: bool = [Y, N, N, N, N, N, N, N];
    /// A kernel starts by resetting them all, unless UR2 says that an earlier one has.
    resets_convergence_barriers: bool = [N, N, N, Y, N, N, N, N];
    /// With loads that do nothing, before `LDGSTS` and `MEMBAR`.
    pads_async_copies: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// Likewise before `ARRIVES`.
    pads_async_arrivals: bool = [N, Y, Y, Y, Y, Y, N, N];
    /// In code with barriers in memory.
    fences_block_before_wider_scope: bool = [N, N, N, N, N, N, Y, Y];
    /// What follows a `MEMBAR` of the block waits for its scoreboard.
    awaits_block_fence: bool = [N, N, N, N, N, N, Y, Y];
    /// After the code, beyond those that align its end.
    trailing_nops: usize = [0, 8, 8, 8, 8, 8, 8, 8];

    // Hazards; distances are in cycles.
    distance_tables: DistanceTables = [Turing, Ampere, Ampere, Ampere, Ampere, Ampere, Hopper, Hopper];
    /// Otherwise scoreboards guard it.
    has_fixed_latency_mma: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    has_fixed_latency_doubles: bool = [N, N, N, N, N, N, Y, Y];
    has_fixed_latency_r2ur: bool = [N, N, N, N, N, N, Y, Y];
    /// One `LDG` may overwrite an earlier one's address.
    global_loads_read_in_order: bool = [N, N, N, N, N, N, Y, Y];
    /// A simple operation may overwrite the result of another after two cycles.
    has_quick_overwrite: bool = [N, Y, Y, Y, Y, Y, Y, Y];
    /// The least from a uniform operation to a queued unit that reads its result.
    uniform_to_queue_distance: u32 = [9, 10, 10, 10, 10, 9, 9, 9];
    /// From a write of a convergence barrier to a branch that reads it.
    barrier_read_distance: u32 = [17, 11, 11, 11, 11, 11, 11, 11];
    /// From a read of a convergence barrier to a `BMOV` that writes it.
    barrier_overwrite_distance: u32 = [9, 2, 2, 2, 2, 2, 2, 2];
    /// From an instruction that counts a scoreboard up to one that waits for it.
    scoreboard_distance: u32 = [2, 2, 2, 2, 2, 2, 2, 2];

    // Speed, in cycles.
    /// For which `IMAD.WIDE` keeps the ALU from issuing too. A profiler shows it on sm_90; elsewhere it is assumed.
    wide_multiply_alu_cycles: i32 = [2, 2, 2, 2, 2, 2, 2, 2];
    /// What a warpgroup MMA takes for each register of its result.
    wgmma_cycles_per_register: u32 = [0, 0, 0, 0, 0, 0, 0, 2];
    has_second_float_pipe: bool = [N, N, Y, Y, Y, Y, Y, Y];
    /// For which one instruction holds its pipe.
    double_pipe_cycles: u32 = [4, 4, 4, 4, 4, 4, 2, 2];
    mma16_pipe_cycles: u32 = [8, 4, 4, 4, 4, 4, 4, 4];
    mma24_pipe_cycles: u32 = [8, 8, 8, 8, 8, 8, 6, 6];
    uniform_pipe_cycles: u32 = [2, 2, 2, 2, 2, 2, 1, 1];
    /// Until a scoreboard says that the result is there.
    double_result_cycles: u32 = [48, 16, 48, 48, 48, 48, 48, 48];
    /// Of one scheduler's share of the memory system, for each register of a warp's access, if the caches
    /// serve most of them. The data-centre chips have several times the bandwidth for each SM.
    global_word_cycles: f32 = [20.0, 4.0, 20.0, 20.0, 20.0, 20.0, 4.0, 4.0];
    /// Resident threads with a few loads each are measured to leave its memory system partly idle.
    gains_by_prefetch: bool = [N, N, N, N, N, N, Y, Y];

    // Cubins.
    /// In an object a function pointer leads to a table that nvlink builds, not to the function.
    has_unified_function_pointers: bool = [N, N, N, N, N, N, Y, Y];
    has_wide_call_relocation: bool = [N, N, N, N, N, N, Y, Y];
    /// A linked cubin has a section of them.
    has_relocation_actions: bool = [Y, Y, Y, Y, Y, Y, N, N];
    relocations_always_have_addends: bool = [N, N, N, N, N, N, Y, Y];
    /// Otherwise constant banks are loaded with the code.
    has_constant_segments: bool = [N, N, N, N, N, N, Y, Y];
    has_reserved_shared_section: bool = [N, N, N, N, N, N, Y, Y];
    loads_program_headers_first: bool = [N, N, N, N, N, N, Y, Y];
    records_registers_in_section_info: bool = [Y, Y, Y, Y, Y, Y, N, N];
    /// Otherwise a pointer to constants is recorded as a global one.
    records_const_pointees: bool = [Y, Y, Y, Y, Y, Y, N, N];
    records_sparse_mma: bool = [N, N, N, N, N, N, Y, Y];
    records_block_z_use: bool = [Y, Y, Y, Y, Y, Y, N, N];
    records_parameter_bank_last: bool = [N, N, N, N, N, N, Y, Y];
    /// The word of the attribute that opens a kernel's list, and of the one that closes it.
    leading_workarounds: Option<u32> = [Some(1), None, None, Some(2), None, None, None, None];
    trailing_workarounds: Option<u32> = [None, None, None, None, None, None, Some(8), Some(8)];
    has_ampere_workaround: bool = [N, Y, Y, Y, Y, N, N, N];
}
