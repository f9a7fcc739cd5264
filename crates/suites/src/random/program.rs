//! A random program as a tree that stays well defined when any statement is taken out of it.

use std::fmt::Write;

use emulator::Launch;
use emulator::launch::{Buffer, Element, Parameter};
use sass::Target;

use super::template::{edgy, edgy_float};

pub const BLOCKS: u32 = 2;
/// No block is larger.
pub const WARPGROUP_THREADS: u32 = 128;
/// The shared memory that `wgmma` reads.
pub const TILE_BYTES: u32 = 8192;
/// Each thread has this much shared memory for copies that go on while other statements run.
pub const STAGE_BYTES: u32 = 32;
/// Each thread has this much global, shared and local memory to itself.
pub const SLICE_BYTES: u32 = 64;

#[derive(Clone)]
pub enum Piece {
    /// Stays as long as the statement does.
    Fixed(String),
    /// Stays as long as the rest of its function mentions the register.
    Setup {
        register: String,
        text: String,
    },
    Body(Vec<Statement>),
}

#[derive(Clone)]
pub struct Statement(pub Vec<Piece>);

impl From<String> for Statement {
    fn from(text: String) -> Self {
        Self(vec![Piece::Fixed(text)])
    }
}

impl Statement {
    fn render(&self, text: &mut String, keeps: &dyn Fn(&str) -> bool) {
        for piece in &self.0 {
            match piece {
                Piece::Setup { register, .. } if !keeps(register) => {}
                Piece::Fixed(lines) | Piece::Setup { text: lines, .. } => {
                    for line in
                        lines.split_inclusive([';', '\n']).map(str::trim).filter(|line| !line.is_empty())
                    {
                        let outdented =
                            line.ends_with(':') || line.contains(".func ") || line.contains(".entry ");
                        let _ = writeln!(text, "{}{line}", if outdented { "" } else { "    " });
                    }
                }
                Piece::Body(statements) => {
                    statements.iter().for_each(|statement| statement.render(text, keeps))
                }
            }
        }
    }

    /// The text of a function, with only the setup that it needs.
    fn render_function(&self) -> String {
        let mut text = String::new();
        self.render(&mut text, &|_| false);
        loop {
            let words: std::collections::HashSet<&str> = text
                .lines()
                .filter(|line| !line.contains(".reg "))
                .flat_map(|line| line.split(|symbol: char| !symbol.is_alphanumeric() && symbol != '%'))
                .collect();
            let mut fuller = String::new();
            self.render(&mut fuller, &|register| words.contains(register));
            if fuller.len() == text.len() {
                return text;
            }
            text = fuller;
        }
    }
}

#[derive(Clone)]
pub struct Program {
    pub seed: u64,
    pub block: [u32; 3],
    /// Whether the blocks form a cluster.
    pub is_clustered: bool,
    /// False if divergent code needs uniform registers, which are safe only while paths keep their turn.
    pub may_be_preempted: bool,
    /// The device functions by name, callees first, and then the kernel.
    pub functions: Vec<(String, Statement)>,
    /// Each thread writes this many results of 8 bytes.
    pub results: u32,
    pub arguments: [u32; 2],
}

impl Program {
    pub fn entry(&self) -> String {
        format!("random_{}", self.seed)
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for (name, function) in self.functions.iter().rev() {
            if text.is_empty() || text.contains(name) {
                text = format!("\n{}{text}", function.render_function());
            }
        }
        text
    }

    pub fn launch(&self) -> Launch {
        let buffer = |initial| Buffer { initial, element: Element::U64, ..Buffer::default() };
        let zeros = |size: u32| buffer(vec![0; size as usize]);
        let threads = BLOCKS * self.block.iter().product::<u32>();
        let scalars =
            self.arguments.map(|value| Parameter { bytes: value.to_le_bytes().into(), pointers: vec![] });
        Launch {
            entry: self.entry(),
            grid: [BLOCKS, 1, 1],
            block: self.block,
            cluster: self.is_clustered.then_some([BLOCKS, 1, 1]),
            stack_bytes: 8192,
            parameters: (0..4).map(Parameter::pointer_to).chain(scalars).collect(),
            buffers: vec![
                zeros(8 * threads * self.results),
                buffer(input()),
                zeros(SLICE_BYTES * threads),
                zeros(64),
            ],
            ..Launch::default()
        }
    }
}

/// The two kilobytes that every program reads: integers at the edges, and some ordinary floats.
pub fn input() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut word = |index| match index % 4 {
        3 => (edgy_float(&mut random) as f32).to_bits(),
        _ => edgy(32, &mut random) as u32,
    };
    (0..512).flat_map(|index| word(index).to_le_bytes()).collect()
}

/// One PTX module with a kernel for each program.
pub fn module(programs: &[Program], target: Target) -> String {
    let version = if target == Target::Sm88 { "9.0" } else { "8.6" };
    let header = format!(
        ".version {version}\n.target {target}\n.address_size 64\n\n\
         .const .align 8 .u32 table[8] = {{1, 0x80000000, 77, 0xffff8001, 0x3f800000, 0, 0x12345678, 0xffffffff}};\n\
         .shared .align 16 .b8 slices[{}];\n\
         .shared .align 16 .b8 stages[{}];\n\
         .shared .align 8 .b8 gates[{}];\n\
         .shared .align 8 .b8 common[8];\n\
         .shared .align 128 .b8 tiles[{TILE_BYTES}];\n",
        SLICE_BYTES * WARPGROUP_THREADS,
        STAGE_BYTES * WARPGROUP_THREADS,
        16 * WARPGROUP_THREADS
    );
    programs.iter().fold(header, |text, program| text + &program.text())
}
