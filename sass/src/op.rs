//! One row for each machine operation: its destinations, its sources and its effects.

use ir::Effects;

/// What may stand in an operand position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// General registers.
    R,
    /// General or uniform registers, an immediate or a constant. At most one `B` operand of an
    /// instruction is not a general register.
    B,
    /// General registers or an immediate.
    Ri,
    /// A predicate.
    P,
    /// Uniform registers.
    U,
    /// Uniform registers or an immediate; at most one immediate in an instruction.
    Ui,
    /// A uniform predicate.
    Up,
    /// An immediate.
    I,
    /// A constant with an optional index register.
    K,
    /// A special register.
    S,
    /// A convergence barrier.
    Cb,
    /// A place in the code.
    L,
}

#[derive(Clone, Copy, Debug)]
pub struct OpInfo {
    pub name: &'static str,
    pub dsts: &'static [Role],
    pub srcs: &'static [Role],
    /// Before modifiers; ask [`Inst::effects`](crate::Inst::effects).
    pub effects: Effects,
}

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident [$($dst:ident)*] [$($src:ident)*] $($effect:ident)|*;)*) => {
        /// Named as nvdisasm names them, with `_` for `.` where a suffix changes the operands or the timing.
        /// `IMAD.MOV`, `IMAD.SHL` and `IMAD.IADD` are only ways to print `IMAD`.
        ///
        /// An *address* is three sources: base registers, uniform base registers, byte offset. A base of
        /// two registers is 64 bits wide. A *descriptor* is a uniform pair, absent on sm_75.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Op { $($(#[$doc])* $name),* }

        static INFO: &[OpInfo] = &[$(OpInfo {
            name: stringify!($name),
            dsts: &[$(Role::$dst),*],
            srcs: &[$(Role::$src),*],
            effects: Effects::empty()$(.union(Effects::$effect))*,
        }),*];

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

impl Op {
    #[inline]
    pub fn info(self) -> &'static OpInfo {
        &INFO[self as usize]
    }
}

ops! {
    /// A copy within a file, or of a constant register; the allocator removes it or makes it real.
    COPY [R] [R];
    /// Defines a register of any file with no particular value; the allocator removes it.
    UNDEF [R] [];
    /// `result words... = call site index, [pointer], argument words...`, one operand for each word, and a
    /// pair or nothing for the pointer. The allocator turns it into a calling sequence.
    INVOKE [R] [I R R] FENCE | CONVERGENT;

    /// `d = a, lanes of each quad that take part`.
    MOV [R] [B I];
    /// `d = a, b, p`: `a` if `p`.
    SEL [R] [R B P];
    /// `d = a, selector, b`.
    PRMT [R] [R B B];
    /// `d, carry, carry = a, b, c, carry, carry`; the carries in only with `.X`.
    IADD3 [R P P] [R B R P P];
    VIADD [R] [R B];
    /// `d = a, b, c, carry`.
    IMAD [R] [R B B P];
    /// `pair, carry = a, b, pair, carry`.
    IMAD_WIDE [R P] [R B B P];
    /// `d, carry = a, b, pair, carry`: the high word of `IMAD_WIDE`.
    IMAD_HI [R P] [R B B P];
    /// `d, carry = a, b, high word of a (with .HI, unless .SX32), shift, carry`.
    LEA [R P] [R B R I P];
    /// `d, d != 0 = a, b, c, table, p`.
    LOP3 [R P] [R B R I P];
    /// `d = low, amount, high`.
    SHF [R] [R B B];
    IABS [R] [B];
    /// `d = a, b, p`: the smaller if `p`.
    IMNMX [R] [R B P];
    VIMNMX [R] [R B P];
    VIMNMX3 [R] [R B R P];
    VIADDMNMX [R] [R B B P];
    VABSDIFF [R P] [R B B];
    VABSDIFF4 [R P] [R B B];
    /// `p, q = a, b, combined predicate, result of the low words (with .EX)`.
    ISETP [P P] [R B P P];
    SGXT [R] [R B];
    /// `d = start, width`.
    BMSK [R] [R B];
    POPC [R] [B];
    FLO [R P] [B];
    BREV [R] [B];
    IDP [R] [R B R];
    I2I [R] [B];
    I2IP [R] [R B R];
    /// `p, q = a, b, c, table of p, table of q`; `c` may be uniform. General registers give their sign bits.
    PLOP3 [P P] [P P P I I];
    /// `d = a, mask`; it also reads the predicates in the mask, which are not operands.
    P2R [R] [R B];
    /// `a, mask`; it writes the predicates in the mask, which are not operands.
    R2P [] [R B] ORDERED;

    FADD [R] [R B];
    FMUL [R] [R B];
    FFMA [R] [R B B];
    FMNMX [R] [R B P];
    FSEL [R] [R B P];
    FSET [R] [R B P];
    FSETP [P P] [R B P];
    FCHK [P] [R B];
    MUFU [R] [B];
    DADD [R] [R B];
    DMUL [R] [R B];
    DFMA [R] [R B B];
    /// Pairs: `d = a, b, c`. The low or the high half of the carry-less product, exclusive-ored with `c`.
    CLMAD [R] [R B B];
    DSETP [P P] [R B P];
    HADD2 [R] [R B];
    HMUL2 [R] [R B];
    /// The predicate goes with `.RELU`.
    HFMA2 [R] [R B B P];
    HMNMX2 [R] [R B P];
    VHMNMX [R] [R B R P];
    /// `d = a, b, signs by lane of a quad`.
    FSWZADD [R] [R R I] CONVERGENT;
    HSET2 [R] [R B P];
    HSETP2 [P P] [R B P];
    F2F [R] [B];
    F2I [R] [B];
    I2F [R] [B];
    I2FP [R] [B];
    FRND [R] [B];
    /// `d = high element, low element, merged word`; a form with one source has it second.
    F2FP [R] [R B R];
    F2IP [R] [R B R];

    S2R [R] [S];
    /// Writes a pair, or one register with `.32`.
    CS2R [R] [S];
    S2UR [U] [S];
    R2UR [U P] [R] CONVERGENT;
    UMOV [U] [Ui];
    /// A constant; or none, an address in read-only global memory, no descriptor, and `!UPT`.
    ULDC [U] [K R U I U Up];
    /// Each uniform operation has the operands of its vector twin.
    USEL [U] [U Ui Up];
    UPRMT [U] [U Ui U];
    /// With `.64`, its registers are pairs and its immediate is sign-extended.
    UIADD3 [U Up Up] [U Ui U Up Up];
    UIMAD [U] [U Ui Ui Up];
    UIMAD_WIDE [U Up] [U Ui U Up];
    ULEA [U Up] [U Ui U I Up];
    ULOP3 [U Up] [U Ui U I Up];
    USHF [U] [U Ui Ui];
    UISETP [Up Up] [U Ui Up Up];
    USGXT [U] [U Ui];
    UBMSK [U] [U Ui];
    UPOPC [U] [Ui];
    UFLO [U Up] [Ui];
    UBREV [U] [Ui];
    UPLOP3 [Up Up] [Up Up Up I I];
    UP2UR [U] [U Ui];
    UR2UP [] [U Ui] ORDERED;

    LDC [R] [K];
    /// `data, p = address, descriptor, p`.
    LDG [R P] [R U I U P] READS_GLOBAL | MAY_FAULT;
    LD [R] [R U I U P] READS | MAY_FAULT;
    /// `data = address`.
    LDS [R] [R U I] READS_SHARED | MAY_FAULT;
    LDL [R] [R U I] READS_LOCAL | MAY_FAULT;
    LDSM [R] [R U I] READS_SHARED | MAY_FAULT | CONVERGENT;
    /// `address, descriptor, data`.
    STG [] [R U I U R] WRITES_GLOBAL | MAY_FAULT;
    ST [] [R U I U R] WRITES | MAY_FAULT;
    /// `address, data`.
    STS [] [R U I R] WRITES_SHARED | MAY_FAULT;
    STL [] [R U I R] WRITES_LOCAL | MAY_FAULT;
    STSM [] [R U I R] WRITES_SHARED | MAY_FAULT | CONVERGENT;
    /// `old, p = address, descriptor, data, new value of .CAS`.
    ATOMG [R P] [R U I U R R] READS_GLOBAL | WRITES_GLOBAL | ORDERED | MAY_FAULT;
    ATOM [R P] [R U I U R R] FENCE | MAY_FAULT;
    /// `old = address, data, new value of .CAS`.
    ATOMS [R] [R U I R R] READS_SHARED | WRITES_SHARED | ORDERED | MAY_FAULT;
    /// `address, descriptor, data`. Printed as `REDG` on sm_90.
    RED [] [R U I U R] READS_GLOBAL | WRITES_GLOBAL | ORDERED | MAY_FAULT;
    /// `data = address, descriptor`: a reduction over the copies of a multicast address.
    LDGMC [R] [R U I U] READS_GLOBAL | ORDERED | MAY_FAULT;
    /// `d, p = address`.
    QSPC [R P] [R U I];
    /// `address`.
    CCTL [] [R U I] FENCE;
    CCTLL [] [R U I] FENCE;
    MEMBAR [] [] FENCE;
    ERRBAR [] [] FENCE;
    CGAERRBAR [] [] FENCE;
    FENCE [] [] FENCE;
    /// `shared address, global address, descriptor, p`. A uniform base of the shared address is one
    /// register, or a pair whose second register is the high word of the descriptor.
    LDGSTS [] [R U I R U I U P] READS_GLOBAL | WRITES_SHARED | ORDERED | ASYNC | MAY_FAULT;
    LDGDEPBAR [] [] ORDERED | ASYNC;
    /// `scoreboard, count, mask of further scoreboards`.
    DEPBAR [] [I I I] FENCE;
    /// `address` of a memory barrier, on which this thread's earlier `LDGSTS` arrive.
    ARRIVES [] [R U I] FENCE | ASYNC;
    /// `state = address, count`.
    SYNCS_ARRIVE [R] [R U I R] FENCE | MAY_FAULT;
    /// `p = address, high word of a state`.
    SYNCS_PHASECHK [P] [R U I R] FENCE | MAY_FAULT;
    /// `state = address`.
    SYNCS_LD [R] [R U I] FENCE | MAY_FAULT;
    /// `old pair = address with no general base, new pair`.
    SYNCS_EXCH [U] [R U I U] FENCE | MAY_FAULT;
    /// `address`.
    SYNCS_CCTL [] [R U I] FENCE | MAY_FAULT;
    /// `address, data`; the base is a pair: the destination, then its memory barrier.
    STAS [] [R U I R] FENCE | ASYNC | MAY_FAULT;
    REDAS [] [R U I R] FENCE | ASYNC | MAY_FAULT;
    /// `destination pair, source, size word, descriptor`. A shared destination is followed by its memory
    /// barrier; a shared source is one register.
    UBLKCP [] [U U U U] FENCE | ASYNC | MAY_FAULT;
    UBLKRED [] [U U U U] FENCE | ASYNC | MAY_FAULT;
    /// `source pair, size word, descriptor`.
    UBLKPF [] [U U U] ORDERED | ASYNC;
    /// `(shared address, memory barrier, coordinates...), tensor map pair, offsets and mask, descriptor`.
    UTMALDG [] [U U U U] FENCE | ASYNC | MAY_FAULT;
    /// `(shared address, coordinates...), tensor map pair, nothing, descriptor`.
    UTMASTG [] [U U U U] FENCE | ASYNC | MAY_FAULT;
    UTMAREDG [] [U U U U] FENCE | ASYNC | MAY_FAULT;
    /// `coordinates, tensor map pair, offsets, descriptor`.
    UTMAPF [] [U U U U] ORDERED | ASYNC;
    /// `tensor map pair`.
    UTMACCTL [] [U] FENCE;
    UTMACMDFLUSH [] [] FENCE | ASYNC;
    UCGABAR_ARV [] [] FENCE | CONVERGENT;
    UCGABAR_WAIT [] [] FENCE | CONVERGENT;

    /// `first two channels, other channels, resident = a, b, handle, index, channel mask`. The handle is a
    /// constant before sm_90 and a uniform pair on it; with `.B` it is absent, and leads `b` (`TXD`, `TXQ`: `a`).
    TEX [R R P] [R R B I I] READS_GLOBAL | MAY_FAULT;
    TLD [R R P] [R R B I I] READS_GLOBAL | MAY_FAULT;
    TLD4 [R R P] [R R B I I] READS_GLOBAL | MAY_FAULT;
    TXD [R R P] [R R B I I] READS_GLOBAL | MAY_FAULT;
    TXQ [R R P] [R R B I I] READS_GLOBAL | MAY_FAULT;
    /// `data, p = coordinates, handle, index`. The handle is one register or a constant.
    SULD [R P] [R B I] READS_GLOBAL | ORDERED | MAY_FAULT;
    /// `coordinates, handle, index, data`.
    SUST [] [R B I R] WRITES_GLOBAL | ORDERED | MAY_FAULT;
    SURED [] [R B I R] READS_GLOBAL | WRITES_GLOBAL | ORDERED | MAY_FAULT;

    /// `d, in range = value, lane, clamp`.
    SHFL [R P] [R Ri Ri] CONVERGENT;
    /// `ballot, result = p`.
    VOTE [R P] [P] CONVERGENT;
    VOTEU [U Up] [P] CONVERGENT;
    MATCH [R P] [R] CONVERGENT;
    REDUX [U] [R] CONVERGENT;
    /// `mask of the elected lane, elected = p`.
    ELECT [U P] [P] CONVERGENT | ORDERED;
    MOVM [R] [R] CONVERGENT;
    /// `d = a, b, c, uniform predicate, metadata of .SP, selector of .SP`.
    HMMA [R] [R R R Up R I] CONVERGENT;
    IMMA [R] [R R R Up R I] CONVERGENT;
    QMMA [R] [R R R Up R I] CONVERGENT;
    BMMA [R] [R R R Up] CONVERGENT;
    DMMA [R] [R R R Up] CONVERGENT;
    /// `d = a, descriptors, c, whether to add c, metadata of .SP, selector of .SP`. The descriptors are four
    /// uniform registers, a pair for A and a pair for B; with `a` in registers, the second pair is enough.
    HGMMA [R] [R U R Up R I] READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    IGMMA [R] [R U R Up R I] READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    QGMMA [R] [R U R Up R I] READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    BGMMA [R] [R U R Up R I] READS_SHARED | ORDERED | CONVERGENT | ASYNC;
    WARPGROUP_ARRIVE [] [] FENCE | CONVERGENT;
    /// `groups that may stay in flight`.
    WARPGROUP_DEPBAR [] [I] FENCE | CONVERGENT;
    /// `granted (with .TRY_ALLOC) = count`.
    USETMAXREG [Up] [I] FENCE | CONVERGENT;

    /// `id, thread count, p`. Two registers are one and the same: the id in its low bits, the count above.
    BAR [] [Ri Ri P] FENCE | CONVERGENT;
    B2R [R P] [] FENCE | CONVERGENT;
    /// `mask, end of .COLLECTIVE`. On sm_90 a full mask is `.ALL` with no operand.
    WARPSYNC [] [B L] FENCE | CONVERGENT;
    ENDCOLLECTIVE [] [] FENCE | CONVERGENT;
    /// The label is the block that holds the `BSYNC`; as code, the instruction after that `BSYNC`.
    BSSY [Cb] [L] ORDERED | CONVERGENT;
    BSYNC [] [Cb] FENCE | CONVERGENT;
    /// `barrier, p`.
    BREAK [] [Cb P] ORDERED | CONVERGENT;
    /// Between a barrier and a general register, in either direction.
    BMOV [R] [Cb] ORDERED;
    YIELD [] [] ORDERED | CONVERGENT;
    NANOSLEEP [] [B] ORDERED;
    /// To or from the return address, which `Rpc.LO` or `Rpc.HI` names.
    RPCMOV [R] [R] ORDERED;
    PMTRIG [] [I] ORDERED;
    /// `target, p, mask of .DIV and .CONV or uniform predicate of .U`.
    BRA [] [L P U] FENCE;
    /// `pair, base`: jumps to their sum.
    BRX [] [R L] FENCE;
    BRXU [] [U L] FENCE;
    /// `target, pair`: calls their sum.
    CALL [] [L R] FENCE;
    /// `pair, base, condition`: returns to the sum of the first two.
    RET [] [R L P] FENCE;
    LEPC [R] [L] ORDERED;
    EXIT [] [P] FENCE;
    BPT [] [I] FENCE;
    /// Before scheduling, it marks the end of an acquiring load.
    NOP [] [] FENCE;
    ACQBULK [] [] FENCE;
    PREEXIT [] [] FENCE;
}
