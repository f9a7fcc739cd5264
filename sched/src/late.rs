//! Orders each block again after allocation, around the copies and reloads that allocation added.

use ir::Settings;
use ir::settings::{Move, Scheduling};
use ir::ssa::{Block, Terminator};
use sass::latency::{Latencies, Read};
use sass::{File, Function, Inst, Reg, Target};

use crate::access::{Cell, for_each_read, for_each_write};
use crate::graph::{Graph, NodeId, permute};
use crate::list::{Scheduler, Unlimited};
use crate::ordering::{Freedom, Ordering};
use crate::{balance, halves, zeros};

const NO_LINK: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct CellState {
    writer: Option<NodeId>,
    /// The newest of the reads since then, in `Builder::reads`.
    last_read: u32,
}

const UNTOUCHED: CellState = CellState { writer: None, last_read: NO_LINK };

struct Builder {
    latencies: Latencies,
    graph: Graph,
    ordering: Ordering,
    cells: [CellState; Cell::COUNT],
    touched: Vec<Cell>,
    /// Linked lists of readers.
    reads: Vec<(NodeId, u32)>,
}

pub fn reorder(function: &mut Function, blocks: &[Block], settings: &Settings) {
    let mut builder = Builder::new(function.target);
    let (mut scheduler, mut base, mut order) = (Scheduler::default(), Vec::new(), Vec::new());
    for &block in blocks {
        let data = &mut function.body[block];
        if data.insts.len() < 2 {
            continue;
        }
        let settings = settings.at(data.end_pos).scheduling;
        zeros::pair(&mut data.insts, function.target, settings.paired_zeros);
        balance::run(&mut data.insts, function.target, settings.pipe_memory);
        halves::share(&mut data.insts, function.target, settings.half_patience);
        builder.build(&data.insts, &data.terminator, &settings);
        base.clear();
        base.extend(0..data.insts.len() as NodeId);
        scheduler.run(&builder.graph, &base, &mut Unlimited, &mut order);
        permute(&mut data.insts, &mut order);
    }
}

/// Does nothing if there is no such instruction.
pub fn make_move(function: &mut Function, blocks: &[Block], Move { from, by }: Move) {
    let mut from = from as usize;
    for (rank, &block) in blocks.iter().enumerate() {
        let data = &mut function.body[block];
        let count = data.insts.len();
        if from >= count {
            let falls = matches!(&data.terminator, Terminator::Jump(edge) if Some(&edge.target) == blocks.get(rank + 1));
            from = (from - count).saturating_sub((!falls).into());
            continue;
        }
        let mut builder = Builder::new(function.target);
        // Only the edges matter here, not their latencies.
        builder.build(&data.insts, &data.terminator, &Scheduling::default());
        let edges = builder.graph.edges.iter().map(|edge| (edge.from as usize, edge.to as usize));
        let earliest = edges.clone().filter(|edge| edge.1 == from).map(|edge| edge.0 + 1).max().unwrap_or(0);
        let latest = edges.filter(|edge| edge.0 == from).map(|edge| edge.1).min().unwrap_or(count) - 1;
        let inst = data.insts.remove(from);
        return data.insts.insert(from.saturating_add_signed(by as isize).clamp(earliest, latest), inst);
    }
}

impl Builder {
    fn new(target: Target) -> Self {
        Self {
            latencies: Latencies::new(target),
            graph: Graph::default(),
            ordering: Ordering::default(),
            cells: [UNTOUCHED; Cell::COUNT],
            touched: Vec::new(),
            reads: Vec::new(),
        }
    }

    fn build(&mut self, insts: &[Inst], terminator: &Terminator<Reg>, settings: &Scheduling) {
        self.graph.clear();
        self.ordering.start_block(settings);
        self.reads.clear();
        self.touched.drain(..).for_each(|cell| self.cells[cell.index()] = UNTOUCHED);
        insts.iter().for_each(|inst| self.add(inst));
        for cell in &self.touched {
            let state = self.cells[cell.index()];
            if let Some(writer) = state.writer.filter(|_| state.last_read == NO_LINK) {
                let node = &mut self.graph.nodes[writer as usize];
                if self.latencies.is_decoupled(node.class) {
                    node.lead = self.latencies.result_cycles(node.class) as u16;
                }
            }
        }
        if let Terminator::Branch(predicate, _) = *terminator
            && let Some(writer) = Cell::of(predicate).and_then(|cell| self.cells[cell.index()].writer)
        {
            let node = &mut self.graph.nodes[writer as usize];
            node.lead = node.lead.max(self.latencies.longest_distance(node.class, File::Predicate) as u16);
        }
    }

    #[inline]
    fn add(&mut self, inst: &Inst) {
        let Self { latencies, graph, ordering, cells, touched, reads } = self;
        let (node, class) = graph.push(inst, *latencies);
        let name = |reg: Reg| {
            let version = |cell: Cell| {
                cells[cell.index()].writer.map_or(0, |writer| writer + 1) << 9 | cell.index() as u32
            };
            Cell::of(reg).map_or(u32::MAX, version)
        };
        ordering.add(graph, inst, Freedom::Usual, name);
        for_each_read(inst, |cell, read| {
            let state = &mut cells[cell.index()];
            match state.writer {
                Some(writer) => {
                    graph.depend(
                        writer,
                        latencies.expected_distance(graph.class(writer), cell.file(), class, read),
                    );
                }
                None if state.last_read == NO_LINK => touched.push(cell),
                None => {}
            }
            reads.push((node, state.last_read));
            state.last_read = reads.len() as u32 - 1;
        });
        for_each_write(inst, |cell| {
            let state = std::mem::replace(
                &mut cells[cell.index()],
                CellState { writer: Some(node), last_read: NO_LINK },
            );
            match (state.writer, state.last_read) {
                (None, NO_LINK) => touched.push(cell),
                (Some(writer), NO_LINK) if latencies.is_decoupled(graph.class(writer)) => {
                    graph.depend(
                        writer,
                        latencies.expected_distance(graph.class(writer), cell.file(), class, Read::Operand),
                    );
                }
                (Some(writer), NO_LINK) => {
                    graph
                        .depend(writer, latencies.write_after_write(graph.class(writer), cell.file(), class));
                }
                _ => {}
            }
            let mut link = state.last_read;
            while let Some(&(reader, older)) = reads.get(link as usize) {
                let reader_class = graph.class(reader);
                let in_order = class == reader_class && latencies.queue(inst.op).is_some();
                let distance =
                    if latencies.is_decoupled(reader_class) && !in_order && !cell.file().is_predicate() {
                        latencies.source_cycles(reader_class)
                    } else {
                        latencies.write_after_read(reader_class, cell.file(), class)
                    };
                graph.depend(reader, distance);
                link = older;
            }
        });
    }
}
