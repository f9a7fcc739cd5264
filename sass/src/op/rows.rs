//! One row for each machine operation:
//! `NAME [destinations] [sources] latency class {families} effects;`, each operand as `Name:role`.

use ir::Effects;

use super::columns::{Dst, Family, OpInfo, Role, Src, positions};
use crate::class::Class;

macro_rules! ops {
    ($(
        $(#[$doc:meta])*
        $name:ident [$($dst:ident: $dst_role:ident)*] [$($src:ident: $src_role:ident)*]
        $class:ident $({$($family:ident)*})? $($effect:ident)|*;
    )*) => {
        /// Named as nvdisasm names them, with `_` for `.` where a suffix changes the operands or the timing.
        /// `IMAD.MOV`, `IMAD.SHL` and `IMAD.IADD` are only ways to print `IMAD`.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Op { $($(#[$doc])* $name),* }

        pub(super) static INFO: [OpInfo; Op::ALL.len()] = [$(OpInfo {
            name: stringify!($name),
            dsts: &[$(Role::$dst_role),*],
            srcs: &[$(Role::$src_role),*],
            class: Class::$class,
            families: Family::empty()$($(.union(Family::$family))*)?,
            effects: Effects::empty()$(.union(Effects::$effect))*,
            dst_positions: positions(&[$(Dst::$dst as usize),*]),
            src_positions: positions(&[$(Src::$src as usize),*]),
        }),*];

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

ops! {
    /// A copy within a file, or of a constant register; the allocator removes it or makes it real.
    COPY [D:R] [A:R] Pseudo {PSEUDO};
    /// Defines a register of any file with no particular value; the allocator removes it.
    UNDEF [D:R] [] Pseudo {PSEUDO};
    /// `result words... = call site index, [pointer], argument words...`, one operand for each word, and a
    /// pair or nothing for the pointer. The allocator turns it into a calling sequence.
    INVOKE [D:R] [Site:I Pointer:R Arguments:R] Control {PSEUDO} FENCE | CONVERGENT;

    /// `Lanes` are those of each quad that take part.
    MOV [D:R] [A:B Lanes:I] Alu;
    /// `A` if the condition holds.
    SEL [D:R] [A:R B:B Condition:P] Alu;
    PRMT [D:R] [A:R Selector:B B:B] Alu;
    /// The carries go in only with `.X`.
    IADD3 [D:R Carry:P SecondCarry:P] [A:R B:B C:R Carry:P SecondCarry:P] Alu;
    VIADD [D:R] [A:R B:B] Multiply;
    IMAD [D:R] [A:R B:B C:B Carry:P] Multiply;
    /// `D` and `C` are pairs.
    IMAD_WIDE [D:R Carry:P] [A:R B:B C:B Carry:P] Wide {WIDE_MULTIPLY};
    /// The high word of `IMAD_WIDE`.
    IMAD_HI [D:R Carry:P] [A:R B:B C:B Carry:P] Wide {WIDE_MULTIPLY};
    /// `High` is that of `A`, with `.HI` unless `.SX32`.
    LEA [D:R Carry:P] [A:R B:B High:R Shift:I Carry:P] Alu;
    /// `P` is whether `D` is not zero.
    LOP3 [D:R P:P] [A:R B:B C:R Table:I Condition:P] Alu;
    SHF [D:R] [Low:R Shift:B High:B] Alu;
    IABS [D:R] [A:B] Alu;
    /// The smaller if the condition holds.
    IMNMX [D:R] [A:R B:B Condition:P] Alu;
    VIMNMX [D:R] [A:R B:B Condition:P] Alu;
    VIMNMX3 [D:R] [A:R B:B C:R Condition:P] Alu;
    VIADDMNMX [D:R] [A:R B:B C:B Condition:P] Alu;
    VABSDIFF [D:R P:P] [A:R B:B C:B] Alu;
    VABSDIFF4 [D:R P:P] [A:R B:B C:B] Alu;
    /// `LowResult` goes with `.EX`.
    ISETP [P:P Q:P] [A:R B:B Combined:P LowResult:P] Alu;
    SGXT [D:R] [A:R B:B] Alu;
    /// `d = start, width`.
    BMSK [D:R] [A:R B:B] Alu;
    POPC [D:R] [A:B] Transcendental;
    FLO [D:R P:P] [A:B] Transcendental;
    BREV [D:R] [A:B] Transcendental;
    IDP [D:R] [A:R B:B C:R] Multiply;
    I2I [D:R] [A:B] Alu;
    I2IP [D:R] [A:R B:B C:R] Alu;
    /// A table for each result. `C` may be uniform. General registers give their sign bits.
    PLOP3 [P:P Q:P] [A:P B:P C:P Table:I SecondTable:I] Alu;
    /// It also reads the predicates in the mask, which are not operands.
    P2R [D:R] [A:R Mask:B] Vote {PREDICATE_MASK};
    /// It writes the predicates in the mask, which are not operands.
    R2P [] [A:R Mask:B] Vote {PREDICATE_MASK} ORDERED;

    FADD [D:R] [A:R B:B] Float {SINGLE_ARITHMETIC};
    FMUL [D:R] [A:R B:B] Float {SINGLE_ARITHMETIC};
    FFMA [D:R] [A:R B:B C:B] Float {SINGLE_ARITHMETIC};
    FMNMX [D:R] [A:R B:B Condition:P] Alu;
    FSEL [D:R] [A:R B:B Condition:P] Alu;
    FSET [D:R] [A:R B:B Combined:P] Alu;
    FSETP [P:P Q:P] [A:R B:B Combined:P] Alu;
    FCHK [P:P] [A:R B:B] Transcendental;
    MUFU [D:R] [A:B] Transcendental;
    DADD [D:R] [A:R B:B] Double {DOUBLE};
    DMUL [D:R] [A:R B:B] Double {DOUBLE};
    DFMA [D:R] [A:R B:B C:B] Double {DOUBLE};
    /// On pairs: the low or the high half of the carry-less product, exclusive-ored with `C`.
    CLMAD [D:R] [A:R B:B C:B] Carryless {DOUBLE};
    DSETP [P:P Q:P] [A:R B:B Combined:P] Double {DOUBLE};
    HADD2 [D:R] [A:R B:B] Half {HALF_ARITHMETIC PACKED_HALF};
    HMUL2 [D:R] [A:R B:B] Half {HALF_ARITHMETIC PACKED_HALF};
    /// The predicate goes with `.RELU`.
    HFMA2 [D:R] [A:R B:B C:B Condition:P] Half {HALF_ARITHMETIC PACKED_HALF};
    HMNMX2 [D:R] [A:R B:B Condition:P] HalfCompare {PACKED_HALF};
    VHMNMX [D:R] [A:R B:B C:R Condition:P] Alu;
    /// The signs are by lane of a quad.
    FSWZADD [D:R] [A:R B:R Signs:I] Float CONVERGENT;
    HSET2 [D:R] [A:R B:B Combined:P] HalfCompare {PACKED_HALF};
    HSETP2 [P:P Q:P] [A:R B:B Combined:P] HalfCompare {PACKED_HALF};
    F2F [D:R] [A:B] Transcendental;
    F2I [D:R] [A:B] Transcendental;
    I2F [D:R] [A:B] Transcendental;
    I2FP [D:R] [A:B] Alu;
    FRND [D:R] [A:B] Transcendental;
    /// `d = high element, low element, merged word`; a form with one source has it second.
    F2FP [D:R] [A:R B:B C:R] Alu;
    F2IP [D:R] [A:R B:B C:R] Alu;

    S2R [D:R] [A:S] Special;
    /// Writes a pair, or one register with `.32`.
    CS2R [D:R] [A:S] Dispatch;
    S2UR [D:U] [A:S] Special;
    R2UR [D:U P:P] [A:R] Special CONVERGENT;
    UMOV [D:U] [A:Ui] UniformMove;
    /// A constant; or none, an address in read-only global memory, no descriptor, and `!UPT`.
    ULDC [D:U] [Constant:K Base:R UniformBase:U Offset:I Descriptor:U Condition:Up] UniformMove;
    /// Each uniform operation has the operands of its vector twin.
    USEL [D:U] [A:U B:Ui Condition:Up] Uniform;
    UPRMT [D:U] [A:U Selector:Ui B:U] Uniform;
    /// With `.64`, its registers are pairs and its immediate is sign-extended.
    UIADD3 [D:U Carry:Up SecondCarry:Up] [A:U B:Ui C:U Carry:Up SecondCarry:Up] Uniform;
    UIMAD [D:U] [A:U B:Ui C:Ui Carry:Up] Uniform;
    UIMAD_WIDE [D:U Carry:Up] [A:U B:Ui C:U Carry:Up] Uniform;
    ULEA [D:U Carry:Up] [A:U B:Ui High:U Shift:I Carry:Up] Uniform;
    ULOP3 [D:U P:Up] [A:U B:Ui C:U Table:I Condition:Up] Uniform;
    USHF [D:U] [Low:U Shift:Ui High:Ui] Uniform;
    UISETP [P:Up Q:Up] [A:U B:Ui Combined:Up LowResult:Up] Uniform;
    USGXT [D:U] [A:U B:Ui] Uniform;
    UBMSK [D:U] [A:U B:Ui] Uniform;
    UPOPC [D:U] [A:Ui] Uniform;
    UFLO [D:U P:Up] [A:Ui] Uniform;
    UBREV [D:U] [A:Ui] Uniform;
    UPLOP3 [P:Up Q:Up] [A:Up B:Up C:Up Table:I SecondTable:I] Uniform;
    UP2UR [D:U] [A:U Mask:Ui] Uniform {PREDICATE_MASK};
    UR2UP [] [A:U Mask:Ui] Uniform {PREDICATE_MASK} ORDERED;

    LDC [D:R] [Constant:K] ConstantLoad;
    LDG [D:R P:P] [Base:R UniformBase:U Offset:I Descriptor:U Condition:P] Global READS_GLOBAL | MAY_FAULT;
    LD [D:R] [Base:R UniformBase:U Offset:I Descriptor:U Condition:P] Global READS | MAY_FAULT;
    LDS [D:R] [Base:R UniformBase:U Offset:I] Shared {SHARED_ACCESS} READS_SHARED | MAY_FAULT;
    LDL [D:R] [Base:R UniformBase:U Offset:I] Local READS_LOCAL | MAY_FAULT;
    LDSM [D:R] [Base:R UniformBase:U Offset:I] Shared {SHARED_ACCESS} READS_SHARED | MAY_FAULT | CONVERGENT;
    STG [] [Base:R UniformBase:U Offset:I Descriptor:U Data:R] Global WRITES_GLOBAL | MAY_FAULT;
    ST [] [Base:R UniformBase:U Offset:I Descriptor:U Data:R] Global WRITES | MAY_FAULT;
    STS [] [Base:R UniformBase:U Offset:I Data:R] Shared {SHARED_ACCESS} WRITES_SHARED | MAY_FAULT;
    STL [] [Base:R UniformBase:U Offset:I Data:R] Local WRITES_LOCAL | MAY_FAULT;
    STSM [] [Base:R UniformBase:U Offset:I Data:R]
        Shared {SHARED_ACCESS} WRITES_SHARED | MAY_FAULT | CONVERGENT;
    ATOMG [D:R P:P] [Base:R UniformBase:U Offset:I Descriptor:U Data:R NewValue:R]
        Global READS_GLOBAL | WRITES_GLOBAL | ORDERED | MAY_FAULT;
    ATOM [D:R P:P] [Base:R UniformBase:U Offset:I Descriptor:U Data:R NewValue:R] Global FENCE | MAY_FAULT;
    ATOMS [D:R] [Base:R UniformBase:U Offset:I Data:R NewValue:R]
        Shared {SHARED_ACCESS} READS_SHARED | WRITES_SHARED | ORDERED | MAY_FAULT;
    /// Printed as `REDG` on sm_90.
    RED [] [Base:R UniformBase:U Offset:I Descriptor:U Data:R]
        Global READS_GLOBAL | WRITES_GLOBAL | ORDERED | MAY_FAULT;
    /// A reduction over the copies of a multicast address.
    LDGMC [D:R] [Base:R UniformBase:U Offset:I Descriptor:U] Remote READS_GLOBAL | ORDERED | MAY_FAULT;
    QSPC [D:R P:P] [Base:R UniformBase:U Offset:I] Special;
    CCTL [] [Base:R UniformBase:U Offset:I] Control FENCE;
    CCTLL [] [Base:R UniformBase:U Offset:I] Remote FENCE;
    MEMBAR [] [] Control FENCE;
    ERRBAR [] [] Control FENCE;
    CGAERRBAR [] [] Control FENCE;
    FENCE [] [] Special FENCE;
    /// The first address is the shared one. Its uniform base is one register, or a pair whose second
    /// register is the high word of the descriptor.
    LDGSTS [] [Base:R UniformBase:U Offset:I GlobalBase:R GlobalUniformBase:U GlobalOffset:I Descriptor:U
        Condition:P]
        AsyncCopy READS_GLOBAL | WRITES_SHARED | ORDERED | ASYNC | MAY_FAULT;
    LDGDEPBAR [] [] Commit ORDERED | ASYNC;
    /// The mask is of further scoreboards.
    DEPBAR [] [Scoreboard:I Count:I Mask:I] Control FENCE;
    /// This thread's earlier `LDGSTS` arrive on the memory barrier at the address.
    ARRIVES [] [Base:R UniformBase:U Offset:I] Remote FENCE | ASYNC;
    /// Gives the state.
    SYNCS_ARRIVE [D:R] [Base:R UniformBase:U Offset:I Count:R] Remote {MBARRIER} FENCE | MAY_FAULT;
    /// The data is the high word of a state.
    SYNCS_PHASECHK [P:P] [Base:R UniformBase:U Offset:I Data:R] Remote {MBARRIER} FENCE | MAY_FAULT;
    SYNCS_LD [D:R] [Base:R UniformBase:U Offset:I] Remote {MBARRIER} FENCE | MAY_FAULT;
    /// Exchanges a pair, at an address with no general base.
    SYNCS_EXCH [D:U] [Base:R UniformBase:U Offset:I Data:U] Remote {MBARRIER} FENCE | MAY_FAULT;
    SYNCS_CCTL [] [Base:R UniformBase:U Offset:I] Remote {MBARRIER} FENCE | MAY_FAULT;
    /// The base is a pair: the destination, then its memory barrier.
    STAS [] [Base:R UniformBase:U Offset:I Data:R] Remote FENCE | ASYNC | MAY_FAULT;
    REDAS [] [Base:R UniformBase:U Offset:I Data:R] Remote FENCE | ASYNC | MAY_FAULT;
    /// A shared destination is followed by its memory barrier; a shared source is one register.
    UBLKCP [] [Destination:U Source:U Size:U Descriptor:U] Remote {BULK_COPY} FENCE | ASYNC | MAY_FAULT;
    UBLKRED [] [Destination:U Source:U Size:U Descriptor:U] Remote {BULK_COPY} FENCE | ASYNC | MAY_FAULT;
    UBLKPF [] [Source:U Size:U Descriptor:U] Remote {BULK_COPY} ORDERED | ASYNC;
    /// A shared address and a memory barrier precede the coordinates, and a mask follows the offsets.
    UTMALDG [] [Coordinates:U TensorMap:U TensorOffsets:U Descriptor:U] Remote FENCE | ASYNC | MAY_FAULT;
    /// A shared address precedes the coordinates, and there are no offsets.
    UTMASTG [] [Coordinates:U TensorMap:U TensorOffsets:U Descriptor:U] Remote FENCE | ASYNC | MAY_FAULT;
    UTMAREDG [] [Coordinates:U TensorMap:U TensorOffsets:U Descriptor:U] Remote FENCE | ASYNC | MAY_FAULT;
    UTMAPF [] [Coordinates:U TensorMap:U TensorOffsets:U Descriptor:U] Remote ORDERED | ASYNC;
    UTMACCTL [] [TensorMap:U] Remote FENCE;
    UTMACMDFLUSH [] [] Remote FENCE | ASYNC;
    UCGABAR_ARV [] [] Control FENCE | CONVERGENT;
    UCGABAR_WAIT [] [] Control FENCE | CONVERGENT;

    /// `D` has the first two channels, and `P` whether the texels are resident. The handle is a constant before
    /// sm_90 and a uniform pair on it; with `.B` it is absent, and leads `B` (`TXD`, `TXQ`: `A`).
    TEX [D:R Rest:R P:P] [A:R B:R Handle:B Index:I Channels:I] Remote READS_GLOBAL | MAY_FAULT;
    TLD [D:R Rest:R P:P] [A:R B:R Handle:B Index:I Channels:I] Remote READS_GLOBAL | MAY_FAULT;
    TLD4 [D:R Rest:R P:P] [A:R B:R Handle:B Index:I Channels:I] Remote READS_GLOBAL | MAY_FAULT;
    TXD [D:R Rest:R P:P] [A:R B:R Handle:B Index:I Channels:I] Remote READS_GLOBAL | MAY_FAULT;
    TXQ [D:R Rest:R P:P] [A:R B:R Handle:B Index:I Channels:I] Remote READS_GLOBAL | MAY_FAULT;
    /// The handle is one register or a constant.
    SULD [D:R P:P] [Coordinates:R Handle:B Index:I] Remote {SURFACE} READS_GLOBAL | ORDERED | MAY_FAULT;
    SUST [] [Coordinates:R Handle:B Index:I Data:R] Remote {SURFACE} WRITES_GLOBAL | ORDERED | MAY_FAULT;
    SURED [] [Coordinates:R Handle:B Index:I Data:R]
        Remote {SURFACE} READS_GLOBAL | WRITES_GLOBAL | ORDERED | MAY_FAULT;

    /// `P` is whether the lane is in range.
    SHFL [D:R P:P] [A:R Lane:Ri Clamp:Ri] Shuffle CONVERGENT;
    /// `D` is the ballot.
    VOTE [D:R P:P] [Condition:P] Vote CONVERGENT;
    VOTEU [D:U P:Up] [Condition:P] UniformMove CONVERGENT;
    MATCH [D:R P:P] [A:R] Special CONVERGENT;
    REDUX [D:U] [A:R] Special CONVERGENT;
    /// `D` is the mask of the elected lane.
    ELECT [D:U P:P] [Condition:P] UniformMove CONVERGENT | ORDERED;
    MOVM [D:R] [A:R] Shuffle CONVERGENT;
    /// The metadata and the selector go with `.SP`.
    HMMA [D:R] [A:R B:R Accumulator:R Condition:Up Metadata:R Selector:I] Mma33 {WARP_MMA} CONVERGENT;
    IMMA [D:R] [A:R B:R Accumulator:R Condition:Up Metadata:R Selector:I] Mma33 {WARP_MMA} CONVERGENT;
    QMMA [D:R] [A:R B:R Accumulator:R Condition:Up Metadata:R Selector:I] Mma33 {WARP_MMA} CONVERGENT;
    BMMA [D:R] [A:R B:R Accumulator:R Condition:Up] Mma33 {WARP_MMA} CONVERGENT;
    DMMA [D:R] [A:R B:R Accumulator:R Condition:Up] DoubleMma {WARP_MMA} CONVERGENT;
    /// The condition is whether to add the accumulator. The descriptor is four uniform registers, a pair for A
    /// and a pair for B; with `A` in registers, the second pair is enough.
    HGMMA [D:R] [A:R Descriptor:U Accumulator:R Condition:Up Metadata:R Selector:I]
        GroupMma {WARPGROUP_MMA} READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    IGMMA [D:R] [A:R Descriptor:U Accumulator:R Condition:Up Metadata:R Selector:I]
        GroupMma {WARPGROUP_MMA} READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    QGMMA [D:R] [A:R Descriptor:U Accumulator:R Condition:Up Metadata:R Selector:I]
        GroupMma {WARPGROUP_MMA} READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    BGMMA [D:R] [A:R Descriptor:U Accumulator:R Condition:Up Metadata:R Selector:I]
        GroupMma {WARPGROUP_MMA} READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    WARPGROUP_ARRIVE [] [] GroupArrive FENCE | CONVERGENT;
    /// That many groups may stay in flight.
    WARPGROUP_DEPBAR [] [Count:I] GroupWait FENCE | CONVERGENT;
    /// `P` is whether `.TRY_ALLOC` was granted.
    USETMAXREG [P:Up] [Count:I] Special FENCE | CONVERGENT;

    /// Two registers are one and the same: the barrier in its low bits, the count of threads above.
    BAR [] [Barrier:Ri Count:Ri Condition:P] Barrier FENCE | CONVERGENT;
    B2R [D:R P:P] [] Special FENCE | CONVERGENT;
    /// The label ends a `.COLLECTIVE`. On sm_90 a full mask is `.ALL` with no operand.
    WARPSYNC [] [Mask:B Label:L] Control FENCE | CONVERGENT;
    ENDCOLLECTIVE [] [] Control FENCE | CONVERGENT;
    /// The label is the block that holds the `BSYNC`; as code, the instruction after that `BSYNC`.
    BSSY [D:Cb] [Label:L] Control ORDERED | CONVERGENT;
    BSYNC [] [Barrier:Cb] Control FENCE | CONVERGENT;
    BREAK [] [Barrier:Cb Condition:P] Control ORDERED | CONVERGENT;
    /// Between a barrier and a general register, in either direction.
    BMOV [D:R] [A:Cb] Special ORDERED;
    YIELD [] [] Control ORDERED | CONVERGENT;
    NANOSLEEP [] [A:B] Control ORDERED;
    /// To or from the return address, which `Rpc.LO` or `Rpc.HI` names.
    RPCMOV [D:R] [A:R] Dispatch ORDERED;
    PMTRIG [] [A:I] Control ORDERED;
    /// The mask goes with `.DIV` and `.CONV`; with `.U` it is a uniform predicate.
    BRA [] [Label:L Condition:P Mask:U] Control FENCE;
    /// Jumps to the sum of a pair and the label.
    BRX [] [A:R Label:L] Control FENCE;
    BRXU [] [A:U Label:L] Control FENCE;
    /// Calls the sum of the label and a pair.
    CALL [] [Label:L A:R] Control FENCE;
    /// Returns to the sum of a pair and the label.
    RET [] [A:R Label:L Condition:P] Control FENCE;
    LEPC [D:R] [Label:L] Dispatch ORDERED;
    EXIT [] [Condition:P] Control FENCE;
    BPT [] [A:I] Control FENCE;
    /// Before scheduling, it marks the end of an acquiring load.
    NOP [] [] Control FENCE;
    ACQBULK [] [] Control FENCE;
    PREEXIT [] [] Control FENCE;
}
