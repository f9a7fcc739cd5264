//! What the forms of `transfers.txt` need around them.

use std::fmt::Write;

use super::MEMORY_BYTES;

/// The tensor behind every map: `u32` elements, the fastest dimension first, without gaps.
pub const TENSOR_SIZES: [u64; 5] = [16, 4, 4, 4, 4];
const BOX_SIZES: [u32; 5] = [8, 2, 2, 2, 2];

pub fn is_clustered(text: &str) -> bool {
    text.contains("%peer")
}

/// The rank that follows `name` in the text.
pub fn rank_of(name: &str, text: &str) -> Option<usize> {
    text.split_once(name)?.1.get(..1)?.parse().ok()
}

/// The statement, after the code that sets up what it names.
pub fn in_context(statement: &str, sm: u32) -> String {
    let mut ptx = String::from(
        ".reg .pred %first, %leader, %few, %elected; .reg .b16 %short; .reg .b32 %barrier, %peer, %peer_barrier; \
         setp.eq.u32 %first, %thread, 0; and.b32 %word, %thread, 31; setp.eq.u32 %leader, %word, 0; \
         rem.u32 %word, %thread, 13; setp.eq.u32 %few, %word, 0; \
         mad.lo.u32 %cell, %thread, 128, %base; mad.wide.u32 %source, %thread, 128, %memory; ",
    );
    if statement.contains("%elected") {
        ptx += "elect.sync _|%elected, -1; ";
    }
    if statement.contains("barrier]") {
        ptx += ".shared .align 8 .b64 arrivals; mov.u32 %barrier, arrivals; \
                @%first mbarrier.init.shared.b64 [%barrier], 1; ";
    }
    if let Some(rank) = rank_of("%map", statement) {
        ptx += &tiled_map(rank);
    }
    if let Some(rank) = rank_of("%columns", statement) {
        let _ = write!(ptx, ".reg .b64 %columns{rank}; cvta.param.u64 %columns{rank}, columns; ");
    }
    ptx += if sm >= 90 { "fence.proxy.async; bar.sync 0; " } else { "bar.sync 0; " };
    if is_clustered(statement) {
        ptx += "mov.u32 %word, %cluster_ctarank; xor.b32 %word, %word, 1; mapa.shared::cluster.u32 %peer, %cell, %word; \
                mapa.shared::cluster.u32 %peer_barrier, %barrier, %word; barrier.cluster.arrive; barrier.cluster.wait; ";
    }
    let spelled = statement.split("; ").map(|each| match each.strip_prefix("await ") {
        Some("0") => awaiting("mbarrier.arrive.shared.b64 _, [%barrier]"),
        Some(bytes) => awaiting(&format!("mbarrier.arrive.expect_tx.shared.b64 _, [%barrier], {bytes}")),
        None if each == "drain" => "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0".into(),
        None => each.into(),
    });
    ptx += &spelled.collect::<Vec<_>>().join("; ");
    // The hardware keeps a barrier's state in a cache, so its bytes in memory mean nothing.
    for (space, place) in [(".shared", "%cell"), ("", "%generic_line")] {
        let initialises = |each: &str| {
            each.starts_with("mbarrier.init") && each.contains(&format!("{space}.b64 [{place}]"))
        };
        if statement.split("; ").any(initialises) && !statement.contains("inval") {
            let _ = write!(ptx, "; mbarrier.inval{space}.b64 [{place}]; st{space}.b64 [{place}], 0");
        }
    }
    if is_clustered(statement) {
        ptx += "; barrier.cluster.arrive; barrier.cluster.wait; mov.u32 %word, %cluster_ctarank; \
                setp.ne.u32 %more, %word, 0; @%more exit";
    }
    ptx
}

fn awaiting(arrival: &str) -> String {
    format!(
        "@%first {arrival}; waiting: mbarrier.test_wait.parity.shared.b64 %more, [%barrier], 0; @!%more bra waiting"
    )
}

/// The first warp builds the map from zeros, and publishes it behind the copy of shared memory.
fn tiled_map(rank: usize) -> String {
    let replace = |field: &str, bits: u32, value: String| {
        format!("@%first tensormap.replace.tile.shared::cta.{field}.b1024.b{bits} [draft], {value}; ")
    };
    let mut fields = replace("global_address", 64, "%memory".into())
        + &replace("rank", 32, (rank - 1).to_string())
        + &replace("elemtype", 32, "2".into());
    for axis in 0..rank {
        fields += &replace("global_dim", 32, format!("{axis}, {}", TENSOR_SIZES[axis]));
        fields += &replace("box_dim", 32, format!("{axis}, {}", BOX_SIZES[axis]));
        fields += &replace("element_stride", 32, format!("{axis}, 1"));
        if axis + 1 < rank {
            fields += &replace("global_stride", 64, format!("{axis}, {}", stride_after(axis)));
        }
    }
    format!(
        ".shared .align 128 .b8 draft[128]; .reg .b64 %map{rank}; mov.u32 %word, %ctaid.x; \
         mad.wide.u32 %map{rank}, %word, 128, %copied; add.u64 %map{rank}, %map{rank}, {MEMORY_BYTES}; \
         setp.ge.u32 %more, %thread, 32; @%more bra published; mov.u32 %word, draft; mad.lo.u32 %word, %thread, 4, %word; \
         st.shared.b32 [%word], 0; bar.warp.sync -1; {fields} bar.warp.sync -1; \
         tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%map{rank}], [draft], 128; \
         fence.proxy.tensormap::generic.acquire.gpu [%map{rank}], 128; \
         published: bar.sync 0; fence.proxy.tensormap::generic.acquire.gpu [%map{rank}], 128; "
    )
}

/// In bytes, of the dimension after `axis`.
pub fn stride_after(axis: usize) -> u64 {
    4 * TENSOR_SIZES[..=axis].iter().product::<u64>()
}
