//! The instructions that reach instruction selection under their own names.

use super::{Action, Row, SM_90A, row};
use ir::Effects;

const PURE: Effects = Effects::empty();
const ORDERED: Effects = Effects::ORDERED;
const FENCE: Effects = Effects::FENCE;
const FAULTS: Effects = Effects::MAY_FAULT;
const WARP: Effects = Effects::CONVERGENT;
const WARP_ORDERED: Effects = WARP.union(ORDERED);
const WARP_FENCE: Effects = WARP.union(FENCE);
const WARP_LOAD: Effects = WARP.union(FAULTS).union(Effects::READS);
const WARP_STORE: Effects = WARP.union(FAULTS).union(Effects::WRITES);
const MATRIX_LOAD: Effects = WARP.union(FAULTS).union(Effects::READS_SHARED);
const MATRIX_STORE: Effects = WARP.union(FAULTS).union(Effects::WRITES_SHARED);
const LATER: Effects = Effects::ASYNC.union(ORDERED).union(FAULTS);
const GROUP_MMA: Effects = WARP.union(LATER).union(Effects::READS_SHARED);
const COPY_IN: Effects = LATER.union(Effects::READS_GLOBAL).union(Effects::WRITES_SHARED);
const BULK: Effects = LATER.union(FENCE);
/// A kernel may not write what it reads through a texture.
const TEXTURE: Effects = FAULTS;
const SURFACE_LOAD: Effects = FAULTS.union(Effects::READS_GLOBAL).union(ORDERED);
const SURFACE_STORE: Effects = SURFACE_LOAD.union(Effects::WRITES_GLOBAL);

const fn intrinsic(pattern: &'static str, operands: &'static str, effects: Effects) -> Row {
    row(pattern, Action::Intrinsic(operands, effects))
}

#[rustfmt::skip]
pub(super) static ROWS: &[Row] = &[
    // Matrices
    intrinsic("mma sync aligned m8n8k4 @layout @layout f16|f32 f16 f16 f16|f32", "=D A B C", WARP).since(70, 64),
    intrinsic("mma sync aligned m16n8k8/75|m16n8k16/80 row col f16 f16 f16 f16", "=D A B C", WARP).since(75, 65),
    intrinsic("mma sync aligned m16n8k8/75|m16n8k16/80 row col f32 f16 f16 f32", "=D A B C", WARP).since(75, 65),
    intrinsic("mma sync aligned m16n8k8|m16n8k16 row col f32 bf16 bf16 f32", "=D A B C", WARP).since(80, 70),
    intrinsic("mma sync aligned m16n8k4|m16n8k8 row col f32 tf32 tf32 f32", "=D A B C", WARP).since(80, 70),
    intrinsic("mma sync aligned m16n8k32|m16n8k16/89/87 row col f32 @fp8 @fp8 f32", "=D A B C", WARP).since(89, 84),
    intrinsic("mma sync aligned m16n8k32|m16n8k16 row col f16 @fp8 @fp8 f16", "=D A B C", WARP).since(89, 87),
    intrinsic("mma sync aligned m8n8k4|m16n8k4/90|m16n8k8/90|m16n8k16/90 row col ?@round f64 f64 f64 f64", "=D A B C", WARP).since(80, 70),
    intrinsic("mma sync aligned m8n8k16|m16n8k16/80|m16n8k32/80 row col ?satfinite s32 s8|u8 s8|u8 s32", "=D A B C", WARP).since(75, 65),
    intrinsic("mma sync aligned m8n8k32|m16n8k32/80|m16n8k64/80 row col ?satfinite s32 s4|u4 s4|u4 s32", "=D A B C", WARP).since(75, 65),
    intrinsic("mma sync aligned m8n8k128|m16n8k128/80|m16n8k256/80 row col s32 b1 b1 s32 xor|and/80 popc", "=D A B C", WARP).since(75, 70),
    intrinsic("mma @sparse sync aligned m16n8k16|m16n8k32 row col f16 f16 f16 f16", "=D A B C b32 #0..3", WARP).since(80, 71),
    intrinsic("mma @sparse sync aligned m16n8k16|m16n8k32 row col f32 f16 f16 f32", "=D A B C b32 #0..3", WARP).since(80, 71),
    intrinsic("mma @sparse sync aligned m16n8k16|m16n8k32 row col f32 bf16 bf16 f32", "=D A B C b32 #0..3", WARP).since(80, 71),
    intrinsic("mma @sparse sync aligned m16n8k8|m16n8k16 row col f32 tf32 tf32 f32", "=D A B C b32 #0..3", WARP).since(80, 71),
    intrinsic("mma @sparse sync aligned m16n8k64 row col f32 @fp8 @fp8 f32", "=D A B C b32 #0..3", WARP).since(89, 84),
    intrinsic("mma @sparse sync aligned m16n8k32|m16n8k64 row col ?satfinite s32 s8|u8 s8|u8 s32", "=D A B C b32 #0..3", WARP).since(80, 71),
    intrinsic("mma @sparse sync aligned m16n8k64|m16n8k128 row col ?satfinite s32 s4|u4 s4|u4 s32", "=D A B C b32 #0..3", WARP).since(80, 71),
    intrinsic("wmma load a|b sync ?aligned @layout @wmma ?global|@cta f16|s8/72|u8/72|bf16/80", "=F [0] ?u32", WARP_LOAD).since(70, 60),
    intrinsic("wmma load c sync ?aligned @layout @wmma ?global|@cta f16|f32|s32/72", "=F [0] ?u32", WARP_LOAD).since(70, 60),
    intrinsic("wmma load a|b sync ?aligned @layout m16n16k8 ?global|@cta tf32", "=F [0] ?u32", WARP_LOAD).since(80, 70),
    intrinsic("wmma load c sync ?aligned @layout m16n16k8 ?global|@cta f32", "=F [0] ?u32", WARP_LOAD).since(80, 70),
    intrinsic("wmma load a|b|c sync ?aligned @layout m8n8k4 ?global|@cta f64", "=F [0] ?u32", WARP_LOAD).since(80, 70),
    intrinsic("wmma load a sync ?aligned row m8n8k32 ?global|@cta s4|u4", "=F [0] ?u32", WARP_LOAD).since(75, 63),
    intrinsic("wmma load b sync ?aligned col m8n8k32 ?global|@cta s4|u4", "=F [0] ?u32", WARP_LOAD).since(75, 63),
    intrinsic("wmma load a sync ?aligned row m8n8k128 ?global|@cta b1", "=F [0] ?u32", WARP_LOAD).since(75, 63),
    intrinsic("wmma load b sync ?aligned col m8n8k128 ?global|@cta b1", "=F [0] ?u32", WARP_LOAD).since(75, 63),
    intrinsic("wmma load c sync ?aligned @layout m8n8k32|m8n8k128 ?global|@cta s32", "=F [0] ?u32", WARP_LOAD).since(75, 63),
    intrinsic("wmma store d sync ?aligned @layout @wmma ?global|@cta f16|f32|s32/72", "[0] F ?u32", WARP_STORE).since(70, 60),
    intrinsic("wmma store d sync ?aligned @layout m16n16k8 ?global|@cta f32", "[0] F ?u32", WARP_STORE).since(80, 70),
    intrinsic("wmma store d sync ?aligned @layout m8n8k4 ?global|@cta f64", "[0] F ?u32", WARP_STORE).since(80, 70),
    intrinsic("wmma store d sync ?aligned @layout m8n8k32|m8n8k128 ?global|@cta s32", "[0] F ?u32", WARP_STORE).since(75, 63),
    intrinsic("wmma mma sync ?aligned @layout @layout @wmma f16|f32 f16|f32", "=D A B C", WARP).since(70, 60),
    intrinsic("wmma mma sync ?aligned @layout @layout @wmma s32 s8|u8 s8|u8 s32 ?satfinite", "=D A B C", WARP).since(72, 63),
    intrinsic("wmma mma sync ?aligned @layout @layout @wmma f32 bf16 bf16 f32", "=D A B C", WARP).since(80, 70),
    intrinsic("wmma mma sync ?aligned @layout @layout m16n16k8 f32 tf32 tf32 f32", "=D A B C", WARP).since(80, 70),
    intrinsic("wmma mma sync ?aligned @layout @layout m8n8k4 ?@round f64 f64 f64 f64", "=D A B C", WARP).since(80, 70),
    intrinsic("wmma mma sync ?aligned row col m8n8k32 s32 s4|u4 s4|u4 s32 ?satfinite", "=D A B C", WARP).since(75, 63),
    intrinsic("wmma mma sync ?aligned row col m8n8k128 xor|and/80 popc s32 b1 b1 s32", "=D A B C", WARP).since(75, 63),
    intrinsic("ldmatrix sync aligned m8n8 x1|x2|x4 ?trans ?@cta b16", "=X [0]", MATRIX_LOAD).since(75, 65),
    intrinsic("stmatrix sync aligned m8n8 x1|x2|x4 ?trans ?@cta b16", "[0] X", MATRIX_STORE).since(90, 78),
    intrinsic("movmatrix sync aligned m8n8 trans b16", "=b32 b32", WARP).since(75, 78),
    intrinsic("wgmma mma_async sync ?aligned m64nNk16 f16|f32 f16 f16", "+D W b64 pred #1,-1 #1,-1 ?#0,1 ?#0,1", GROUP_MMA).since(SM_90A, 80),
    intrinsic("wgmma mma_async sync ?aligned m64nNk16 f32 bf16 bf16", "+D W b64 pred #1,-1 #1,-1 ?#0,1 ?#0,1", GROUP_MMA).since(SM_90A, 80),
    intrinsic("wgmma mma_async sync ?aligned m64nNk8 f32 tf32 tf32", "+D W b64 pred #1,-1 #1,-1", GROUP_MMA).since(SM_90A, 80),
    intrinsic("wgmma mma_async sync ?aligned m64nNk32 f16|f32 @fp8 @fp8", "+D W b64 pred #1,-1 #1,-1", GROUP_MMA).since(SM_90A, 80),
    intrinsic("wgmma mma_async sync ?aligned m64nNk32 ?satfinite s32 s8|u8 s8|u8", "+D W b64 pred", GROUP_MMA).since(SM_90A, 80),
    intrinsic("wgmma mma_async sync ?aligned sp m64nNk32 f16|f32 f16 f16", "+D W b64 b32 #0..1 pred #1,-1 #1,-1 ?#0,1 ?#0,1", GROUP_MMA).since(SM_90A, 82),
    intrinsic("wgmma mma_async sync ?aligned sp m64nNk32 f32 bf16 bf16", "+D W b64 b32 #0..1 pred #1,-1 #1,-1 ?#0,1 ?#0,1", GROUP_MMA).since(SM_90A, 82),
    intrinsic("wgmma mma_async sync ?aligned sp m64nNk16 f32 tf32 tf32", "+D W b64 b32 #0..1 pred #1,-1 #1,-1", GROUP_MMA).since(SM_90A, 82),
    intrinsic("wgmma mma_async sync ?aligned sp m64nNk64 f16|f32 @fp8 @fp8", "+D W b64 b32 #0..1 pred #1,-1 #1,-1", GROUP_MMA).since(SM_90A, 82),
    intrinsic("wgmma mma_async sync ?aligned sp m64nNk64 ?satfinite s32 s8|u8 s8|u8", "+D W b64 b32 #0..1 pred", GROUP_MMA).since(SM_90A, 82),
    intrinsic("wgmma mma_async sync ?aligned m64nNk256 s32 b1 b1 and popc", "+D W b64 pred", GROUP_MMA).since(SM_90A, 80),
    intrinsic("wgmma fence sync ?aligned", "", WARP_FENCE).since(SM_90A, 80),
    intrinsic("wgmma commit_group sync ?aligned", "", WARP_ORDERED).since(SM_90A, 80),
    intrinsic("wgmma wait_group sync ?aligned", "#0..2147483647", WARP_FENCE).since(SM_90A, 80),
    intrinsic("setmaxnreg inc|dec sync aligned u32", "#24..256/8", WARP_FENCE).since(SM_90A, 80),
    // Asynchronous copies
    intrinsic("cp async ca @cta global ?@hint ?@prefetch", "[0] [1] #4,8,16 ?* L2::cache_hint?b64", COPY_IN).since(80, 70),
    intrinsic("cp async cg @cta global ?@hint ?@prefetch", "[0] [1] #16 ?* L2::cache_hint?b64", COPY_IN).since(80, 70),
    intrinsic("cp async commit_group", "", ORDERED).since(80, 70),
    intrinsic("cp async wait_group", "#", FENCE).since(80, 70),
    intrinsic("cp async wait_all", "", FENCE).since(80, 70),
    intrinsic("cp async mbarrier arrive ?noinc ?@cta b64", "[0]", FENCE).since(80, 70),
    intrinsic("cp async bulk shared::cluster global mbarrier::complete_tx::bytes ?multicast::cluster ?@hint", "[0] [1] u32 [0] multicast::cluster?b16 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp async bulk shared::cta global mbarrier::complete_tx::bytes ?@hint", "[0] [1] u32 [0] L2::cache_hint?b64", BULK).since(90, 86),
    intrinsic("cp async bulk shared::cluster shared::cta mbarrier::complete_tx::bytes", "[0] [1] u32 [0]", BULK).since(90, 80),
    intrinsic("cp async bulk global shared::cta bulk_group ?@hint", "[0] [1] u32 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp async bulk prefetch L2 global ?@hint", "[0] u32 L2::cache_hint?b64", ORDERED).since(90, 80),
    intrinsic("cp async bulk commit_group", "", FENCE).since(90, 80),
    intrinsic("cp async bulk wait_group ?read", "#", FENCE).since(90, 80),
    intrinsic("cp async bulk tensor @dimension shared::cluster global ?tile|im2col mbarrier::complete_tx::bytes ?multicast::cluster ?@hint", "[0] [,] [0] im2col?* multicast::cluster?b16 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp async bulk tensor @dimension shared::cta global ?tile|im2col mbarrier::complete_tx::bytes ?@hint", "[0] [,] [0] im2col?* L2::cache_hint?b64", BULK).since(90, 86),
    intrinsic("cp async bulk tensor @dimension global shared::cta ?tile|im2col_no_offs bulk_group ?@hint", "[,] [1] L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp async bulk prefetch tensor @dimension L2 global ?tile|im2col ?@hint", "[,] im2col?* L2::cache_hint?b64", ORDERED).since(90, 80),
    intrinsic("cp reduce async bulk shared::cluster shared::cta mbarrier::complete_tx::bytes add @word|u64", "[0] [1] u32 [0]", BULK).since(90, 80),
    intrinsic("cp reduce async bulk shared::cluster shared::cta mbarrier::complete_tx::bytes min|max @word", "[0] [1] u32 [0]", BULK).since(90, 80),
    intrinsic("cp reduce async bulk shared::cluster shared::cta mbarrier::complete_tx::bytes inc|dec u32", "[0] [1] u32 [0]", BULK).since(90, 80),
    intrinsic("cp reduce async bulk shared::cluster shared::cta mbarrier::complete_tx::bytes @logic b32", "[0] [1] u32 [0]", BULK).since(90, 80),
    intrinsic("cp reduce async bulk global shared::cta bulk_group ?@hint add @word|u64|f32|f64", "[0] [1] u32 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp reduce async bulk global shared::cta bulk_group ?@hint add noftz f16|bf16", "[0] [1] u32 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp reduce async bulk global shared::cta bulk_group ?@hint min|max @int32+|f16|bf16", "[0] [1] u32 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp reduce async bulk global shared::cta bulk_group ?@hint inc|dec u32", "[0] [1] u32 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp reduce async bulk global shared::cta bulk_group ?@hint @logic b32|b64", "[0] [1] u32 L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("cp reduce async bulk tensor @dimension global shared::cta @reduction ?tile|im2col_no_offs bulk_group ?@hint", "[,] [1] L2::cache_hint?b64", BULK).since(90, 80),
    intrinsic("st async ?weak ?cluster ?shared::cluster mbarrier::complete_tx::bytes ?v2|v4 @int32+|b32|b64|f32|f64", "[0] V [0]", BULK).since(90, 81),
    intrinsic("red async relaxed cluster ?shared::cluster mbarrier::complete_tx::bytes add @word|u64", "[0] T [0]", BULK).since(90, 81),
    intrinsic("red async relaxed cluster ?shared::cluster mbarrier::complete_tx::bytes min|max @word", "[0] T [0]", BULK).since(90, 81),
    intrinsic("red async relaxed cluster ?shared::cluster mbarrier::complete_tx::bytes inc|dec u32", "[0] T [0]", BULK).since(90, 81),
    intrinsic("red async relaxed cluster ?shared::cluster mbarrier::complete_tx::bytes @logic b32", "[0] T [0]", BULK).since(90, 81),
    // Barriers and fences
    intrinsic("mbarrier init ?@cta b64", "[0] u32", FENCE).since(80, 70),
    intrinsic("mbarrier inval ?@cta b64", "[0]", FENCE).since(80, 70),
    intrinsic("mbarrier expect_tx|complete_tx ?relaxed ?cta|cluster ?@shared b64", "[0] u32", FENCE).since(90, 80),
    intrinsic("mbarrier arrive|arrive_drop ?release|relaxed/90 ?cta|cluster/90 ?@shared b64", "=b64 [0] ?u32", FENCE).since(80, 70),
    intrinsic("mbarrier arrive|arrive_drop expect_tx ?release|relaxed ?cta|cluster ?@shared b64", "=b64 [0] u32", FENCE).since(90, 80),
    intrinsic("mbarrier arrive|arrive_drop noComplete ?release ?cta ?@cta b64", "=b64 [0] u32", FENCE).since(80, 70),
    intrinsic("mbarrier test_wait ?acquire|relaxed/90 ?cta|cluster/90 ?@cta b64", "=pred [0] b64", FENCE).since(80, 70),
    intrinsic("mbarrier test_wait parity ?acquire|relaxed/90 ?cta|cluster/90 ?@cta b64", "=pred [0] u32", FENCE).since(80, 71),
    intrinsic("mbarrier try_wait ?acquire|relaxed ?cta|cluster ?@cta b64", "=pred [0] b64 ?u32", FENCE).since(90, 78),
    intrinsic("mbarrier try_wait parity ?acquire|relaxed ?cta|cluster ?@cta b64", "=pred [0] u32 ?u32", FENCE).since(90, 78),
    intrinsic("mbarrier pending_count b64", "=u32 b64", PURE).since(80, 70),
    intrinsic("barrier cluster arrive ?release|relaxed ?aligned", "", WARP_FENCE).since(90, 78),
    intrinsic("barrier cluster wait ?acquire ?aligned", "", WARP_FENCE).since(90, 78),
    intrinsic("membar proxy alias", "", FENCE).since(60, 75),
    intrinsic("fence proxy alias", "", FENCE).since(70, 75),
    intrinsic("fence proxy async ?global|shared::cta|shared::cluster", "", FENCE).since(90, 80),
    intrinsic("fence proxy tensormap::generic release @scope", "", FENCE).since(90, 83),
    intrinsic("fence proxy tensormap::generic acquire @scope", "[0] #128", FENCE).since(90, 83),
    intrinsic("fence mbarrier_init release cluster", "", FENCE).since(90, 80),
    intrinsic("fence ?proxy ?async::generic acquire sync_restrict::shared::cluster cluster", "", FENCE).since(90, 86),
    intrinsic("fence ?proxy ?async::generic release sync_restrict::shared::cta cluster", "", FENCE).since(90, 86),
    intrinsic("griddepcontrol launch_dependents|wait", "", FENCE).since(90, 78),
    intrinsic("elect sync", "=u32|pred b32", WARP.union(Effects::AWAITED)).since(90, 80),
    // Addresses and caches
    intrinsic("mapa ?shared::cluster u32|u64", "=T T u32", PURE).since(90, 78),
    intrinsic("getctarank ?shared::cluster u32|u64", "=u32 T", PURE).since(90, 78),
    intrinsic("prefetch ?global|local L1|L2", "[0]", ORDERED),
    intrinsic("prefetch ?global L2::evict_last|L2::evict_normal", "[0]", ORDERED).since(80, 74),
    intrinsic("prefetch ?const|param tensormap", "[0]", ORDERED).since(90, 80),
    intrinsic("prefetchu L1", "[0]", ORDERED),
    intrinsic("applypriority ?global L2::evict_normal", "[0] #128", ORDERED).since(80, 74),
    intrinsic("discard ?global L2", "[0] #128", FENCE).since(80, 74),
    intrinsic("createpolicy fractional @l2 ?L2::evict_first|L2::evict_unchanged b64", "=b64 ?f32", PURE).since(80, 74),
    intrinsic("createpolicy range ?global @l2 ?L2::evict_first|L2::evict_unchanged b64", "=b64 [0] u32 u32", PURE).since(80, 74),
    intrinsic("createpolicy cvt L2 b64", "=b64 b64", PURE).since(80, 74),
    intrinsic("alloca ?local u32|u64", "=T T ?#", WARP_FENCE).since(52, 73),
    intrinsic("stacksave u32|u64", "=T", WARP_FENCE).since(52, 73),
    intrinsic("stackrestore u32|u64", "T", WARP_FENCE).since(52, 73),
    // Textures and surfaces
    intrinsic("tex ?base @texture v4|v2 @word|f32|@half s32|f32", "=V|pred [,] ?O ?f32", TEXTURE),
    intrinsic("tex level @texture v4|v2 @word|f32|@half s32|f32", "=V|pred [,] * ?O ?f32", TEXTURE),
    intrinsic("tex grad @texture v4|v2 @word|f32|@half s32|f32", "=V|pred [,] * * ?O ?f32", TEXTURE),
    intrinsic("tld4 r|g|b|a 2d|a2d|cube|acube v4 @word|f32 f32", "=V|pred [,] ?O ?f32", TEXTURE),
    intrinsic("txq width|height|depth|channel_data_type|channel_order|normalized_coords|array_size|num_mipmap_levels|num_samples|force_unnormalized_coords|filter_mode|addr_mode_0|addr_mode_1|addr_mode_2 b32", "=b32 [,]", TEXTURE),
    intrinsic("txq level width|height|depth b32", "=b32 [,] s32", TEXTURE),
    intrinsic("suld b @surface ?ca|cg|cs|cv ?v2|v4 b8|@bits @clamp", "=V [,]", SURFACE_LOAD),
    intrinsic("sust b @surface ?wb|cg|cs|wt ?v2|v4 b8|@bits @clamp", "[,] V", SURFACE_STORE),
    intrinsic("sust p 1d|2d|3d ?v2|v4 b32 @clamp", "[,] V", SURFACE_STORE),
    intrinsic("sured b add|min|max|and|or 1d|2d|3d @int32+|b32 @clamp", "[,] T", SURFACE_STORE),
    intrinsic("sured p add|min|max|and|or 1d|2d|3d b32|b64 @clamp", "[,] T", SURFACE_STORE),
    intrinsic("suq width|height|depth|channel_data_type|channel_order|array_size|memory_layout b32", "=b32 [,]", TEXTURE),
    // Others
    intrinsic("cvt pack sat u16|s16 s32", "=b32 s32 s32", PURE).since(72, 65),
    intrinsic("cvt pack sat u8|s8|u4|s4|u2|s2 s32 b32", "=b32 s32 s32 b32", PURE).since(72, 65),
    intrinsic("fma rn oob ?relu @half|@bhalf", "=T T T T", PURE).since(90, 81),
    intrinsic("nanosleep u32", "u32", ORDERED).since(70, 62),
    intrinsic("pmevent", "#0..15", ORDERED),
    intrinsic("pmevent mask", "#", ORDERED),
    intrinsic("brkpt", "", FENCE),
];
