//! The `wgmma` pipelines of a random program, with other statements running while they are in flight.

use super::{Generator, Place, setup};
use crate::random::program::Piece::{self, Fixed};
use crate::random::program::{Statement, TILE_BYTES, WARPGROUP_THREADS};

/// No operand of a `wgmma` lies below this register.
const FIRST_OPERAND: usize = 24;
/// The most MMAs in one commit group.
const LONGEST_GROUP: usize = 3;
/// Makes each byte part of a finite, normal number in every type of factor.
const TAME: &str = "and.b32 %t0, %t0, 0xb7b7b7b7; or.b32 %t0, %t0, 0x30303030;";

/// The depth and the types, and the operands after `scale-d` with A in shared memory and in registers.
const VARIANTS: [[&str; 3]; 7] = [
    ["k32.s32.<s8|u8>.s8", "", ""],
    ["k32.s32.s8.<s8|u8>", "", ""],
    ["k16.f32.f16.f16", ", <1|-1>, <1|-1>, <0|1>, <0|1>", ", <1|-1>, 1, <0|1>"],
    ["k16.f16.f16.f16", ", 1, <1|-1>, 0, <0|1>", ", 1, 1, 0"],
    ["k16.f32.bf16.bf16", ", 1, 1, 0, 0", ", 1, 1, <0|1>"],
    ["k8.f32.tf32.tf32", ", 1, <1|-1>", ", 1, 1"],
    ["k32.f32.e4m3.e4m3", ", 1, 1", ", <1|-1>, 1"],
];

#[derive(Clone)]
pub(super) struct Accumulator {
    /// The shape and the types.
    form: String,
    options: [&'static str; 2],
    registers: Vec<String>,
    /// What the names of its A operands start with.
    factors: String,
}

/// What a commit group may do to its registers before its fence.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    /// Earlier MMAs may still use them.
    Busy,
    Free,
}

impl Accumulator {
    fn is_of(&self, name: &str) -> bool {
        self.form.split('.').nth(1) == Some(name)
    }
}

impl Generator {
    pub(super) fn choose_accumulators(&mut self) {
        for set in 0..self.random.usize(2..=3) {
            let columns = [8, 8, 16, 16, 24, 32, 32, 64, 128][self.random.usize(..9)];
            let [types, shared, in_registers] = VARIANTS[self.random.usize(..VARIANTS.len())];
            let count = columns / if types.starts_with("k16.f16") { 4 } else { 2 };
            let form = self.fill(&format!("m64n{columns}{types}"));
            let registers = (0..count).map(|index| format!("%acc{set}x{index}")).collect();
            let (options, factors) = ([shared, in_registers], format!("%fac{set}x"));
            self.accumulators.push(Accumulator { form, options, registers, factors });
        }
    }

    /// A limit that every `wgmma` fits in, as a rule with little to spare.
    pub(super) fn tight_register_limit(&mut self) -> usize {
        let widest = self.accumulators.iter().map(|set| set.registers.len()).max().unwrap_or(0);
        // Four for A, and two that the hardware takes.
        (FIRST_OPERAND + widest + 6).next_multiple_of(8) + [0, 0, 8, 16, 32, 64, 128][self.random.usize(..7)]
    }

    /// Declares the registers and clears the accumulators. `%tiles` describes a matrix in shared memory.
    pub(super) fn warpgroup_setup(&mut self) -> Vec<Piece> {
        let mut pieces = vec![Fixed(".reg .b64 %tiles;".into())];
        for (set, Accumulator { registers, factors, .. }) in self.accumulators.iter().enumerate() {
            let count = registers.len();
            pieces.push(Fixed(format!(".reg .b32 %acc{set}x<{count}>, {factors}<{}>;", 4 * LONGEST_GROUP)));
            pieces
                .extend(registers.iter().map(|register| setup(register, format!("mov.b32 {register}, 0;"))));
        }
        let share = TILE_BYTES / WARPGROUP_THREADS;
        let mut text = format!(
            "and.b32 %t2, %thread, {}; mov.u32 %t3, tiles; mad.lo.s32 %t2, %t2, {share}, %t3;
             mad.lo.s32 %t1, %thread, 0x9e3779b1, %first;",
            WARPGROUP_THREADS - 1
        );
        for at in (0..share).step_by(4) {
            text += &format!("mad.lo.s32 %t1, %t1, 1664525, 77; shf.r.wrap.b32 %t0, %t1, %t1, 13; {TAME}");
            text += &format!("st.shared.b32 [%t2+{at}], %t0;");
        }
        // Core matrices lie 128 bytes apart along a row, and 256 apart from one row to the next.
        text += "fence.proxy.async; bar.sync 0; bfe.u32 %t3, %t3, 4, 14; or.b32 %t3, %t3, 0x80000;
                 mov.b64 %tiles, {%t3, 16};";
        pieces.push(setup("%tiles", text));
        pieces
    }

    /// Keeps some accumulators alive to the end of the kernel.
    pub(super) fn final_folds(&mut self) -> Vec<Statement> {
        let kept: Vec<_> = self.accumulators.clone().into_iter().filter(|_| self.random.bool()).collect();
        kept.iter().map(|set| Statement(vec![self.fold(set)])).collect()
    }

    pub(super) fn pipeline(&mut self, place: &Place) -> Statement {
        self.pipelines += 1;
        let mut sets = self.accumulators.clone();
        self.random.shuffle(&mut sets);
        let (first, second, inside) = (&sets[0], &sets[1], place.occupied_by("wgmma"));
        let wait = |groups: u32| Fixed(format!("wgmma.wait_group.sync.aligned {groups};"));
        let shape = self.random.u8(..4);
        // All four warps must give the same descriptor, and the counter of any other loop may differ among them.
        self.descriptor_step = if shape < 2 { "3".into() } else { format!("%c{}", place.depth) };
        let mut pieces = match shape {
            0 => self.commit_group(first, Start::Free, &inside),
            1 => [
                self.commit_group(second, Start::Free, &inside),
                self.commit_group(first, Start::Free, &inside),
                vec![wait(1), self.fold(second), self.meanwhile(&inside)],
            ]
            .concat(),
            // A GEMM's loop, which leaves a group in flight from round to round.
            2 => {
                let inside = Place { repeats: 3 * inside.repeats, ..inside };
                let round = [self.commit_group(first, Start::Busy, &inside), vec![wait(1)]].concat();
                self.rounds(round, place)
            }
            // Attention's loop: one MMA gives the factors of the next, which the next round awaits.
            _ => {
                let inside = Place { repeats: 3 * inside.repeats, ..inside };
                let round = [
                    vec![wait(self.random.u32(..2))],
                    self.commit_group(second, Start::Free, &inside),
                    vec![wait(0), self.fold(second)],
                    self.commit_group(first, Start::Free, &inside),
                ];
                self.rounds(round.concat(), place)
            }
        };
        pieces.extend([wait(0), self.fold(first)]);
        Statement(pieces)
    }

    fn rounds(&mut self, round: Vec<Piece>, place: &Place) -> Vec<Piece> {
        let ([head], counter) = (self.labels(), format!("%c{}", place.depth));
        let start = self.fixed(&format!(
            "and.b32 {counter}, <%first|%group|1>, 1; add.s32 {counter}, {counter}, 2;\n{head}:\n<|.pragma \"nounroll\";>"
        ));
        let back =
            format!("sub.s32 {counter}, {counter}, 1; setp.gt.s32 %q0, {counter}, 0; @%q0 bra {head};");
        [vec![start], round, vec![Fixed(back)]].concat()
    }

    fn meanwhile(&mut self, place: &Place) -> Piece {
        if self.random.bool() { self.body(place) } else { Piece::Body(Vec::new()) }
    }

    fn commit_group(&mut self, set: &Accumulator, start: Start, place: &Place) -> Vec<Piece> {
        let mut pieces = Vec::from_iter((start == Start::Free).then(|| self.refresh(set)));
        let (mut mmas, fences_each) = (Vec::new(), self.random.u8(..4) == 0);
        for index in 0..self.random.usize(1..=LONGEST_GROUP) {
            let factors: Vec<_> = (0..4).map(|word| format!("{}{}", set.factors, 4 * index + word)).collect();
            let in_registers = start == Start::Free && self.random.u8(..3) > 0;
            if in_registers {
                let load =
                    factors.iter().map(|factor| format!("mov.b32 %t0, $r; {TAME} mov.b32 {factor}, %t0;"));
                let load = self.fixed(&load.collect::<String>());
                match fences_each {
                    true => mmas.extend([load, Fixed("wgmma.fence.sync.aligned;".into())]),
                    false => pieces.push(load),
                }
            }
            let left = if in_registers { format!("{{{}}}", factors.join(", ")) } else { "%w0".into() };
            mmas.push(self.mma(set, &left, index == 0));
            if self.random.u8(..6) == 0 {
                mmas.push(self.body(place));
            }
        }
        pieces.extend([Fixed("wgmma.fence.sync.aligned;".into()), self.meanwhile(place)]);
        pieces.extend(mmas);
        pieces.extend([Fixed("wgmma.commit_group.sync.aligned;".into()), self.meanwhile(place)]);
        pieces
    }

    fn mma(&mut self, set: &Accumulator, left: &str, is_first: bool) -> Piece {
        // ptxas merges two MMAs with the same descriptors, so each gets a place of its own.
        let [skip] = self.labels();
        let descriptors = format!(
            "add.s64 %w0, %tiles, $(64); and.b32 %t0, <%first|%group|{}|5>, 7; mad.wide.u32 %w1, %t0, 8, %tiles;
             add.s64 %w1, %w1, {};",
            self.descriptor_step,
            self.labels % 128
        );
        let test = "and.b32 %t0, <%first|%second|%group>, <1|2|3>; setp.ne.s32 %q0, %t0, 0;";
        let (scale, branch) = match self.random.u8(..10) {
            0 => ("%q0", String::new()),
            1 => ("1", format!("@%q0 bra {skip};")),
            2..7 if is_first => ("0", String::new()),
            _ => ("1", String::new()),
        };
        let (form, sums, options) =
            (&set.form, set.registers.join(", "), set.options[usize::from(left != "%w0")]);
        self.fixed(&format!(
            "{descriptors} {test} {branch}
             wgmma.mma_async.sync.aligned.{form} {{{sums}}}, {left}, %w1, {scale}{options};\n{skip}:"
        ))
    }

    /// Leaves the accumulator as it is, or gives it new contents.
    fn refresh(&mut self, set: &Accumulator) -> Piece {
        let each = match self.random.u8(..4) {
            0 => "mov.b32 #, 0;",
            1 if set.is_of("s32") => "<add.s32 #, #|mov.b32 #>, $r;",
            1 if set.is_of("f32") => "mul.rn.f32 #, #, %t1;",
            1 => "xor.b32 #, #, 0x8000;",
            _ => "",
        };
        let all: String = set.registers.iter().map(|register| each.replace('#', register)).collect();
        self.fixed(&format!(
            "and.b32 %t0, $r, 1; cvt.rn.f32.u32 %t1, %t0; add.rn.f32 %t1, %t1, 0f3f000000; {all}"
        ))
    }

    /// Takes the accumulator, or a part of it, into the checksum and the variables.
    fn fold(&mut self, set: &Accumulator) -> Piece {
        let step = [1, 1, 1, 3][self.random.usize(..4)];
        let fold =
            |register| format!("mad.lo.s32 %sum, %sum, 33, {register}; <||xor.b32 $R, $r, {register};>");
        self.fixed(&set.registers.iter().step_by(step).map(fold).collect::<String>())
    }
}
