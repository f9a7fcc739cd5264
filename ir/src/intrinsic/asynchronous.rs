//! Asynchronous copies, and the barriers and fences that order them.

use super::modifiers::{Modifiers, class};
use super::{DataType, IntrinsicOp, Reduction};
use crate::{Scope, Space};

/// `cp.async`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AsyncCopy {
    /// `.cg`.
    pub bypasses_l1: bool,
    /// As [`Access::prefetch`](crate::Access::prefetch).
    pub prefetch: u8,
    pub has_policy: bool,
}

/// `cp.async.bulk` and `cp.reduce.async.bulk`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BulkCopy {
    /// `None` for a linear copy.
    pub tensor: Option<TensorMode>,
    pub is_prefetch: bool,
    pub reduction: Option<Reduction>,
    /// What a linear reduction works on.
    pub ty: Option<DataType>,
    /// It completes on an `mbarrier`, and not in a group.
    pub signals_mbarrier: bool,
    pub is_multicast: bool,
    pub has_policy: bool,
    pub ignores_out_of_bounds: bool,
    /// The scope of a `.relaxed` copy; `None` for a weak one.
    pub scope: Option<Scope>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TensorMode {
    Tile,
    Im2col,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CopyGroup {
    Commit,
    Wait,
    WaitAll,
    CommitBulk,
    /// With `reads_only`, it waits only until the sources have been read.
    WaitBulk {
        reads_only: bool,
    },
}

/// `cp`, `st.async` and `red.async`.
pub(super) fn decode_transfer(opcode: &str, modifiers: &mut Modifiers) -> Option<IntrinsicOp> {
    modifiers.take("async").then_some(())?;
    modifiers.ignore(&["global", "shared", "shared::cta", "shared::cluster", "weak", "b128"]);
    Some(match opcode {
        "st" | "red" => {
            modifiers.ignore(&["relaxed", "cluster", "mbarrier::complete_tx::bytes", "v2", "v4"]);
            let ty = modifiers.next();
            IntrinsicOp::RemoteStore(if opcode == "red" { Some((modifiers.next()?, ty?)) } else { None })
        }
        _ if modifiers.take("bulk") => decode_bulk(modifiers),
        _ if modifiers.take("commit_group") => IntrinsicOp::CopyGroup(CopyGroup::Commit),
        _ if modifiers.take("wait_group") => IntrinsicOp::CopyGroup(CopyGroup::Wait),
        _ if modifiers.take("wait_all") => IntrinsicOp::CopyGroup(CopyGroup::WaitAll),
        _ if modifiers.take("mbarrier") => {
            IntrinsicOp::ArriveAfterCopies { increments: !modifiers.ignore(&["arrive", "b64"]).take("noinc") }
        }
        _ => IntrinsicOp::AsyncCopy(AsyncCopy {
            bypasses_l1: modifiers.either("cg", "ca")?,
            prefetch: modifiers.choose(&[("L2::64B", 1), ("L2::128B", 2), ("L2::256B", 4)]).unwrap_or(0),
            has_policy: modifiers.take("L2::cache_hint"),
        }),
    })
}

fn decode_bulk(modifiers: &mut Modifiers) -> IntrinsicOp {
    if modifiers.take("commit_group") {
        return IntrinsicOp::CopyGroup(CopyGroup::CommitBulk);
    }
    if modifiers.take("wait_group") {
        let reads_only = modifiers.take("read") || modifiers.take("sync_restrict::proxy::async");
        return IntrinsicOp::CopyGroup(CopyGroup::WaitBulk { reads_only });
    }
    modifiers.ignore(&["reduce", "bulk_group", "noftz", "L2", "tile", "1d", "2d", "3d", "4d", "5d"]);
    let is_im2col = modifiers.take("im2col") || modifiers.take("im2col_no_offs");
    let scope = modifiers.scope();
    IntrinsicOp::BulkCopy(BulkCopy {
        tensor: modifiers.take("tensor").then_some(if is_im2col {
            TensorMode::Im2col
        } else {
            TensorMode::Tile
        }),
        is_prefetch: modifiers.take("prefetch"),
        reduction: modifiers.next(),
        ty: modifiers.next(),
        signals_mbarrier: modifiers.take("mbarrier::complete_tx::bytes"),
        is_multicast: modifiers.take("multicast::cluster"),
        has_policy: modifiers.take("L2::cache_hint"),
        ignores_out_of_bounds: modifiers.take("ignore_oob"),
        scope: modifiers.take("relaxed").then_some(scope),
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mbarrier {
    Init(MbarrierLayout),
    CheckLayout(MbarrierLayout),
    Invalidate,
    PendingCount,
    /// `test_wait` and `try_wait`.
    TestPhase(PhaseTest),
    /// `arrive` and `arrive_drop`.
    Arrive(Arrival),
    ExpectTx,
    CompleteTx,
}

class!(MbarrierLayout { V0 = "layout::v0", V1 = "layout::v1" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PhaseTest {
    /// `try_wait`.
    pub may_suspend: bool,
    pub by_parity: bool,
    pub acquires_in_cluster: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arrival {
    /// `arrive_drop`.
    pub drops: bool,
    pub expects_tx: bool,
    pub no_complete: bool,
    pub releases_in_cluster: bool,
    pub space: Space,
}

impl Mbarrier {
    pub(super) fn decode(modifiers: &mut Modifiers) -> Option<Self> {
        modifiers.ignore(&["b64", "acquire", "release", "phase_type::primary", "phase_type::conditional"]);
        let (space, scope, is_relaxed) = (modifiers.space(), modifiers.scope(), modifiers.take("relaxed"));
        let orders_cluster = scope == Scope::Cluster && !is_relaxed;
        if let Some(may_suspend) = modifiers.either("try_wait", "test_wait") {
            let by_parity = modifiers.take("parity");
            return Some(Self::TestPhase(PhaseTest {
                may_suspend,
                by_parity,
                acquires_in_cluster: orders_cluster,
            }));
        }
        if let Some(drops) = modifiers.either("arrive_drop", "arrive") {
            return Some(Self::Arrive(Arrival {
                drops,
                expects_tx: modifiers.take("expect_tx"),
                no_complete: modifiers.take("noComplete"),
                releases_in_cluster: orders_cluster,
                space,
            }));
        }
        let layout = modifiers.next().unwrap_or(MbarrierLayout::V0);
        modifiers.choose(&[
            ("init", Self::Init(layout)),
            ("check_layout", Self::CheckLayout(layout)),
            ("inval", Self::Invalidate),
            ("pending_count", Self::PendingCount),
            ("expect_tx", Self::ExpectTx),
            ("complete_tx", Self::CompleteTx),
        ])
    }
}

/// The proxy fences, and those that order only some accesses. Any other is an [`Op::Fence`](crate::Op::Fence).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fence {
    AsyncGlobal,
    AsyncSharedCta,
    /// `fence.proxy.async` for the cluster's shared memory, or for all memory.
    AsyncSharedCluster,
    Alias,
    AcquireAlias,
    ReleaseAlias,
    ReleaseAliasReads,
    AcquireTensorMap,
    ReleaseTensorMap(Scope),
    AcquireSharedCluster,
    ReleaseSharedCta,
    ReleaseSharedClusterReads,
    ReleaseMbarrierInit,
}

impl Fence {
    pub(super) fn decode(modifiers: &mut Modifiers) -> Option<Self> {
        let scope = modifiers.ignore(&["proxy", "async::generic"]).scope();
        let is_alias = modifiers.take("alias");
        Some(match modifiers.either("acquire", "release") {
            None if is_alias => Self::Alias,
            None => match modifiers.take("async").then(|| modifiers.space())? {
                Space::Global => Self::AsyncGlobal,
                Space::Shared => Self::AsyncSharedCta,
                _ => Self::AsyncSharedCluster,
            },
            Some(true) if is_alias => Self::AcquireAlias,
            Some(true) => modifiers.choose(&[
                ("tensormap::generic", Self::AcquireTensorMap),
                ("sync_restrict::shared::cluster", Self::AcquireSharedCluster),
            ])?,
            Some(false) if is_alias && modifiers.take("sync_restrict::read") => Self::ReleaseAliasReads,
            Some(false) if is_alias => Self::ReleaseAlias,
            Some(false) => modifiers.choose(&[
                ("tensormap::generic", Self::ReleaseTensorMap(scope)),
                ("sync_restrict::shared::cta", Self::ReleaseSharedCta),
                ("sync_restrict::shared::cluster::read", Self::ReleaseSharedClusterReads),
                ("mbarrier_init", Self::ReleaseMbarrierInit),
            ])?,
        })
    }

    /// Whether later reads may see writes that earlier ones could not.
    pub fn may_acquire(self) -> bool {
        use Fence::*;
        match self {
            Alias | AcquireAlias | ReleaseAlias | ReleaseAliasReads | AcquireTensorMap
            | AcquireSharedCluster => true,
            AsyncGlobal
            | AsyncSharedCta
            | AsyncSharedCluster
            | ReleaseTensorMap(_)
            | ReleaseSharedCta
            | ReleaseSharedClusterReads
            | ReleaseMbarrierInit => false,
        }
    }
}
