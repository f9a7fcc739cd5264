//! Adds the stores and reloads that the residency implies, and gives each reload a new name.
//!
//! A value that is reloaded anywhere becomes a parameter of each block where two of its names meet.
//! Stores to the stack and reloads from it are left as `COPY`, with virtual registers for the slots.

use ir::ssa::{Body, Terminator};
use ir::{Block, Pos};
use sass::{File, Function, Inst, Op, Reg, Regs, VirtualRegs};

use super::remat::Rematerializable;
use super::residency::Residency;
use crate::Error;
use crate::emit::{self, Insertions};
use crate::flow::Flow;
use crate::operands::{destinations, index, is_value, source_tuples, undefined, values};

/// How many dominators are tried as the place for a store.
const STORE_SEARCH: usize = 32;

#[derive(Clone, Copy, Default)]
struct Spilled {
    is_reloaded: bool,
    /// The nearest block that dominates all reads of its home.
    needed_from: Option<Block>,
    home: Option<Reg>,
    is_stored_at_definition: bool,
}

/// Returns, by value, which ones are homes.
pub fn run(
    function: &mut Function,
    flow: &Flow,
    residency: &Residency,
    remat: &Rematerializable,
    file: File,
) -> Result<Vec<bool>, Error> {
    let Function { body, virtuals, .. } = function;
    let mut rewrite = Rewrite {
        spilled: vec![Spilled::default(); virtuals.count()],
        names: vec![Reg::RZ; virtuals.count()],
        late_stores: vec![Vec::new(); body.blocks.len()],
        exit_names: vec![Vec::new(); body.blocks.len()],
        added_params: vec![Vec::new(); body.blocks.len()],
        homes: Vec::new(),
        insertions: Insertions::default(),
        home_file: if file == File::UniformPredicate { File::Uniform } else { File::General },
        virtuals,
        flow,
        residency,
        remat,
        file,
    };
    rewrite.find_needs(body);
    rewrite.place_stores(body);
    for &block in flow.order() {
        rewrite.block(body, block)?;
    }
    for &block in flow.order() {
        for edge in 0..body[block].terminator.edges().len() {
            rewrite.edge(body, block, edge)?;
        }
    }
    for &block in flow.order() {
        for param in body[block].params.iter_mut().filter(|param| param.file() == file) {
            if !residency.on_entry(block, *param) {
                *param = rewrite.home(*param);
            }
        }
        body[block].params.extend(rewrite.added_params[block.as_u32() as usize].iter().map(|added| added.1));
    }
    let mut is_home = vec![false; rewrite.virtuals.count()];
    rewrite.homes.iter().for_each(|&home| is_home[index(home)] = true);
    Ok(is_home)
}

struct Rewrite<'a> {
    virtuals: &'a mut VirtualRegs,
    flow: &'a Flow,
    residency: &'a Residency,
    remat: &'a Rematerializable,
    file: File,
    home_file: File,
    spilled: Vec<Spilled>,
    /// The present name of each resident value.
    names: Vec<Reg>,
    /// By block: the values that are stored on entry, the names of those resident on exit, and the
    /// values that become parameters, with their names.
    late_stores: Vec<Vec<Reg>>,
    exit_names: Vec<Vec<Reg>>,
    added_params: Vec<Vec<(Reg, Reg)>>,
    homes: Vec<Reg>,
    insertions: Insertions,
}

impl Rewrite<'_> {
    fn is_ours(&self, reg: Reg) -> bool {
        is_value(reg) && reg.file() == self.file
    }

    fn need_home(&mut self, value: Reg, block: Block) {
        if !self.remat.has(value) {
            let needed_from = &mut self.spilled[index(value)].needed_from;
            *needed_from = Some(needed_from.map_or(block, |other| self.flow.dominators.common(other, block)));
        }
    }

    fn need_reload(&mut self, value: Reg, block: Block) {
        self.spilled[index(value)].is_reloaded = true;
        self.need_home(value, block);
    }

    fn find_needs(&mut self, body: &Body<Inst>) {
        let residency = self.residency;
        let mut is_param = vec![false; self.spilled.len()];
        for &block in self.flow.order() {
            residency.of(block).reloads.iter().for_each(|&(_, value)| self.need_reload(value, block));
            for edge in body[block].terminator.edges() {
                let params = &body[edge.target].params;
                for (&param, &arg) in params.iter().zip(&edge.args) {
                    is_param[index(param)] = true;
                    if self.is_ours(arg) && !residency.on_entry(edge.target, param) {
                        self.need_home(arg, block);
                    } else if self.is_ours(arg) && !residency.on_exit(block, arg) {
                        self.need_reload(arg, block);
                    }
                }
                for &value in &residency.of(edge.target).on_entry {
                    if !is_param[index(value)] && !residency.on_exit(block, value) {
                        self.need_reload(value, block);
                    }
                }
                params.iter().for_each(|&param| is_param[index(param)] = false);
            }
        }
    }

    fn place_stores(&mut self, body: &Body<Inst>) {
        let (flow, residency) = (self.flow, self.residency);
        for &block in flow.order() {
            let params = body[block].params.iter().filter(|&&param| residency.on_entry(block, param));
            for &value in
                params.chain(body[block].insts.iter().flat_map(Inst::defs)).filter(|it| is_value(**it))
            {
                let Some(needed_from) = self.spilled[index(value)].needed_from else { continue };
                let dominators = std::iter::successors(Some(needed_from), |&it| flow.dominators.parent(it));
                let colder =
                    dominators.take_while(|&other| other != block).take(STORE_SEARCH).filter(|&other| {
                        let may_store = !(self.home_file.is_uniform() && body[other].divergent);
                        may_store
                            && flow.weight(other) < flow.weight(block)
                            && residency.on_entry(other, value)
                    });
                match colder.min_by_key(|&other| flow.weight(other)) {
                    Some(other) => self.late_stores[other.as_u32() as usize].push(value),
                    None => self.spilled[index(value)].is_stored_at_definition = true,
                }
            }
        }
    }

    fn fresh_home(&mut self) -> Reg {
        let home = self.virtuals.fresh(self.home_file);
        self.homes.push(home);
        home
    }

    fn home(&mut self, value: Reg) -> Reg {
        let home = self.spilled[index(value)].home.unwrap_or_else(|| self.fresh_home());
        *self.spilled[index(value)].home.insert(home)
    }

    fn transfer(&self, to: &[Reg], from: &[Reg]) -> Inst {
        match self.file {
            File::General => Inst::new(Op::COPY).with_dst(to).with_src(from),
            _ => emit::copy(to[0], from[0]),
        }
    }

    fn store(&mut self, stored: &[Reg], at: usize, pos: Pos) {
        let homes: Regs = stored.iter().map(|&value| self.home(value)).collect();
        let names: Regs = stored.iter().map(|&value| self.names[index(value)]).collect();
        self.insertions.push(at, pos, self.transfer(&homes, &names));
    }

    /// Several values are the halves of a constant, or all have homes.
    fn reload(&mut self, reloaded: &[Reg]) -> Inst {
        let names: Regs = reloaded.iter().map(|_| self.virtuals.fresh(self.file)).collect();
        reloaded.iter().zip(&names).for_each(|(&value, &name)| self.names[index(value)] = name);
        let rematerialized = match *reloaded {
            [value] => self.remat.make(value, names[0]),
            [low, high] => {
                self.remat.wide_constant(low, high).map(|constant| emit::load_constant(&names, constant))
            }
            _ => None,
        };
        rematerialized.unwrap_or_else(|| {
            let homes: Regs = reloaded.iter().map(|&value| self.home(value)).collect();
            self.transfer(&names, &homes)
        })
    }

    /// Reloads the aligned parts of the instruction's tuples that are missing whole, and takes them off the list.
    fn reload_tuples(&mut self, inst: &Inst, at: usize, missing: &mut Vec<Reg>) {
        for tuple in source_tuples(inst) {
            for part in tuple.members.chunks_exact(4).chain(tuple.members.chunks_exact(2)) {
                let is_whole = (0..part.len())
                    .all(|lane| missing.contains(&part[lane]) && !part[..lane].contains(&part[lane]));
                let is_on_stack =
                    || self.file == File::General && !part.iter().any(|&value| self.remat.has(value));
                if is_whole
                    && (is_on_stack()
                        || part.len() == 2 && self.remat.wide_constant(part[0], part[1]).is_some())
                {
                    missing.retain(|value| !part.contains(value));
                    let reload = self.reload(part);
                    self.insertions.push(at, inst.pos, reload);
                }
            }
        }
    }

    fn store_results(&mut self, inst: &Inst, at: usize) {
        for mut rest in destinations(inst).map(|destination| destination.defs) {
            let mut lane = 0;
            while !rest.is_empty() {
                let is_stored = |value: &Reg| self.spilled[index(*value)].is_stored_at_definition;
                let is_whole = |&width: &usize| {
                    lane % width == 0 && rest.get(..width).is_some_and(|part| part.iter().all(is_stored))
                };
                let width = if self.file == File::General { &[4, 2, 1][..] } else { &[1] }
                    .iter()
                    .copied()
                    .find(is_whole);
                if let Some(width) = width {
                    self.store(&rest[..width], at + 1, inst.pos);
                }
                lane += width.unwrap_or(1);
                rest = &rest[width.unwrap_or(1)..];
            }
        }
    }

    fn exit_name(&self, block: Block, value: Reg) -> Option<Reg> {
        let place = self.residency.of(block).on_exit.binary_search(&value).ok()?;
        self.exit_names[block.as_u32() as usize].get(place).copied()
    }

    fn name_entry(&mut self, block: Block, params: &[Reg]) {
        let mut sorted_params = params.to_vec();
        sorted_params.sort_unstable();
        for &value in &self.residency.of(block).on_entry {
            let mut name = Some(value);
            if self.spilled[index(value)].is_reloaded && sorted_params.binary_search(&value).is_err() {
                let mut names =
                    self.flow.cfg.predecessors(block).iter().map(|&from| self.exit_name(from, value));
                name = names.next().flatten().filter(|&first| names.all(|other| other == Some(first)));
            }
            self.names[index(value)] = name.unwrap_or_else(|| {
                let param = self.virtuals.fresh(self.file);
                self.added_params[block.as_u32() as usize].push((value, param));
                param
            });
        }
    }

    fn block(&mut self, body: &mut Body<Inst>, block: Block) -> Result<(), Error> {
        let (data, residency) = (&mut body[block], self.residency.of(block));
        if data.divergent && self.file.is_uniform() && !residency.reloads.is_empty() {
            return Err(Error::DivergentWrite(data.end_pos));
        }
        self.name_entry(block, &data.params);
        let first_pos = data.insts.first().map_or(data.end_pos, |inst| inst.pos);
        let mut stored = std::mem::take(&mut self.late_stores[block.as_u32() as usize]);
        stored
            .extend(data.params.iter().filter(|&&param| self.spilled[index(param)].is_stored_at_definition));
        stored.into_iter().for_each(|value| self.store(&[value], 0, first_pos));

        let mut reloads = residency.reloads.iter().peekable();
        let mut missing = Vec::new();
        for at in 0..=data.insts.len() {
            missing.extend(
                std::iter::from_fn(|| reloads.next_if(|reload| reload.0 == at)).map(|reload| reload.1),
            );
            let inst = data.insts.get_mut(at);
            if let Some(inst) = inst.as_deref().filter(|_| missing.len() > 1) {
                self.reload_tuples(inst, at, &mut missing);
            }
            for value in missing.drain(..) {
                let reload = self.reload(&[value]);
                self.insertions.push(at, inst.as_ref().map_or(data.end_pos, |inst| inst.pos), reload);
            }
            let Some(inst) = inst else { break };
            self.rename(inst.uses_mut());
            values(inst.defs()).for_each(|value| self.names[index(value)] = value);
            if values(inst.defs()).any(|value| self.spilled[index(value)].is_stored_at_definition) {
                self.store_results(inst, at);
            }
        }
        self.rename(data.terminator.parts_mut().0);
        self.insertions.apply(&mut data.insts);
        self.exit_names[block.as_u32() as usize] =
            residency.on_exit.iter().map(|&value| self.names[index(value)]).collect();
        Ok(())
    }

    fn rename(&self, regs: &mut [Reg]) {
        regs.iter_mut().filter(|reg| self.is_ours(**reg)).for_each(|reg| *reg = self.names[index(*reg)]);
    }

    fn edge(&mut self, body: &mut Body<Inst>, from: Block, edge_index: usize) -> Result<(), Error> {
        let edge = &mut body[from].terminator.edges_mut()[edge_index];
        let (to, mut args) = (edge.target, std::mem::take(&mut edge.args));
        let (mut reloads, mut stores, mut reloaded) = (Vec::new(), Vec::new(), Vec::new());
        let mut resident_name = |this: &mut Self, value: Reg| {
            this.exit_name(from, value).unwrap_or_else(|| {
                if !reloaded.contains(&value) {
                    reloaded.push(value);
                    reloads.push(this.reload(&[value]));
                }
                this.names[index(value)]
            })
        };
        let file = self.file;
        for (arg, &param) in args.iter_mut().zip(&body[to].params).filter(|(_, param)| param.file() == file) {
            *arg = if self.residency.on_entry(to, param) {
                if is_value(*arg) { resident_name(self, *arg) } else { *arg }
            } else if *arg == undefined(file) {
                undefined(self.home_file)
            } else if arg.is_virtual() && !self.remat.has(*arg) {
                self.home(*arg)
            } else {
                let (home, mut source) = (self.fresh_home(), *arg);
                if arg.is_virtual() {
                    source = self.virtuals.fresh(file);
                    stores.extend(self.remat.make(*arg, source));
                }
                stores.push(self.transfer(&[home], &[source]));
                home
            };
        }
        for place in 0..self.added_params[to.as_u32() as usize].len() {
            let value = self.added_params[to.as_u32() as usize][place].0;
            args.push(resident_name(self, value));
        }
        body[from].terminator.edges_mut()[edge_index].args = args;
        reloads.append(&mut stores);
        if !reloads.is_empty() {
            let block = block_on_edge(body, from, edge_index);
            let data = &mut body[block];
            if data.divergent && file.is_uniform() {
                return Err(Error::DivergentWrite(data.end_pos));
            }
            data.insts.extend(reloads.into_iter().map(|inst| inst.at(data.end_pos)));
        }
        Ok(())
    }
}

/// A block at whose end code runs only on this edge.
pub fn block_on_edge(body: &mut Body<Inst>, from: Block, edge_index: usize) -> Block {
    if let Terminator::Jump(_) = body[from].terminator { from } else { body.split_edge(from, edge_index) }
}
