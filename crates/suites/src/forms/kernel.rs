//! The kernel that tests one form, its inputs, and the comparison of its outputs.
//!
//! The kernel runs the form once for each *variant*: with operands loaded from memory, with each in turn
//! an immediate, with all of them immediates, and with operands that are kernel parameters.

use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use emulator::launch::{Buffer, Launch, Parameter};
use fastrand::Rng;
use harness::gpu::textures::SHAPES;

use super::list::{Form, Harness, OPERANDS, RESULTS};
use super::values::{Agreement, Type, Verdict};
use super::{BLOCK, block};

const CELL_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Loaded,
    Immediate(u64),
    Parameter,
}

pub struct Kernel<'a> {
    pub form: &'a Form,
    pub number: usize,
    pub name: String,
    variants: Vec<[Source; 4]>,
    parameters: [u64; 4],
    threads: usize,
    seed: u64,
}

impl<'a> Kernel<'a> {
    pub fn new(form: &'a Form, number: usize, threads: usize, seed: u64) -> Self {
        let seed = BuildHasherDefault::<DefaultHasher>::default().hash_one((&form.text, seed));
        let mut random = Rng::with_seed(seed);
        let mut pick = |ty: Option<Type>| {
            let Some(ty) = ty else { return 0 };
            if random.u8(..4) == 0 { ty.random(&mut random) } else { random.choice(ty.edges()).unwrap_or(0) }
        };
        let mut variants = vec![[Source::Loaded; 4]];
        for (index, &ty) in form.operands.iter().enumerate().filter(|(_, ty)| ty.is_some()) {
            for source in [Source::Immediate(pick(ty)), Source::Immediate(pick(ty)), Source::Parameter] {
                variants
                    .push(std::array::from_fn(|each| if each == index { source } else { Source::Loaded }));
            }
        }
        variants.push([Source::Parameter; 4]);
        // What a compiler folds an approximate function to need not be the hardware's approximation.
        for _ in 0..if form.approximate { 0 } else { 3 } {
            variants.push(form.operands.map(|ty| Source::Immediate(pick(ty))));
        }
        if form.approximate && form.operands[1].is_none() {
            variants.retain(|sources| !matches!(sources[0], Source::Immediate(_)));
        }
        let parameters = form.operands.map(pick);
        Self { form, number, name: format!("form{number}"), variants, parameters, threads, seed }
    }

    /// One line, so that an error's line number names the form.
    pub fn ptx(&self, sm: u32) -> String {
        if self.form.harness != Harness::Scalar {
            return block::ptx(&self.name, self.form, sm);
        }
        let handles = if self.form.uses_textures() { ", .param .align 8 .b8 handles[128]" } else { "" };
        let mut ptx = format!(
            ".entry {}(.param .u64 inputs, .param .u64 outputs, .param .u64 cells, .param .align 8 .b8 uniform[32]{handles}) {{ \
             .reg .b16 %h<4>; .reg .b32 %r<4>; .reg .b64 %w<4>; .reg .pred %p<4>; \
             .reg .b32 %thread, %block, %index, %word; .reg .b64 %in, %out; \
             mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mad.lo.u32 %index, %block, {BLOCK}, %thread; \
             ld.param.u64 %in, [inputs]; mad.wide.u32 %in, %index, 8, %in; \
             ld.param.u64 %out, [outputs]; mad.wide.u32 %out, %index, 8, %out; ",
            self.name
        );
        ptx += &self.special_registers();
        for (index, letter, ty) in named(&OPERANDS, &self.form.operands) {
            ptx += &load(
                &format!("%loaded_{letter}"),
                ty,
                "global",
                &format!("%in+{}", 8 * index * self.threads),
            );
        }
        for (number, sources) in self.variants.iter().enumerate() {
            let _ = write!(ptx, "{{ {} }} ", self.variant(number, sources));
        }
        ptx + "ret; }"
    }

    fn special_registers(&self) -> String {
        let mut ptx = String::new();
        if self.form.uses_textures() {
            for (index, (shape, ..)) in SHAPES.iter().enumerate() {
                for (kind, offset) in [("texture", 16 * index), ("surface", 16 * index + 8)] {
                    let _ = write!(
                        ptx,
                        ".reg .b64 %{kind}_{shape}; ld.param.b64 %{kind}_{shape}, [handles+{offset}]; "
                    );
                }
            }
            ptx += ".reg .b64 %mixed; .reg .b32 %column; shl.b32 %column, %thread, 4; and.b32 %word, %thread, 5; \
                    setp.eq.u32 %p0, %word, 0; selp.b64 %mixed, %texture_2d, %texture_other, %p0; ";
        } else if self.form.text.contains("[%") {
            ptx = format!(
                ".shared .align 16 .b8 memory[{}]; .reg .b32 %shared, %common_shared; .reg .b64 %global, %generic, %common; \
                 mov.u32 %common_shared, memory; mad.lo.u32 %shared, %thread, {CELL_BYTES}, %common_shared; \
                 add.u32 %shared, %shared, {CELL_BYTES}; cvt.u64.u32 %generic, %shared; cvta.shared.u64 %generic, %generic; \
                 ld.param.u64 %common, [cells]; mad.wide.u32 %common, %block, {}, %common; \
                 mad.wide.u32 %global, %thread, {CELL_BYTES}, %common; add.u64 %global, %global, {CELL_BYTES}; \
                 st.shared.u64 [%common_shared], 0; bar.sync 0; ",
                (BLOCK + 1) * CELL_BYTES,
                (BLOCK + 1) * CELL_BYTES,
            );
        }
        if self.form.text.contains("%halves") {
            ptx += ".reg .b32 %halves; and.b32 %halves, %thread, 16; shl.b32 %halves, 0xffff, %halves; ";
        }
        ptx
    }

    fn variant(&self, number: usize, sources: &[Source; 4]) -> String {
        let (mut ptx, mut text) = (String::new(), self.form.text.clone());
        for (index, letter, ty) in named(&OPERANDS, &self.form.operands) {
            let register = format!("%{letter}");
            let written = match sources[index] {
                Source::Loaded => format!("%loaded_{letter}"),
                Source::Parameter => {
                    ptx += &load(&register, ty, "param", &format!("uniform+{}", 8 * index));
                    register
                }
                // Braces hold only registers.
                Source::Immediate(bits) => {
                    ty.literal(bits).filter(|_| !text.contains('{')).unwrap_or_else(|| {
                        let _ = match ty.bits {
                            1 => write!(ptx, ".reg .pred {register}; setp.ne.u32 {register}, {bits}, 0; "),
                            width => {
                                write!(ptx, ".reg .b{width} {register}; mov.b{width} {register}, {bits:#x}; ")
                            }
                        };
                        register
                    })
                }
            };
            text = text.replace(&format!("${letter}"), &written);
        }
        let mut stores = String::new();
        for (index, letter, ty) in named(&RESULTS, &self.form.results) {
            text = text.replace(&format!("${letter}"), &format!("%{letter}"));
            let place = format!("[%out+{}]", 8 * self.output_row(number, index));
            let _ = match ty.bits {
                1 => write!(ptx, ".reg .pred %{letter}; ")
                    .and(write!(stores, "selp.u32 %word, 1, 0, %{letter}; st.global.u32 {place}, %word; ")),
                width => write!(ptx, ".reg .b{width} %{letter}; ")
                    .and(write!(stores, "st.global.b{width} {place}, %{letter}; ")),
            };
        }
        format!("{ptx}{text}; {stores}")
    }

    /// Where a result starts among the 64-bit words of the output.
    fn output_row(&self, variant: usize, result: usize) -> usize {
        (variant * RESULTS.len() + result) * self.threads
    }

    /// Pairs of edge values for the first two operands, all of them if they fit, then random values.
    pub fn launch(&self) -> Launch {
        if self.form.harness != Harness::Scalar {
            return block::launch(&self.name, &self.form.text, self.seed);
        }
        let mut random = Rng::with_seed(self.seed);
        let edges = self.form.operands.map(|ty| ty.map_or(vec![0], Type::edges));
        let mut pairs: Vec<[u64; 2]> =
            edges[0].iter().flat_map(|&first| edges[1].iter().map(move |&second| [first, second])).collect();
        if pairs.len() > self.threads * 3 / 4 {
            random.shuffle(&mut pairs);
            pairs.truncate(self.threads * 3 / 4);
        }
        let mut inputs = Vec::new();
        for (index, ty) in self.form.operands.iter().enumerate() {
            for thread in 0..self.threads {
                let value = match (pairs.get(thread), ty) {
                    (_, None) => 0,
                    (Some(pair), _) if index < 2 => pair[index],
                    (Some(_), _) => edges[index][random.usize(..edges[index].len())],
                    // One warp agrees on everything, for the sake of votes and matches.
                    (None, _) if thread >= self.threads - 32 => edges[index][edges[index].len() - 1],
                    (None, Some(ty)) => ty.random(&mut random),
                };
                inputs.extend(value.to_le_bytes());
            }
        }
        let blocks = self.threads / BLOCK;
        let outputs = vec![0; 8 * self.output_row(self.variants.len(), 0)];
        let cells = vec![0; blocks * (BLOCK + 1) * CELL_BYTES];
        let uniform =
            Parameter { bytes: self.parameters.map(u64::to_le_bytes).concat(), pointers: Vec::new() };
        Launch {
            entry: self.name.clone(),
            grid: [blocks as u32, 1, 1],
            block: [BLOCK as u32, 1, 1],
            parameters: (0..3).map(Parameter::pointer_to).chain([uniform]).collect(),
            buffers: [inputs, outputs, cells].map(|initial| Buffer { initial, ..Buffer::default() }).into(),
            ..Launch::default()
        }
    }

    pub fn compare(&self, ours: &[Vec<u8>], theirs: &[Vec<u8>], is_emulated: bool) -> Verdict {
        if self.form.harness != Harness::Scalar {
            return block::compare(ours, theirs);
        }
        let word = |buffer: &[u8], index: usize| u64::from_le_bytes(buffer.as_chunks().0[index]);
        let mut verdict = Verdict { agreement: Agreement::Identical, example: String::new() };
        if ours[1] == theirs[1] {
            return verdict;
        }
        let error = self.form.hardware_error().filter(|_| is_emulated);
        for (number, sources) in self.variants.iter().enumerate() {
            for (result, letter, ty) in named(&RESULTS, &self.form.results) {
                for thread in 0..self.threads {
                    let [got, want] =
                        [ours, theirs].map(|run| word(&run[1], self.output_row(number, result) + thread));
                    let mut agreement = ty.agreement(got, want, self.form.approximate);
                    if error.is_some_and(|error| ty.is_within(error, got, want)) {
                        agreement = agreement.min(Agreement::Equivalent);
                    }
                    if agreement <= verdict.agreement {
                        continue;
                    }
                    let operands = named(&OPERANDS, &self.form.operands).map(|(index, letter, _)| {
                        match sources[index] {
                            Source::Loaded => {
                                format!("{letter} = {:#x}", word(&theirs[0], index * self.threads + thread))
                            }
                            Source::Immediate(bits) => format!("{letter} = immediate {bits:#x}"),
                            Source::Parameter => {
                                format!("{letter} = parameter {:#x}", self.parameters[index])
                            }
                        }
                    });
                    let operands = operands.collect::<Vec<_>>().join(", ");
                    verdict = Verdict {
                        agreement,
                        example: format!("{operands}: {letter} = {got:#x}, not {want:#x}"),
                    };
                }
            }
        }
        verdict
    }
}

fn named<'a>(
    letters: &'a [char],
    types: &'a [Option<Type>],
) -> impl Iterator<Item = (usize, char, Type)> + 'a {
    letters.iter().zip(types).enumerate().filter_map(|(index, (&letter, &ty))| Some((index, letter, ty?)))
}

fn load(register: &str, ty: Type, space: &str, address: &str) -> String {
    match ty.bits {
        1 => format!(
            ".reg .pred {register}; ld.{space}.u32 %word, [{address}]; setp.ne.u32 {register}, %word, 0; "
        ),
        width => format!(".reg .b{width} {register}; ld.{space}.b{width} {register}, [{address}]; "),
    }
}
