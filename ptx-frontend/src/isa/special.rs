//! The names of the special registers.

use ir::{Special, Special::*, Type};

type WithAxis = fn(u8) -> Special;

const WITH_AXES: [(&str, WithAxis); 8] = [
    ("%tid", Tid),
    ("%ntid", Ntid),
    ("%ctaid", Ctaid),
    ("%nctaid", Nctaid),
    ("%clusterid", ClusterId),
    ("%nclusterid", NClusterId),
    ("%cluster_ctaid", ClusterCtaid),
    ("%cluster_nctaid", ClusterNctaid),
];

const SCALARS: [(&str, Special); 29] = [
    ("%laneid", LaneId),
    ("%warpid", WarpId),
    ("%nwarpid", NWarpId),
    ("%smid", SmId),
    ("%nsmid", NSmId),
    ("%gridid", GridId),
    ("%lanemask_eq", LaneMaskEq),
    ("%lanemask_lt", LaneMaskLt),
    ("%lanemask_le", LaneMaskLe),
    ("%lanemask_gt", LaneMaskGt),
    ("%lanemask_ge", LaneMaskGe),
    ("%clock", Clock),
    ("%clock_hi", ClockHigh),
    ("%clock64", Clock64),
    ("%globaltimer", GlobalTimer),
    ("%globaltimer_lo", GlobalTimer),
    ("%globaltimer_hi", GlobalTimer),
    ("%dynamic_smem_size", DynamicSharedSize),
    ("%total_smem_size", TotalSharedSize),
    ("%aggr_smem_size", AggregateSharedSize),
    ("%reserved_smem_offset_begin", ReservedSharedStart),
    ("%reserved_smem_offset_0", ReservedSharedStart),
    ("%reserved_smem_offset_1", ReservedSharedSecond),
    ("%reserved_smem_offset_end", ReservedSharedUsed),
    ("%reserved_smem_offset_cap", ReservedSharedEnd),
    ("%current_graph_exec", CurrentGraph),
    ("%is_explicit_cluster", IsExplicitCluster),
    ("%cluster_ctarank", ClusterCtaRank),
    ("%cluster_nctarank", ClusterNctaRank),
];

pub(crate) fn axes(base: &str) -> Option<[Special; 3]> {
    WITH_AXES.iter().find(|(known, _)| *known == base).map(|&(_, special)| [0, 1, 2].map(special))
}

pub(crate) fn named(name: &str) -> Option<Special> {
    if let Some((base, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z", "r", "g", "b"].iter().position(|&letter| letter == axis)? % 3;
        return axes(base).map(|all| all[axis]);
    }
    let numbered = |name: &str, prefix: &str, count: u8| {
        name.strip_prefix(prefix)?.parse().ok().filter(|&number| number < count)
    };
    let scalar = SCALARS.iter().find(|(known, _)| *known == name).map(|&(_, special)| special);
    scalar
        .or_else(|| numbered(name, "%envreg", 32).map(EnvReg))
        .or_else(|| numbered(name.strip_suffix("_64").unwrap_or(name), "%pm", 8).map(PerformanceCounter))
}

pub(crate) fn is_special_register(name: &str) -> bool {
    name.starts_with('%') && (named(name).is_some() || axes(name).is_some())
}

pub(crate) fn names() -> impl Iterator<Item = String> {
    let with_axes =
        WITH_AXES.iter().flat_map(|(base, _)| ["x", "y", "z"].map(|axis| format!("{base}.{axis}")));
    with_axes.chain(SCALARS.iter().map(|(name, _)| name.to_string()))
}

/// The oldest target and PTX ISA that have the register.
pub(crate) fn since(special: Special) -> (u32, u32) {
    match special {
        ClusterId(_) | NClusterId(_) | ClusterCtaid(_) | ClusterNctaid(_) => (90, 78),
        ClusterCtaRank | ClusterNctaRank | IsExplicitCluster => (90, 78),
        AggregateSharedSize => (90, 81),
        CurrentGraph => (50, 80),
        _ if special.is_in_reserved_shared() => (80, 76),
        _ => (0, 0),
    }
}

/// The numbers of bits that `mov` can take from the register `name`. The oldest ones once had 16.
pub(crate) fn widths(special: Special, name: &str) -> std::ops::RangeInclusive<u32> {
    match special {
        Tid(_) | Ntid(_) | Ctaid(_) | Nctaid(_) => 16..=32,
        GridId => 16..=64,
        IsExplicitCluster => 1..=1,
        Clock64 | CurrentGraph => 64..=64,
        _ if name == "%globaltimer" || name.ends_with("_64") => 64..=64,
        _ => 32..=32,
    }
}

pub(crate) fn type_of(special: Special) -> Type {
    match special {
        GridId | Clock64 | GlobalTimer | PerformanceCounter(_) | CurrentGraph => Type::B64,
        IsExplicitCluster => Type::Pred,
        _ => Type::B32,
    }
}
