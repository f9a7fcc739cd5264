//! Makes a random program from a seed: its functions, its variables and its statements.
//!
//! Results never depend on timing. A thread shares memory only through commutative atomics and across
//! barriers, a warp operation stands only where the set of lanes that reach it is known, and every loop
//! counts. Each program draws on a random subset of the features, which finds more than all of them at once.

mod calls;
mod control;
mod warpgroup;

use fastrand::Rng;
use sass::Target;

use self::calls::Callee;
use self::warpgroup::Accumulator;
use super::program::Piece::{self, Body, Fixed};
use super::program::{BLOCKS, Program, SLICE_BYTES, STAGE_BYTES, Statement};
use super::template::{BODY, Expander, GROUPS, Group, KINDS, Variables, edgy};

const MAX_DEPTH: u32 = 4;
/// How often a statement may run in one thread, as far as the loops around it decide.
const MAX_REPEATS: u32 = 100;
const BLOCK_SHAPES: &[[u32; 3]] = &[[64, 1, 1], [64, 1, 1], [32, 2, 1], [16, 4, 1], [4, 2, 8]];
const WARPGROUP_SHAPES: &[[u32; 3]] = &[[128, 1, 1], [128, 1, 1], [32, 4, 1]];
/// The emulator is slow at `wgmma`.
const MAX_PIPELINES: u32 = 3;
const COUNTERS: u32 = MAX_DEPTH + 1;
const EARLY_EXIT: &str =
    "and.b32 %t0, $r, 7; setp.eq.s32 %q0, %t0, 3; @%q0 st.global.b32 [%scratch+60], $r; @%q0 exit;";

/// What is known at a place in a function.
#[derive(Clone, Default)]
struct Place {
    depth: u32,
    repeats: u32,
    /// Exactly the lanes that get here, if that is known.
    mask: Option<String>,
    /// Whether those lanes may be spread over several copies of the code.
    spread: bool,
    /// Whether the whole block gets here.
    converged: bool,
    /// Whether every block gets here, and equally often.
    whole_grid: bool,
    /// What the statements around this place have in flight: the names after `uses:` in statements.txt.
    in_use: Vec<&'static str>,
    /// Labels that any lane may jump to.
    escapes: Vec<String>,
    /// Labels that the whole block may jump to together, each with the counter of its loop.
    uniform_escapes: Vec<(String, String)>,
}

impl Place {
    fn inside(&self) -> Self {
        Self { depth: self.depth + 1, whole_grid: false, ..self.clone() }
    }

    /// Within a statement that has started something, and must get to its end.
    fn occupied_by(&self, resource: &'static str) -> Self {
        let in_use = [&self.in_use[..], &[resource]].concat();
        Self { in_use, escapes: Vec::new(), uniform_escapes: Vec::new(), ..self.inside() }
    }

    fn diverged(&self) -> Self {
        Self { mask: None, converged: false, uniform_escapes: Vec::new(), ..self.inside() }
    }
}

struct Generator {
    random: Rng,
    target: Target,
    block: [u32; 3],
    groups: Vec<&'static Group>,
    /// Out of 100 statements, how many hold others, and how many are followed by a checksum.
    nesting: u8,
    checksums: u8,
    /// Whether lanes of the kernel may exit anywhere.
    exits_early: bool,
    is_clustered: bool,
    may_be_preempted: bool,
    /// None in a program without `wgmma`.
    accumulators: Vec<Accumulator>,
    pipelines: u32,
    /// What may vary the descriptors of the pipeline that is being made.
    descriptor_step: String,
    variables: Variables,
    callees: Vec<Callee>,
    labels: u32,
    budget: u32,
}

pub fn generate(seed: u64, target: Target) -> Program {
    let mut random = Rng::with_seed(seed);
    let groups = GROUPS.iter().enumerate().filter(|(index, _)| *index == 0 || random.u8(..5) < 2);
    let groups = groups.map(|(_, group)| group).collect();
    let has_pipelines = target == Target::Sm90a && random.u8(..4) == 0;
    let shapes = if has_pipelines { WARPGROUP_SHAPES } else { BLOCK_SHAPES };
    let mut generator = Generator {
        groups,
        target,
        block: shapes[random.usize(..shapes.len())],
        nesting: [0, 8, 15, 25][random.usize(..4)],
        checksums: [0, 15, 40][random.usize(..3)],
        exits_early: !has_pipelines && random.u8(..6) == 0,
        is_clustered: target.sm() >= 90 && random.u8(..4) == 0,
        may_be_preempted: true,
        accumulators: Vec::new(),
        pipelines: 0,
        descriptor_step: String::new(),
        variables: Variables::new([0; 6], Vec::new()),
        callees: Vec::new(),
        labels: 0,
        budget: 0,
        random,
    };
    let mut functions = Vec::new();
    for index in 0..generator.random.u32(..8).saturating_sub(4) {
        let name = format!("helper_{seed}_{index}");
        functions.push((name.clone(), generator.device_function(name)));
    }
    if has_pipelines {
        generator.choose_accumulators();
    }
    let name = format!("random_{seed}");
    functions.push((name.clone(), generator.kernel(&name)));
    let results = 1 + generator.variables.counts.iter().sum::<usize>() as u32;
    Program {
        seed,
        block: generator.block,
        is_clustered: generator.is_clustered,
        may_be_preempted: generator.may_be_preempted,
        functions,
        results,
        arguments: [(); 2].map(|()| edgy(32, &mut generator.random) as u32),
    }
}

fn setup(register: &str, text: String) -> Piece {
    Piece::Setup { register: register.into(), text }
}

impl Generator {
    fn fill(&mut self, template: &str) -> String {
        self.fill_at(template, &Place::default())
    }

    fn fill_at(&mut self, template: &str, place: &Place) -> String {
        Expander::new(&mut self.random, &mut self.variables, place.mask.as_deref().unwrap_or(""))
            .expand(template)
    }

    fn fixed(&mut self, template: &str) -> Piece {
        Fixed(self.fill(template))
    }

    fn block_threads(&self) -> u32 {
        self.block.iter().product()
    }

    fn labels<const COUNT: usize>(&mut self) -> [String; COUNT] {
        [(); COUNT].map(|()| {
            self.labels += 1;
            format!("L{}", self.labels)
        })
    }

    /// Declares the variables, and gives each a value. `pressure` multiplies their number.
    fn variables(&mut self, pressure: usize) -> Vec<Piece> {
        let counts = [6, 3, 2, 3, 2, 3].map(|most| self.random.usize(1..=most * pressure));
        let readable = ["%thread", "%first", "%second", "%group"].map(String::from).into_iter();
        self.variables =
            Variables::new(counts, readable.chain((0..2).map(|depth| format!("%c{depth}"))).collect());
        let mut text = format!(
            ".local .align 16 .b8 frame[{SLICE_BYTES}]; .reg .b32 %t<4>, %c<{COUNTERS}>, %n<{COUNTERS}>, %m<{COUNTERS}>;
             .reg .b32 %thread, %group, %first, %second, %sum, %depth, %lanes, %index, %stage, %gate; .reg .b16 %s<2>; .reg .pred %q<2>;
             .reg .b64 %w<2>, %v<{COUNTERS}>, %a, %results, %input, %scratch, %totals, %local, %shared, %generic;"
        );
        for ((letter, name), count) in KINDS.iter().zip(counts) {
            text += &format!(".reg .{name} %{letter}<{count}>;");
        }
        vec![Fixed(text)]
    }

    fn initial_values(&mut self) -> Vec<Piece> {
        let clear = (0..SLICE_BYTES).step_by(8).map(|at| format!("st.local.u64 [%local+{at}], {at};"));
        let within_block = match self.block {
            [_, 1, 1] => "mov.u32 %t0, %tid.x;".into(),
            [width, height, _] => format!(
                "mov.u32 %t0, %tid.z; mov.u32 %t1, %tid.y; mad.lo.s32 %t0, %t0, {height}, %t1;
                 mov.u32 %t1, %tid.x; mad.lo.s32 %t0, %t0, {width}, %t1;"
            ),
        };
        let threads = self.block_threads();
        let mut pieces = vec![
            setup(
                "%thread",
                format!("{within_block} mov.u32 %t1, %ctaid.x; mad.lo.s32 %thread, %t1, {threads}, %t0;"),
            ),
            setup("%index", format!("and.b32 %index, %thread, {};", threads - 1)),
            setup("%stage", format!("mov.u32 %t0, stages; mad.lo.s32 %stage, %index, {STAGE_BYTES}, %t0;")),
            setup("%gate", "mov.u32 %t0, gates; mad.lo.s32 %gate, %index, 16, %t0;".into()),
            setup("%group", "mov.u32 %group, %ctaid.x;".into()),
            setup("%sum", "mov.u32 %sum, 1;".into()),
            setup("%local", format!("mov.u64 %local, frame; {}", clear.collect::<String>())),
        ];
        pieces.extend((0..2).map(|depth| setup(&format!("%c{depth}"), format!("mov.u32 %c{depth}, 0;"))));
        let load = "mad.lo.s32 %t0, %thread, <1|3|7>, $(128); and.b32 %t0, %t0, 127; mul.wide.u32 %a, %t0, 8; add.s64 %a, %input, %a;";
        for (&(letter, name), count) in KINDS.iter().zip(self.variables.counts) {
            for number in 0..count {
                let register = format!("%{letter}{number}");
                let template = match (letter, self.random.u8(..10)) {
                    ('p', _) => format!(
                        "and.b32 %t0, <%thread|%thread|%first|%group>, <1|2|5|16|32|33>; setp.<eq|ne>.s32 {register}, %t0, 0;"
                    ),
                    ('r', 0..4) => format!(
                        "<add.s32|xor.b32|mul.lo.s32> {register}, <%first|%second|%group|%thread|3>, $k;"
                    ),
                    ('d', 0..3) => format!("mad.wide.s32 {register}, <%first|%group|%thread|3>, $k, $l;"),
                    ('f' | 'x', 0..6) => format!(
                        "mad.lo.s32 %t0, <%thread|%group>, $(9), -$(99); cvt.rn.{name}.s32 {register}, %t0;"
                    ),
                    _ => format!("{load} ld.global.{name} {register}, [%a];"),
                };
                pieces.push(setup(&register, self.fill(&template)));
            }
        }
        pieces
    }

    fn kernel(&mut self, name: &str) -> Statement {
        let pressure = [1, 1, 1, 2, 2, 4, 10][self.random.usize(..7)];
        let [width, height, depth] = self.block;
        let mut bounds = match self.accumulators.is_empty() {
            true => self.fill(&format!("<||.maxnreg 32|<.reqntid|.maxntid> {width}, {height}, {depth}>")),
            false => format!(".maxnreg {}", self.tight_register_limit()),
        };
        if self.is_clustered && self.random.bool() {
            bounds += &format!(" .reqnctapercluster {BLOCKS}");
        }
        let mut pieces = vec![Fixed(format!(
            ".visible .entry {name}(.param .u64 results, .param .u64 input, .param .u64 scratch, \
             .param .u64 totals, .param .u32 first, .param .u32 second) {bounds}\n{{"
        ))];
        pieces.extend(self.variables(pressure));
        for (name, width) in [("input", 64), ("totals", 64), ("first", 32), ("second", 32)] {
            pieces.push(setup(&format!("%{name}"), format!("ld.param.u{width} %{name}, [{name}];")));
        }
        pieces.extend(self.initial_values());
        let clear: String =
            (0..SLICE_BYTES).step_by(8).map(|at| format!("st.shared.u64 [%shared+{at}], {at};")).collect();
        let slice = |name: &str, stride: u32| {
            format!("ld.param.u64 %a, [{name}]; mad.wide.u32 %{name}, %thread, {stride}, %a;")
        };
        let shared = format!("mov.u64 %a, slices; mad.wide.u32 %shared, %index, {SLICE_BYTES}, %a; {clear}");
        pieces.extend([
            setup("%results", slice("results", 8)),
            setup("%scratch", slice("scratch", SLICE_BYTES)),
            setup("%shared", shared),
            setup("%generic", "cvta.global.u64 %generic, %scratch;".into()),
        ]);
        self.budget =
            self.random.u32(8..60) * if self.random.u8(..30) == 0 { 5 } else { 1 } + 4 * pressure as u32;
        let mask = Some("-1".into());
        let top =
            Place { repeats: 1, mask, converged: true, whole_grid: self.is_clustered, ..Place::default() };
        let mut statements = Vec::new();
        while self.budget > 0 {
            statements.push(self.statement(&top));
        }
        if !self.accumulators.is_empty() {
            pieces.extend(self.warpgroup_setup());
            self.budget = 12;
            statements.insert(self.random.usize(..=statements.len()), self.pipeline(&top));
            statements.extend(self.final_folds());
        }
        pieces.extend([Body(statements), Body(self.result_stores()), Fixed("ret;\n}".into())]);
        Statement(pieces)
    }

    fn result_stores(&mut self) -> Vec<Statement> {
        let threads = (BLOCKS * self.block_threads()) as usize;
        let mut stores = vec!["st.global.b32 [%results], %sum;".to_owned().into()];
        for (&(letter, _), count) in KINDS.iter().zip(self.variables.counts) {
            for number in 0..count {
                let (register, at) = (format!("%{letter}{number}"), 8 * threads * stores.len());
                let (prepare, name, value) = observe(letter, &register);
                stores.push(format!("{prepare} st.global.{name} [%results+{at}], {value};").into());
            }
        }
        stores
    }

    fn body(&mut self, place: &Place) -> Piece {
        let count = [1, 1, 2, 3, 5, 8][self.random.usize(..6)];
        Body((0..count).map(|_| self.statement(place)).collect())
    }

    fn statement(&mut self, place: &Place) -> Statement {
        self.budget = self.budget.saturating_sub(1);
        if self.budget > 0 && place.depth < MAX_DEPTH && self.random.u8(..100) < self.nesting {
            return Statement(match self.random.u8(..10) {
                0..4 if place.repeats * 8 <= MAX_REPEATS => self.counted_loop(place),
                4 => self.switch(place),
                5 => self.region(place),
                6 if place.mask.is_some() => self.meeting(place),
                _ => self.conditional(place),
            });
        }
        match self.random.u8(..40) {
            0..5 if !place.escapes.is_empty() => self.escape(place),
            5 | 6 if !self.callees.is_empty() && place.repeats <= MAX_REPEATS / 8 => self.any_call(place),
            7 if self.exits_early => self.fill(EARLY_EXIT).into(),
            8 if self.nesting > 0 => self.fill("setp.gt.u32 %q0, %thread, 5000; @%q0 trap;").into(),
            9..12 if !place.uniform_escapes.is_empty() => self.uniform_escape(place),
            12 | 13 if self.can_start_pipeline(place) => self.pipeline(place),
            _ => self.simple(place),
        }
    }

    fn can_start_pipeline(&self, place: &Place) -> bool {
        let has_room = place.depth < MAX_DEPTH && place.repeats <= 8 && self.pipelines + 1 < MAX_PIPELINES;
        !self.accumulators.is_empty() && place.converged && has_room && !place.in_use.contains(&"wgmma")
    }

    fn simple(&mut self, place: &Place) -> Statement {
        let usable = self.groups.iter().copied().filter(|group| self.suits(group, place));
        let (group, text) = self.one_of(usable.collect(), place);
        let Some((before, after)) = text.split_once(BODY) else { return text.into() };
        let resource = group.needs.iter().find_map(|need| need.strip_prefix("uses:"));
        let inside = place.occupied_by(resource.expect("a template with a body says what it has in flight"));
        let body =
            if self.budget > 0 && place.depth < MAX_DEPTH { self.body(&inside) } else { Body(Vec::new()) };
        Statement(vec![Fixed(before.into()), body, Fixed(after.into())])
    }

    fn suits(&self, group: &Group, place: &Place) -> bool {
        group.needs.iter().all(|&need| match need {
            "mask" => place.mask.is_some() && (!place.spread || group.needs.contains(&"anywhere")),
            "alive" => !self.exits_early,
            "whole" => place.mask.as_deref() == Some("-1"),
            "block" => place.converged,
            "anywhere" | "uniform" => true,
            "cluster" => self.is_clustered,
            "grid" => place.whole_grid,
            "sm80" => self.target.sm() >= 80,
            "sm90" => self.target.sm() >= 90,
            _ => !place.in_use.contains(&need.strip_prefix("uses:").expect("the need is a known one")),
        })
    }

    fn one_of(&mut self, groups: Vec<&'static Group>, place: &Place) -> (&'static Group, String) {
        let tickets: Vec<&Group> =
            groups.iter().flat_map(|&group| (0..group.weight).map(move |_| group)).collect();
        let group = tickets[self.random.usize(..tickets.len())];
        self.may_be_preempted &= !group.needs.contains(&"uniform");
        let template = group.templates[self.random.usize(..group.templates.len())];
        let mut text = self.fill_at(template, place);
        if self.random.u8(..100) < self.checksums {
            text += &format!("mad.lo.s32 %sum, %sum, 33, {};", self.variables.latest('r'));
        }
        (group, text)
    }
}

/// How to store a variable: code that prepares it, a type and an operand. The bits of a NaN are not defined.
fn observe(letter: char, register: &str) -> (String, &'static str, String) {
    let without_nan = |width: u32, temporary: &str| {
        format!(
            "setp.num.f{width} %q0, {register}, {register}; selp.b{width} {temporary}, {register}, 7, %q0;"
        )
    };
    match letter {
        'p' => (format!("selp.b32 %t0, 1, 0, {register};"), "b32", "%t0".into()),
        'f' => (without_nan(32, "%t0"), "b32", "%t0".into()),
        'x' => (without_nan(64, "%w0"), "b64", "%w0".into()),
        'd' => (String::new(), "b64", register.into()),
        'h' => (String::new(), "b16", register.into()),
        _ => (String::new(), "b32", register.into()),
    }
}
