//! Random signatures, each with a kernel that calls it and a definition.
//!
//! Every value is loaded from a slot of the buffer and stored beside it: arguments go from the caller to the
//! callee, results come back, and other values stay live across the call, or fill the callee's registers.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;
use sass::Target;

use super::{Pair, header, launch};

const THREADS: usize = 8;
/// A slot has an input and then its copy. The threads' slots of one number are adjacent.
const HALF_SLOT: usize = 16;
const ROW: usize = 2 * HALF_SLOT * THREADS;

const SCALARS: &str = "b8 b16 f16 b32 u32 s32 f32 b64 u64 s64 f64";
/// ptxas 13.5 loses half of such a `.reg` parameter, even between its own functions.
const WIDE: &str = "b128";
/// Allowed in `.reg` only.
const VECTORS: &str = "v2.b8 v4.b8 v2.b16 v4.u16 v2.f16 v2.b32 v2.f32 v4.f32 v4.u32 v2.f64 v2.b64";
/// Allowed in arrays only.
const NARROW: &str = "u8 s8 u16 s16";

/// Sets `%row` to the thread's first slot, from the buffer's address in `%row`.
const FIND_ROW: &str = "mov.u32 %thread, %tid.x; mad.wide.u32 %row, %thread, 32, %row;";
const LOCALS: &str = ".reg .b64 %row, %pointer; .reg .b32 %thread, %turns<4>; .reg .pred %p;";

/// A type such as `v2.f32`.
#[derive(Clone, Copy)]
struct Type(&'static str);

impl Type {
    fn pick(lists: &[&'static str], random: &mut Rng) -> Self {
        let all: Vec<_> = lists.iter().flat_map(|list| list.split(' ')).collect();
        Self(all[random.usize(..all.len())])
    }

    fn bytes(self) -> usize {
        let (lanes, scalar) = self.0.split_once('.').unwrap_or(("v1", self.0));
        [lanes, scalar].map(|part| part[1..].parse().unwrap_or(0)).iter().product::<usize>() / 8
    }

    /// As `ld` and `st` name it.
    fn moved(self) -> String {
        self.0.replace("f16", "b16")
    }
}

struct Param {
    /// With `NAME` for its name.
    declaration: String,
    /// The type of a `.reg` parameter.
    register: Option<Type>,
    /// The offset, the size and the slot of each part.
    parts: Vec<(usize, usize, usize)>,
}

impl Param {
    /// Declares a register for each part, and moves the part between it and its slot.
    fn transfer(&self, name: &str, is_sent: bool) -> String {
        let mut code = String::new();
        for &(offset, size, slot) in &self.parts {
            let (input, copy, bits) = (slot * ROW, slot * ROW + HALF_SLOT, 8 * size);
            let part = format!(".reg .b{} %part;", bits.max(16));
            _ = match (self.register.map(Type::moved), is_sent) {
                // ptxas 13.5 stores only half of a `.b128` that comes straight from a parameter.
                (None, false) if bits == 128 => writeln!(
                    code,
                    "{{ .reg .v2 .b64 %halves; ld.param.v2.b64 %halves, [{name}]; st.global.v2.b64 [%row+{copy}], %halves; }}"
                ),
                (Some(ty), true) => writeln!(code, "ld.global.{ty} {name}, [%row+{input}];"),
                (Some(ty), false) => writeln!(code, "st.global.{ty} [%row+{copy}], {name};"),
                (None, true) => writeln!(
                    code,
                    "{{ {part} ld.global.b{bits} %part, [%row+{input}]; st.param.b{bits} [{name}+{offset}], %part; }}"
                ),
                (None, false) => writeln!(
                    code,
                    "{{ {part} ld.param.b{bits} %part, [{name}+{offset}]; st.global.b{bits} [%row+{copy}], %part; }}"
                ),
            };
        }
        code
    }
}

struct Generator {
    random: Rng,
    /// It ignores `.align` on a scalar, and `.abi_preserve`.
    earlier_release: bool,
    /// How many bytes of each slot are copied.
    slots: Vec<usize>,
}

impl Generator {
    fn slot(&mut self, size: usize) -> usize {
        self.slots.push(size);
        self.slots.len() - 1
    }

    fn param(&mut self, most_bytes: usize) -> Param {
        let random = &mut self.random;
        let (declaration, register, size, step) = match random.u32(..10) {
            0..3 => {
                let ty = Type::pick(&[SCALARS, WIDE], random);
                (format!(".param .{} NAME", ty.0), None, ty.bytes(), ty.bytes())
            }
            3 if !self.earlier_release => {
                let (ty, align) = (Type::pick(&[SCALARS, WIDE], random), 1 << random.u32(..6));
                (
                    format!(".param .align {} .{} NAME", ty.bytes().max(align), ty.0),
                    None,
                    ty.bytes(),
                    ty.bytes(),
                )
            }
            3..6 => {
                let ty = Type::pick(&[SCALARS, VECTORS], random);
                (format!(".reg .{} NAME", ty.0), Some(ty), ty.bytes(), ty.bytes())
            }
            6..8 => {
                let (ty, count) = (Type::pick(&[SCALARS, WIDE, NARROW], random), random.usize(1..6));
                (format!(".param .{} NAME[{count}]", ty.0), None, count * ty.bytes(), ty.bytes().min(8))
            }
            _ => {
                let align = 1 << random.u32(..7);
                let size = random.usize(1..=(most_bytes / align).clamp(1, 18)) * align;
                (format!(".param .align {align} .b8 NAME[{size}]"), None, size, align.min(8))
            }
        };
        let parts = (0..size).step_by(step).map(|offset| (offset, step, self.slot(step))).collect();
        Param { declaration: declaration.replace(".v2.", ".v2 .").replace(".v4.", ".v4 ."), register, parts }
    }

    /// Loads up to `most` words, runs `between`, and stores them.
    fn keep_live(&mut self, most: usize, between: &str) -> String {
        let slots: Vec<usize> = (0..self.random.usize(..=most)).map(|_| self.slot(4)).collect();
        let load = |slot| {
            format!(".reg .b32 %kept{slot}; ld.volatile.global.b32 %kept{slot}, [%row+{}];\n", slot * ROW)
        };
        let store =
            |slot| format!("st.volatile.global.b32 [%row+{}], %kept{slot};\n", slot * ROW + HALF_SLOT);
        slots.iter().map(load).chain([between.into()]).chain(slots.iter().map(store)).collect()
    }

    /// Puts `inner` in nested loops whose counts differ between threads, so that each takes a convergence barrier.
    fn diverge(&mut self, inner: String) -> String {
        (0..self.random.usize(..4)).fold(inner, |inner, depth| {
            format!(
                "bfe.u32 %turns{depth}, %thread, {depth}, 1;\nAGAIN{depth}: .pragma \"nounroll\";\n{inner}\
                 setp.ne.u32 %p, %turns{depth}, 0; sub.u32 %turns{depth}, %turns{depth}, 1; @%p bra AGAIN{depth};
                 st.global.u32 [%row+{HALF_SLOT}], %thread;\n"
            )
        })
    }

    fn directives(&mut self) -> String {
        let data = format!(" .abi_preserve {}", self.random.u32(2..40));
        // With more, ptxas shares a barrier between paths in a way that stops the emulator.
        let control = format!(" .abi_preserve_control {}", self.random.u32(..10));
        [data, control].into_iter().filter(|_| self.random.u32(..4) != 0).collect()
    }
}

pub(super) fn pair(seeds: Range<u64>, target: Target, earlier_release: bool) -> Pair {
    let name = format!("signatures_{}", seeds.start);
    let [mut caller, mut callee] =
        [".visible", ".extern"].map(|linkage| format!("{}{linkage} .global .u64 buffer;\n", header(target)));
    let find_row = format!("{LOCALS} ld.global.u64 %row, [buffer]; {FIND_ROW}");
    let mut launches = Vec::new();
    for seed in seeds {
        // Slot 0 is scratch.
        let mut generator = Generator { random: Rng::with_seed(seed), earlier_release, slots: vec![0] };
        let preserves = !earlier_release && target.sm() >= 80 && generator.random.u32(..3) == 0;
        let directives = if preserves { generator.directives() } else { String::new() };
        // With `.abi_preserve` everything has to fit the registers.
        let (most_params, most_bytes) = if preserves { (5, 32) } else { (9, 120) };
        let params: Vec<Param> =
            (0..generator.random.usize(..=most_params)).map(|_| generator.param(most_bytes)).collect();
        let result = (generator.random.u32(..5) != 0).then(|| generator.param(most_bytes));

        let names: Vec<String> = (0..params.len()).map(|index| format!("%a{index}")).collect();
        let declare = |param: &Param, name: &str| param.declaration.replace("NAME", name);
        let declared: Vec<String> =
            params.iter().zip(&names).map(|(param, name)| declare(param, name)).collect();
        let returned = result.as_ref().map(|result| declare(result, "%r"));
        let signature = |name: &str| {
            let returned = returned.as_ref().map_or(String::new(), |returned| format!("({returned}) "));
            format!("{returned}{name}({}){directives}", declared.join(", "))
        };
        let arguments = |is_sent| {
            params.iter().zip(&names).map(|(param, name)| param.transfer(name, is_sent)).collect::<String>()
        };
        let results =
            |is_sent| result.as_ref().map_or(String::new(), |result| result.transfer("%r", is_sent));
        let function = signature(&format!("f{seed}"));

        // The callee may call back, under another convention.
        let mut work = String::new();
        if generator.random.u32(..4) == 0 {
            let directives =
                if preserves && generator.random.bool() { generator.directives() } else { String::new() };
            let back = format!(".func back{seed}(){directives}");
            _ = writeln!(caller, ".visible {back} {{ {find_row}\n{} ret; }}", generator.keep_live(50, ""));
            _ = writeln!(callee, ".extern {back};");
            work = format!("call back{seed};\n");
        }
        let work = generator.keep_live(50, &work);
        let work = generator.diverge(work);
        _ = writeln!(
            callee,
            ".visible .func {function} {{ {find_row}\n{}{work}{} ret; }}",
            arguments(false),
            results(true)
        );

        let (pointer, callee_operand, prototype) = match generator.random.u32(..4) {
            0 => (
                format!(
                    "mov.u64 %pointer, f{seed}; st.volatile.global.u64 [%row+24], %pointer; ld.volatile.global.u64 %pointer, [%row+24]; st.global.u64 [%row+24], 0;"
                ),
                "%pointer".into(),
                ", shape",
            ),
            1 => {
                _ = writeln!(callee, ".visible .global .u64 pointer{seed} = f{seed};");
                _ = writeln!(caller, ".extern .global .u64 pointer{seed};");
                (format!("ld.global.u64 %pointer, [pointer{seed}];"), "%pointer".into(), ", shape")
            }
            _ => (String::new(), format!("f{seed}"), ""),
        };
        let holders: String = declared.iter().chain(&returned).map(|holder| format!("{holder};\n")).collect();
        let call = format!(
            "{{ {holders}{pointer}\nshape: .callprototype {};\n{}call {}{callee_operand}, ({}){prototype};\n{} }}\n",
            signature("_"),
            arguments(true),
            if result.is_some() { "(%r), " } else { "" },
            names.join(", "),
            results(false),
        );
        let call = generator.diverge(call);
        _ = writeln!(
            caller,
            ".extern .func {function};\n.visible .entry k{seed}(.param .u64 slots) {{ {LOCALS}
            ld.param.u64 %row, [slots]; st.global.u64 [buffer], %row; {FIND_ROW}\n{}
            st.global.u32 [%row+{HALF_SLOT}], 0; ret; }}",
            generator.keep_live(40, &call)
        );
        let (initial, expected) = buffers(&mut generator);
        let mut launch = launch(format!("k{seed}"), THREADS as u32, initial, expected);
        // nvlink cannot total the stack through pointers that might lead in a circle.
        launch.stack_bytes = 4096;
        launches.push((function, launch));
    }
    Pair { name, modules: [caller, callee], launches, depends_on_order: false, is_ours_only: false }
}

/// Before and after.
fn buffers(generator: &mut Generator) -> (Vec<u8>, Vec<u8>) {
    let mut initial = vec![0; generator.slots.len() * ROW];
    initial.chunks_mut(2 * HALF_SLOT).for_each(|slot| generator.random.fill(&mut slot[..HALF_SLOT]));
    let mut expected = initial.clone();
    for (row, &size) in expected.chunks_mut(ROW).zip(&generator.slots) {
        row.chunks_mut(2 * HALF_SLOT).for_each(|slot| slot.copy_within(..size, HALF_SLOT));
    }
    (initial, expected)
}
