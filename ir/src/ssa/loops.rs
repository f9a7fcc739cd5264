//! Natural loops. A cycle with several entries is not one; [`Loops::is_reducible`] tells if any exists.

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};

use super::{Block, Cfg, Dominators};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId(u32);
entity_impl!(LoopId, "loop");

#[derive(Clone, Debug)]
pub struct Loop {
    pub header: Block,
    pub parent: Option<LoopId>,
    /// 1 for an outermost loop.
    pub depth: u32,
    pub is_innermost: bool,
    /// The loop's blocks as a range of [`Loops::order`].
    span: (u32, u32),
}

#[derive(Clone, Debug)]
pub struct Loops {
    /// A loop comes before those that contain it.
    pub loops: PrimaryMap<LoopId, Loop>,
    innermost: Vec<Option<LoopId>>,
    order: Vec<Block>,
    places: Vec<u32>,
    reducible: bool,
}

impl Loops {
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut found = Self {
            loops: PrimaryMap::new(),
            innermost: vec![None; cfg.block_count()],
            order: cfg.order().to_vec(),
            places: vec![u32::MAX; cfg.block_count()],
            reducible: true,
        };
        let sizes = found.discover(cfg, dominators);
        found.arrange(cfg, &sizes);
        found
    }

    /// Walks back from the latches of each header, inner loops first. Returns the size of each loop.
    fn discover(&mut self, cfg: &Cfg, dominators: &Dominators) -> Vec<u32> {
        let (mut sizes, mut pending) = (Vec::new(), Vec::new());
        let mut outermost: Vec<LoopId> = Vec::new();
        for &header in cfg.order().iter().rev() {
            for &from in cfg.predecessors(header).iter().filter(|&&from| cfg.rank(from) >= cfg.rank(header)) {
                if dominators.dominates(header, from) {
                    pending.push(from);
                } else {
                    self.reducible = false;
                }
            }
            if pending.is_empty() {
                continue;
            }
            let id =
                self.loops.push(Loop { header, parent: None, depth: 1, is_innermost: true, span: (0, 0) });
            self.innermost[header.index()] = Some(id);
            outermost.push(id);
            let mut size = 1;
            while let Some(block) = pending.pop() {
                let Some(mut inner) = self.innermost[block.index()] else {
                    self.innermost[block.index()] = Some(id);
                    size += 1;
                    pending.extend_from_slice(cfg.predecessors(block));
                    continue;
                };
                while outermost[inner.index()] != inner {
                    inner = std::mem::replace(&mut outermost[inner.index()], id);
                }
                if inner != id {
                    outermost[inner.index()] = id;
                    self.loops[inner].parent = Some(id);
                    self.loops[id].is_innermost = false;
                    size += sizes[inner.index()];
                    pending.extend_from_slice(cfg.predecessors(self.loops[inner].header));
                }
            }
            sizes.push(size);
        }
        sizes
    }

    fn arrange(&mut self, cfg: &Cfg, sizes: &[u32]) {
        // The next free place inside each loop; the last entry is for blocks outside all loops.
        let mut cursors = vec![0u32; sizes.len() + 1];
        let cursor_of = |id: Option<LoopId>| id.map_or(sizes.len(), LoopId::index);
        for &block in cfg.order() {
            let innermost = self.innermost(block);
            if let Some(id) = innermost.filter(|&id| self.loops[id].header == block) {
                let parent = self.loops[id].parent;
                let start = cursors[cursor_of(parent)];
                cursors[cursor_of(parent)] += sizes[id.index()];
                cursors[id.index()] = start;
                self.loops[id].span = (start, start + sizes[id.index()]);
                self.loops[id].depth = parent.map_or(1, |parent| self.loops[parent].depth + 1);
            }
            let place = &mut cursors[cursor_of(innermost)];
            self.order[*place as usize] = block;
            self.places[block.index()] = *place;
            *place += 1;
        }
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<LoopId> {
        self.innermost[block.index()]
    }

    /// 0 outside all loops.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self.loops[id].depth)
    }

    /// False for a block added since the analysis.
    #[inline]
    pub fn contains(&self, id: LoopId, block: Block) -> bool {
        let (start, end) = self.loops[id].span;
        self.places.get(block.index()).is_some_and(|place| (start..end).contains(place))
    }

    /// The loop's blocks, those of inner loops included, header first.
    pub fn blocks(&self, id: LoopId) -> &[Block] {
        let (start, end) = self.loops[id].span;
        &self.order[start as usize..end as usize]
    }

    /// The reachable blocks, each after its dominators, with the blocks of every loop side by side.
    /// In a reducible graph only back edges point backwards.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The block's place in [`order`](Self::order).
    #[inline]
    pub fn place(&self, block: Block) -> u32 {
        self.places[block.index()]
    }

    pub fn is_reducible(&self) -> bool {
        self.reducible
    }
}
