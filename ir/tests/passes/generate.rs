//! Random well-defined programs, rich in the patterns and the edge values that rules look for.
//!
//! Variables live in a stack slot, so promoting it makes the block parameters.

use std::fmt::Write;

use fastrand::Rng;

const SIGNS: [&str; 2] = ["signed", "unsigned"];
const EDGES: [u64; 20] = [
    0,
    1,
    2,
    3,
    7,
    8,
    16,
    24,
    31,
    32,
    0xff,
    0xff00,
    0xffff,
    0xffff_0000,
    0x7fff_ffff,
    0x8000_0000,
    0xffff_ffff,
    1 << 32,
    1 << 63,
    u64::MAX,
];

pub fn edge_value(rng: &mut Rng) -> u64 {
    match rng.u8(0..8) {
        0 => rng.u64(..) >> rng.u32(0..64),
        1 => 1 << rng.u32(0..64),
        2 => rng.i64(-20..20) as u64,
        3 => EDGES[rng.usize(..EDGES.len())].wrapping_add_signed(rng.i64(-3..4)),
        _ => EDGES[rng.usize(..EDGES.len())],
    }
}

/// A kernel with three 8-byte parameters.
pub fn program(seed: u64) -> String {
    let mut generator =
        Generator { rng: Rng::with_seed(seed), text: String::new(), scope: Vec::new(), names: 0, blocks: 1 };
    generator.line("kernel random(8, 8, 8) {\nslot0 size=32 align=16\nslot1 size=64 align=16\nb0:");
    generator.line("vars:b32 = slot_address.slot0\ncounters:b32 = slot_address.slot1");
    generator.line("frame:b64 = to_generic.local vars");
    generator.define("b32", "special.tid.0");
    for offset in [0, 8, 16] {
        generator.define("b32", &format!("load.param.4 {offset}:b32"));
        let wide = generator.define("b64", &format!("load.param.8 {offset}:b32"));
        generator.line(&format!("store.local.8.offset={offset} vars, {wide}"));
    }
    generator.line("store.local.8.offset=24 vars, 5:b64");
    generator.statements(0);
    for offset in [0, 8, 16, 24] {
        let last = generator.define("b64", &format!("load.local.8.offset={offset} vars"));
        generator.line(&format!("store.global.8.offset={offset} 0x900000:b64, {last}"));
    }
    generator.line("exit\n}");
    generator.number_blocks()
}

struct Generator {
    rng: Rng,
    text: String,
    /// The values that dominate the current place, with their types.
    scope: Vec<(String, &'static str)>,
    names: u32,
    blocks: u32,
}

impl Generator {
    fn line(&mut self, line: &str) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Blocks must be numbered in the order in which they stand.
    fn label(&mut self) -> String {
        self.blocks += 1;
        format!("<{}>", self.blocks)
    }

    fn number_blocks(self) -> String {
        let labels = self
            .text
            .lines()
            .filter_map(|line| line.strip_suffix(':').filter(|label| label.starts_with('<')));
        labels
            .zip(1..)
            .fold(self.text.clone(), |text, (label, number)| text.replace(label, &format!("b{number}")))
    }

    fn define(&mut self, ty: &'static str, computation: &str) -> String {
        self.names += 1;
        let name = format!("v{}", self.names);
        self.line(&format!("{name}:{ty} = {computation}"));
        self.scope.push((name.clone(), ty));
        name
    }

    fn constant(&mut self, ty: &str) -> String {
        if ty == "pred" {
            self.rng.bool().to_string()
        } else {
            format!("{:#x}:{ty}", edge_value(&mut self.rng))
        }
    }

    /// Mostly a recent value.
    fn value(&mut self, ty: &'static str) -> String {
        let back = self.pick(&[0, 0, 0, 0, 1, 1, 2, 3, 5, 8]);
        let found = self.scope.iter().rev().filter(|(_, own)| *own == ty).take(back + 1).last().cloned();
        found.map_or_else(|| self.comparison(), |(name, _)| name)
    }

    fn operand(&mut self, ty: &'static str) -> String {
        if self.rng.bool() { self.constant(ty) } else { self.value(ty) }
    }

    fn amount(&mut self) -> String {
        match self.rng.u8(0..8) {
            0 => self.value("b32"),
            1..4 => format!("{}:b32", 8 * self.rng.u8(0..5)),
            4..6 => format!("{}:b32", self.rng.u8(0..4)),
            _ => format!("{}:b32", self.rng.u8(0..66)),
        }
    }

    fn comparison(&mut self) -> String {
        let (ty, sign) = (self.pick(&["b32", "b64"]), self.pick(&SIGNS));
        let cond = self.pick(&["eq", "ne", "lt.", "le.", "gt.", "ge."]).replace('.', &format!(".{sign}"));
        let (mut left, mut right) = (self.value(ty), self.operand(ty));
        if self.rng.u8(0..6) == 0 {
            let mut steps = [
                format!("and X, {}:{ty}", self.rng.u8(1..9)),
                format!("shr.{sign} X, {}:b32", self.rng.u8(0..4)),
            ];
            self.rng.shuffle(&mut steps);
            left = steps.iter().fold(left, |value, step| self.define(ty, &step.replace('X', &value)));
            right = format!("{}:{ty}", self.rng.u8(0..3));
        }
        self.define("pred", &format!("compare.{cond} {left}, {right}"))
    }

    fn expression(&mut self) -> String {
        let (ty, sign) = (self.pick(&["b32", "b32", "b64"]), self.pick(&SIGNS));
        let (left, right, word) = (self.value(ty), self.operand(ty), self.value("b32"));
        let (ty, computation) = match self.rng.u8(0..30) {
            0..10 => (
                ty,
                format!(
                    "{} {left}, {right}",
                    self.pick(&["add", "add", "sub", "mul", "and", "and", "or", "xor"])
                ),
            ),
            10 => (ty, format!("{}.{sign} {left}, {right}", self.pick(&["min", "max", "mul_high"]))),
            11 | 12 => (ty, format!("shl {left}, {}", self.amount())),
            13..16 => (ty, format!("shr.{sign} {left}, {}", self.amount())),
            16 => {
                let bit = 1 << self.rng.u8(0..3);
                let divisor = self.define(ty, &format!("or {right}, {bit}:{ty}"));
                (ty, format!("{}.{sign} {left}, {divisor}", self.pick(&["div", "rem"])))
            }
            17 | 18 => ("b64", format!("widen.{sign} {word}")),
            19 => ("b64", format!("mul_wide.{sign} {word}, {}", self.operand("b32"))),
            20 => ("b32", format!("{} {}", self.pick(&["low", "high", "pop_count"]), self.value("b64"))),
            21 => ("b64", format!("pack {}, {}", self.operand("b32"), self.operand("b32"))),
            22 => ("b32", format!("{} {word}", self.pick(&["sign_extend.8", "sign_extend.16", "abs"]))),
            23 => (
                "b32",
                format!(
                    "permute {word}, {}, {}:b32",
                    self.operand("b32"),
                    self.rng.u16(..) & self.pick(&[0x7777, 0xffff])
                ),
            ),
            24 => match self.rng.u8(0..4) {
                0 => (ty, format!("extract_bits.{sign} {left}, {}, {}", self.amount(), self.amount())),
                1 => (ty, format!("insert_bits {left}, {right}, {}, {}", self.amount(), self.amount())),
                2 => (ty, format!("sub {right}, {left}")),
                _ => {
                    let (leftward, wrap) = (self.rng.bool(), self.rng.bool());
                    (
                        "b32",
                        format!(
                            "funnel.{leftward}.{wrap} {word}, {}, {}",
                            self.operand("b32"),
                            self.amount()
                        ),
                    )
                }
            },
            25 | 26 => return self.comparison(),
            27 => (
                "pred",
                format!(
                    "{} {}, {}",
                    self.pick(&["and", "or", "xor"]),
                    self.value("pred"),
                    self.operand("pred")
                ),
            ),
            _ => {
                let ty = self.pick(&[ty, ty, "pred"]);
                (ty, format!("select {}, {}, {}", self.value("pred"), self.operand(ty), self.operand(ty)))
            }
        };
        self.define(ty, &computation)
    }

    /// Loads or stores a variable, or memory at an index. Neighbours follow.
    fn access(&mut self) {
        let size: i64 = self.pick(&[1, 2, 4, 4, 4, 8]);
        let (space, address, reach) = match self.rng.u8(0..6) {
            0 | 1 => ("local", "vars".to_string(), 32),
            2 => ("generic", "frame".to_string(), 32),
            3 => {
                let (index, scale) = (self.value("b32"), self.pick(&[3, 4]));
                let address = self.define("b32", &format!("shl {index}, {scale}:b32"));
                ("shared", address, 64)
            }
            _ => {
                let (mut index, sign, scale) =
                    (self.value("b32"), self.pick(&SIGNS), self.pick(&[8, 16, 48]));
                if self.rng.bool() {
                    let (op, step) = (self.pick(&["add", "or", "xor"]), self.rng.i8(-4..40));
                    index = self.define("b32", &format!("{op} {index}, {step}:b32"));
                }
                let distance = self.define("b64", &format!("mul_wide.{sign} {index}, {scale}:b32"));
                ("global", self.define("b64", &format!("add {distance}, 0x100000:b64")), 64)
            }
        };
        let ty = if size == 8 { "b64" } else { "b32" };
        let first = self.rng.i64(0..reach / size);
        let guard = (self.rng.u8(0..4) == 0).then(|| self.value("pred"));
        let is_store = self.rng.bool();
        for element in (first..reach / size).take(self.pick(&[1, 1, 2, 4])) {
            let (offset, data) = (element * size, self.operand(ty));
            if is_store {
                let guard = guard.as_ref().map_or(String::new(), |guard| format!("if {guard}"));
                self.line(&format!("store.{space}.{size}.offset={offset} {address}, {data} {guard}"));
            } else {
                let guard = guard.as_ref().map_or(String::new(), |guard| format!("if {guard} else {data}"));
                let signed = if size < 4 && self.rng.bool() { ".signed" } else { "" };
                self.define(ty, &format!("load.{space}.{size}{signed}.offset={offset} {address} {guard}"));
            }
        }
    }

    /// Compares several neighbours of an index with one bound.
    fn bounds_checks(&mut self) {
        let (ty, sign, cond) =
            (self.pick(&["b32", "b64"]), self.pick(&SIGNS), self.pick(&["lt", "le", "gt", "ge"]));
        let (bound, source, amount) = (self.value(ty), self.value(ty), self.rng.u8(1..3));
        let op = self.pick(&["shl", "shr.signed", "shr.unsigned"]);
        let base = self.define(ty, &format!("{op} {source}, {amount}:b32"));
        let bound = if self.rng.bool() { bound } else { self.define(ty, &format!("xor {base}, 3:{ty}")) };
        for offset in 0..4 {
            let op = self.pick(&["add", "or"]);
            let index = self.define(ty, &format!("{op} {base}, {offset}:{ty}"));
            let holds = self.define("pred", &format!("compare.{cond}.{sign} {index}, {bound}"));
            self.line(&format!("store.global.1 {}:b64, 1:b32 if {holds}", 0xa0_0000 + self.names));
        }
    }

    /// Adds both halves of a product in a carry chain.
    fn carry_chain(&mut self) {
        let ty = self.pick(&["b32", "b64"]);
        let (left, right, sign) = (self.value(ty), self.operand(ty), self.pick(&SIGNS));
        for op in ["mul".to_string(), format!("mul_high.{sign}")] {
            let (carry, addend) = (self.value("pred"), self.operand(ty));
            let half = self.define(ty, &format!("{op} {left}, {right}"));
            let sum = format!("sum{}", self.names);
            self.text.push_str(&format!("{sum}:{ty}, "));
            self.define("pred", &format!("add_carry {half}, {addend}, {carry}"));
            self.scope.push((sum, ty));
        }
    }

    /// Makes a value, or some of its bits, part of the program's result.
    fn observe(&mut self) {
        let (ty, size) = self.pick(&[("b32", 4), ("b32", 4), ("b32", 2), ("b32", 1), ("b64", 8)]);
        let (value, place) = (self.value(ty), 0x80_0000 + 8 * self.names);
        self.line(&format!("store.global.{size} {place}:b64, {value}"));
    }

    fn statements(&mut self, depth: u32) {
        let outer = self.scope.len();
        for _ in 0..self.rng.u32(0..[50, 14, 6, 4][depth as usize]) {
            match self.rng.u8(0..24) {
                0 | 1 if depth < 3 => self.conditional(depth),
                2 if depth < 2 => self.counted_loop(depth),
                3..7 => self.access(),
                7..10 => self.observe(),
                10 if self.rng.u8(0..4) == 0 => self.bounds_checks(),
                11 if self.rng.u8(0..4) == 0 => self.carry_chain(),
                _ => drop(self.expression()),
            }
        }
        self.scope.truncate(outer);
    }

    fn conditional(&mut self, depth: u32) {
        let (then, otherwise, join, tested) = (self.label(), self.label(), self.label(), self.value("pred"));
        self.line(&format!("branch {tested}, {then}, {otherwise}\n{then}:"));
        let outer = self.scope.len();
        if self.rng.u8(0..3) == 0 {
            let (inner, tested) = (self.label(), self.comparison());
            let targets = if self.rng.bool() { [&inner, &otherwise] } else { [&otherwise, &inner] };
            self.line(&format!("branch {tested}, {}, {}\n{inner}:", targets[0], targets[1]));
        }
        self.statements(depth + 1);
        self.scope.truncate(outer);
        self.line(&format!("jump {join}\n{otherwise}:"));
        if self.rng.bool() {
            self.statements(depth + 1);
        }
        self.line(&format!("jump {join}\n{join}:"));
    }

    /// Compilers often carry a counter in 64 bits as well.
    fn keep_wide_copy(&mut self, ty: &str, counter: &str, sign: &str, depth: u32) {
        let sign = if self.rng.u8(0..8) == 0 { "signed" } else { sign };
        let wide = if ty == "b64" {
            counter.to_string()
        } else {
            self.define("b64", &format!("widen.{sign} {counter}"))
        };
        self.line(&format!("store.local.8.offset={} counters, {wide}", 32 + 8 * depth));
    }

    /// Runs at least once and at most 40 times, sometimes close to where its counter wraps.
    fn counted_loop(&mut self, depth: u32) {
        let (ty, size) = self.pick(&[("b32", 4), ("b32", 4), ("b64", 8)]);
        let (step, sign): (i64, _) = (self.pick(&[1, 1, 2, 3, 4, 128, -1, -4]), self.pick(&SIGNS));
        let start = if self.rng.bool() { format!("{}:{ty}", self.rng.i8(-2..5)) } else { self.operand(ty) };
        let source = if self.rng.bool() { format!("{}:{ty}", self.rng.u8(..)) } else { self.value(ty) };
        let trips = self.define(ty, &format!("and {source}, 31:{ty}"));
        let trips = self.define(ty, &format!("add {trips}, 1:{ty}"));
        let span = self.define(ty, &format!("mul {trips}, {step}:{ty}"));
        let end = self.define(ty, &format!("add {start}, {span}"));
        let (header, exit, cell) =
            (self.label(), self.label(), format!("local.{size}.offset={} counters", 8 * depth));
        self.keep_wide_copy(ty, &start, sign, depth);
        self.line(&format!("store.{cell}, {start}\njump {header}\n{header}:"));
        self.define("b64", &format!("load.local.8.offset={} counters", 32 + 8 * depth));
        let counter = self.define(ty, &format!("load.{cell}"));
        let outer = self.scope.len();
        if self.rng.u8(0..5) == 0 {
            let (rest, tested) = (self.label(), self.comparison());
            self.line(&format!("branch {tested}, {rest}, {exit}\n{rest}:"));
        }
        self.statements(depth + 1);
        let next = self.define(ty, &format!("add {counter}, {step}:{ty}"));
        self.line(&format!("store.{cell}, {next}"));
        // An ordered test ends the loop at once if `end` has wrapped, and else when the counter reaches it.
        let ordered = if step > 0 { ["lt", "ge"] } else { ["gt", "le"] }.map(|cond| format!("{cond}.{sign}"));
        let [goes_on, stops] = if self.rng.bool() { ordered } else { ["ne", "eq"].map(String::from) };
        let (cond, targets) =
            if self.rng.bool() { (goes_on, [&header, &exit]) } else { (stops, [&exit, &header]) };
        self.keep_wide_copy(ty, &next, sign, depth);
        let tested = self.define("pred", &format!("compare.{cond} {next}, {end}"));
        self.line(&format!("branch {tested}, {}, {}\n{exit}:", targets[0], targets[1]));
        self.scope.truncate(outer);
    }
}
