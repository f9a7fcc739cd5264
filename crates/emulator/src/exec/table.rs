//! One row for each operation that the emulator executes: its handler and the modifiers that it understands.

use sass::Mod::*;
use sass::{Inst, Mod, Op};

use super::{
    CONDITIONS, Handler, access, asynchronous, atomic, collective, control, convert, double, integer, matrix,
    mbarrier, mma, packed, single, special, tensor_copy, warpgroup,
};

const COMBINATIONS: &[Mod] = &[AND, OR, XOR];
const ROUNDINGS: &[Mod] = &[RN, RM, RP, RZ, FLOOR, CEIL, TRUNC];
const SIZES: &[Mod] = &[U8, S8, U16, S16, B32, B64, B128];
/// Every access is at once visible to all, so caching and ordering change nothing.
const HINTS: &[Mod] = &[
    E,
    U,
    CONSTANT,
    STRONG,
    MMIO,
    PRIVATE,
    CTA,
    SM,
    GPU,
    SYS,
    EF,
    EL,
    LU,
    EU,
    NA,
    LTC64B,
    LTC128B,
    LTC256B,
    BYPASS,
    EXPLICIT_DESC,
];
const HALF: &[Mod] = &[MMA, BF16_V2, F32, FTZ, FMZ, SAT, RELU];
const WARPGROUP: &[Mod] = &[K8, K16, K32, K64, K256, NegA, NegB, TransposeA, TransposeB, GSB0];
const LANE_TYPES: &[Mod] = &[U32, S32, U16x2, S16x2, RELU];

/// Fails for an operation or a modifier whose meaning the emulator does not know.
pub fn handler(inst: &Inst) -> Result<Handler, String> {
    let name = inst.op.info().name;
    let (handler, known): (Handler, &[&[Mod]]) = match inst.op {
        Op::MOV | Op::UMOV => (integer::copy, &[]),
        Op::SEL | Op::USEL => (integer::select, &[]),
        Op::PRMT | Op::UPRMT => (integer::permute, &[integer::PERMUTE_MODES]),
        Op::UIADD3 if inst.has(B64) => (integer::add3_wide, &[&[B64]]),
        Op::IADD3 | Op::UIADD3 => (integer::add3, &[&[X]]),
        Op::VIADD => (integer::add, &[&[B16x2]]),
        Op::IMAD | Op::UIMAD => (integer::multiply_add, &[&[U32, X]]),
        Op::IMAD_WIDE | Op::UIMAD_WIDE | Op::IMAD_HI => (integer::multiply_add_wide, &[&[U32, X]]),
        Op::LEA | Op::ULEA => (integer::shift_add, &[&[HI, X, SX32]]),
        Op::LOP3 | Op::ULOP3 => (integer::logic, &[&[LUT, PAND]]),
        Op::PLOP3 | Op::UPLOP3 => (integer::predicate_logic, &[&[LUT]]),
        Op::SHF | Op::USHF => (integer::funnel_shift, &[&[L, R, W, HI, U32, S32, U64, S64]]),
        Op::IABS => (integer::absolute, &[]),
        Op::IMNMX | Op::VIMNMX | Op::VIMNMX3 | Op::VIADDMNMX => (integer::extreme, &[LANE_TYPES]),
        Op::VABSDIFF => (integer::absolute_difference, &[&[U32]]),
        Op::VABSDIFF4 => (integer::byte_differences, &[&[U8, ACC]]),
        Op::ISETP | Op::UISETP => (integer::compare, &[CONDITIONS, COMBINATIONS, &[U32, EX]]),
        Op::SGXT | Op::USGXT => (integer::extend, &[&[U32, W]]),
        Op::BMSK | Op::UBMSK => (integer::bit_mask, &[&[W]]),
        Op::POPC | Op::UPOPC => (integer::count_ones, &[]),
        Op::FLO | Op::UFLO => (integer::leading_one, &[&[U32, SH]]),
        Op::BREV | Op::UBREV => (integer::reverse, &[]),
        Op::IDP => (integer::dot_product, &[convert::INTEGERS, &[Dot4, Dot2, LO, HI]]),
        Op::CLMAD => (integer::carryless_multiply_add, &[&[LO, HI]]),
        Op::P2R | Op::UP2UR => (integer::pack_predicates, &[&[B1, B2, B3]]),
        Op::R2P | Op::UR2UP => (integer::unpack_predicates, &[]),

        Op::FADD | Op::FMUL | Op::FFMA => {
            (single::arithmetic, &[ROUNDINGS, single::SCALES, &[FTZ, FMZ, SAT]])
        }
        Op::FMNMX => (single::extreme, &[&[FTZ, NAN, XORSIGN]]),
        Op::FSEL => (single::select, &[&[FTZ]]),
        Op::FSET | Op::FSETP => (single::compare, &[CONDITIONS, COMBINATIONS, &[FTZ, BF]]),
        Op::FCHK => (single::check_division, &[]),
        Op::MUFU => (single::approximate, &[single::FUNCTIONS, &[F16, BF16]]),
        Op::DADD | Op::DMUL | Op::DFMA => (double::arithmetic, &[ROUNDINGS]),
        Op::DSETP => (double::compare, &[CONDITIONS, COMBINATIONS, &[MIN, MAX]]),
        Op::HADD2 | Op::HMUL2 | Op::HFMA2 => (packed::arithmetic, &[HALF]),
        Op::HMNMX2 | Op::VHMNMX => (packed::extreme, &[&[BF16_V2, FTZ, NAN, XORSIGN]]),
        Op::HSET2 | Op::HSETP2 => (packed::compare, &[CONDITIONS, COMBINATIONS, &[BF16_V2, FTZ, BF, H_AND]]),
        Op::F2F | Op::FRND => (convert::float_to_float, &[convert::FLOATS, ROUNDINGS, &[FTZ]]),
        Op::F2I => (convert::float_to_integer, &[convert::FLOATS, convert::INTEGERS, ROUNDINGS, &[FTZ, NTZ]]),
        Op::I2F | Op::I2FP => (convert::integer_to_float, &[convert::FLOATS, convert::INTEGERS, ROUNDINGS]),
        Op::I2I => (convert::narrow_integer, &[convert::INTEGERS, &[SAT]]),
        Op::I2IP | Op::F2IP => {
            (convert::pack_integers, &[convert::INTEGERS, ROUNDINGS, &[F32, SAT, NTZ, RELU]])
        }
        Op::F2FP => {
            (convert::pack_floats, &[convert::FLOATS, convert::PACKINGS, ROUNDINGS, &[SATFINITE, RELU]])
        }

        Op::S2R | Op::S2UR | Op::CS2R => (special::read, &[&[B32]]),
        Op::R2UR => (collective::to_uniform, &[&[OR]]),
        Op::SHFL => (collective::shuffle, &[&[IDX, UP, DOWN, BFLY]]),
        Op::VOTE | Op::VOTEU => (collective::vote, &[&[ALL, ANY, EQ]]),
        Op::MATCH => (collective::find_matches, &[&[ALL, ANY, U64]]),
        Op::REDUX => (collective::reduce, &[COMBINATIONS, &[SUM, MIN, MAX, S32]]),
        Op::ELECT => (collective::elect, &[]),

        Op::ULDC if inst.src(0).is_absent() => (access::load_read_only, &[SIZES]),
        Op::LDC | Op::ULDC => (access::load_constant, &[SIZES]),
        Op::LDG | Op::LD | Op::LDS | Op::LDL => (access::load, &[SIZES, HINTS]),
        Op::STG | Op::ST | Op::STS | Op::STL => (access::store, &[SIZES, HINTS]),
        Op::QSPC => (access::query_space, &[&[E, G, L, S, D]]),
        Op::ATOMS | Op::ATOM if inst.has(ARRIVE) => (mbarrier::arrive, &[&[ARRIVE, B64], HINTS]),
        Op::SYNCS_ARRIVE => {
            (mbarrier::arrive, &[&[TRANS64, TMASK, RED, OPTOUT, A1T0, A0T1, A0TR, A0TX, ART0]])
        }
        Op::SYNCS_PHASECHK => (mbarrier::check_phase, &[&[TRANS64, TRYWAIT]]),
        Op::SYNCS_LD => (mbarrier::load, &[&[B64]]),
        Op::SYNCS_EXCH => (mbarrier::exchange, &[&[B64]]),
        Op::ARRIVES => (mbarrier::arrive_after_copies, &[&[LDGSTSBAR, B64, ARVCNT, TRANSCNT]]),
        Op::UBLKCP => (mbarrier::bulk_copy, &[&[S, G, MULTICAST], HINTS]),
        Op::STAS => (mbarrier::store_and_report, &[SIZES]),
        Op::ATOMG | Op::ATOM | Op::ATOMS | Op::RED => {
            (atomic::update, &[atomic::OPERATIONS, atomic::TYPES, HINTS, &[FTZ, RN, SPIN]])
        }
        Op::LDGSTS => (asynchronous::start_copy, &[SIZES, HINTS, &[ZFILL]]),
        Op::LDGDEPBAR => (asynchronous::commit_copies, &[]),
        Op::DEPBAR => (asynchronous::await_copies, &[&[LE]]),

        Op::LDSM if inst.has(S4TO8) => (matrix::load_nibbles, &[&[S4TO8, M816, Two, Four]]),
        Op::LDSM | Op::STSM => (matrix::transfer, &[&[B16, M88, MT88, Two, Four]]),
        Op::MOVM => (matrix::transpose, &[&[B16, MT88]]),
        Op::HMMA if inst.has(M8N8K4) => (mma::multiply_step, &[&[M8N8K4, F16, F32], mma::STEPS]),
        Op::HMMA | Op::QMMA | Op::IMMA | Op::BMMA | Op::DMMA => (
            mma::multiply,
            &[convert::FLOATS, convert::INTEGERS, mma::SHAPES, ROUNDINGS, &[SP, SAT, AND, XOR, POPC]],
        ),
        Op::HGMMA | Op::QGMMA | Op::IGMMA | Op::BGMMA => {
            (warpgroup::issue, &[convert::FLOATS, convert::INTEGERS, WARPGROUP, &[SP, SAT, AND, POPC]])
        }
        Op::WARPGROUP_DEPBAR => (warpgroup::await_groups, &[&[LE, GSB0]]),
        Op::USETMAXREG => (warpgroup::set_register_count, &[&[TRY_ALLOC, DEALLOC, CTAPOOL]]),
        Op::UTMALDG | Op::UTMASTG => (tensor_copy::copy, &[tensor_copy::DIMENSIONS, &[MULTICAST]]),

        Op::BRA => (control::branch, &[&[DIV, CONV, U, ANY]]),
        Op::BRX | Op::BRXU | Op::CALL | Op::RET => (control::jump, &[&[REL, ABS, NOINC, NODEC]]),
        Op::RPCMOV => (control::move_return_address, &[&[B32, RpcLow, RpcHigh]]),
        Op::LEPC => (control::code_address, &[]),
        Op::EXIT => (control::exit, &[&[KEEPREFCOUNT]]),
        Op::BPT => (control::trap, &[&[TRAP]]),
        Op::BSSY => (control::join_barrier, &[]),
        Op::BREAK => (control::leave_barrier, &[]),
        Op::BSYNC => (control::await_barrier, &[]),
        Op::BMOV => (control::move_barrier, &[&[B32, CLEAR]]),
        Op::WARPSYNC => (control::synchronize_warp, &[&[ALL, COLLECTIVE, EXCLUSIVE]]),
        Op::ENDCOLLECTIVE => (control::end_collective, &[]),
        Op::YIELD | Op::NANOSLEEP => (control::give_way, &[&[WARP, RAND, SYNCS]]),
        Op::BAR => (control::block_barrier, &[&[SYNC, ARV, RED, POPC, AND, OR, DEFER_BLOCKING]]),
        Op::B2R => (control::barrier_result, &[&[RESULT]]),
        Op::UCGABAR_ARV | Op::UCGABAR_WAIT => (control::cluster_barrier, &[]),
        Op::NOP
        | Op::WARPGROUP_ARRIVE
        | Op::UTMACCTL
        | Op::UTMAPF
        | Op::CCTLL
        | Op::SYNCS_CCTL
        | Op::UBLKPF
        | Op::UTMACMDFLUSH
        | Op::PMTRIG
        | Op::MEMBAR
        | Op::ERRBAR
        | Op::CGAERRBAR
        | Op::FENCE
        | Op::CCTL
        | Op::ACQBULK
        | Op::PREEXIT => (|_| Ok(()), &[Mod::EVERY]),
        _ => return Err(format!("the emulator does not execute {name}")),
    };
    let is_known =
        |modifier: &Mod| modifier.columns().is_some() || known.iter().any(|group| group.contains(modifier));
    match inst.mods.iter().find(|modifier| !is_known(modifier)) {
        Some(modifier) => Err(format!("the emulator does not execute {name} with .{}", modifier.name())),
        None => Ok(handler),
    }
}
