//! Copies what a launch can reach: its parameters, its variables, and every allocation that a pointer leads to.
//!
//! Nothing says which bytes are pointers. Any aligned word that is an address within an allocation counts as one.

use std::collections::{BTreeMap, BTreeSet};

use emulator::launch::{Buffer, Parameter, Pointer};
use interpose::Program;
use interpose::protocol::Extent;

use super::interface::{Interface, Role};

/// A launch file lists each pointer.
const MOST_POINTERS: usize = 1 << 20;
/// A word within a buffer is offered to the driver only if it is this near to an address that is known. A process
/// has its allocations close together, and a buffer has too many words to ask about all.
const REACH: u64 = 1 << 38;

/// The bytes of each pointer are zeros.
pub struct Snapshot {
    pub parameters: Vec<Parameter>,
    pub buffers: Vec<Buffer>,
}

/// A variable or an allocation.
struct Region {
    extent: Extent,
    variable: Option<String>,
    /// Its place in `Search::reached`.
    index: Option<usize>,
}

struct Search<'a> {
    program: &'a mut Program,
    /// Both by address. The driver may see a module's variables as one allocation.
    variables: BTreeMap<u64, Region>,
    allocations: BTreeMap<u64, Region>,
    /// Pointers name buffers by their place in this list until the search has ended.
    reached: Vec<(Extent, Buffer)>,
    /// The lowest and the highest address that is known.
    span: Option<[u64; 2]>,
    room: Option<u64>,
    pointers: usize,
}

impl Snapshot {
    /// The error says why the launch cannot be recorded.
    pub fn take(program: &mut Program, interface: &Interface, most_bytes: u64) -> Result<Self, String> {
        let values = program.parameters(interface.parameters.clone())?;
        let (variables, allocations) = Default::default();
        let mut search = Search {
            program,
            variables,
            allocations,
            reached: Vec::new(),
            span: None,
            room: Some(most_bytes),
            pointers: 0,
        };
        search.add_variables(interface)?;
        let parameters = values.into_iter().map(|mut bytes| {
            Ok(Parameter { pointers: search.take_pointers(&mut bytes, [1, u64::MAX])?, bytes })
        });
        let parameters = parameters.collect::<Result<_, String>>()?;
        let mut next = 0;
        while let Some(&(extent, _)) = search.reached.get(next) {
            search.room.ok_or("its buffers exceed --max-launch-size")?;
            let mut initial = search.program.read(extent)?;
            let [lowest, highest] = search.span.unwrap_or_default();
            let near = [lowest.saturating_sub(REACH).max(1 << 32), highest.saturating_add(REACH)];
            let pointers = search.take_pointers(&mut initial, near)?;
            let buffer = &mut search.reached[next].1;
            (buffer.initial, buffer.pointers) = (initial, pointers);
            next += 1;
        }
        Ok(Self::in_order(parameters, search.reached))
    }

    /// Allocations that lay side by side stay so, since the end of one is then also the start of the next.
    fn in_order(mut parameters: Vec<Parameter>, reached: Vec<(Extent, Buffer)>) -> Self {
        let mut sorted: Vec<_> = reached.into_iter().enumerate().collect();
        sorted.sort_by_key(|(_, (extent, buffer))| (buffer.variable.is_some(), extent.start));
        let (mut places, mut buffers, mut end) = (vec![0; sorted.len()], Vec::new(), None);
        for (earlier, (extent, buffer)) in sorted {
            places[earlier] = buffers.len();
            buffers
                .push(Buffer { adjoins: end == Some(extent.start) && buffer.variable.is_none(), ..buffer });
            end = Some(extent.end());
        }
        let lists = parameters
            .iter_mut()
            .map(|it| &mut it.pointers)
            .chain(buffers.iter_mut().map(|it| &mut it.pointers));
        lists.flatten().for_each(|pointer| pointer.buffer = places[pointer.buffer]);
        Self { parameters, buffers }
    }
}

/// The start of the region that holds `address`.
fn holder(regions: &BTreeMap<u64, Region>, address: u64) -> Option<u64> {
    let (&start, region) = regions.range(..=address).next_back()?;
    region.extent.contains(address).then_some(start)
}

impl Search<'_> {
    fn add_variables(&mut self, interface: &Interface) -> Result<(), String> {
        let names = interface.variables.iter().map(|variable| variable.name.clone()).collect();
        for (variable, extent) in interface.variables.iter().zip(self.program.variables(names)?) {
            let Some(extent) = extent.filter(|extent| extent.size > 0) else { continue };
            self.variables
                .insert(extent.start, Region { extent, variable: Some(variable.name.clone()), index: None });
            let is_needed = match &variable.role {
                Role::Constant(initial) => self.program.read(extent)? != *initial,
                role => matches!(role, Role::Named),
            };
            if is_needed {
                self.reach(extent.start);
            }
        }
        Ok(())
    }

    /// Finds the pointers among the words of `bytes` that lie within `bounds`, and clears them.
    fn take_pointers(
        &mut self,
        bytes: &mut [u8],
        [lowest, highest]: [u64; 2],
    ) -> Result<Vec<Pointer>, String> {
        let words = bytes.as_chunks_mut::<8>().0;
        let candidate =
            |word: &[u8; 8]| Some(u64::from_le_bytes(*word)).filter(|it| (lowest..=highest).contains(it));
        let is_known =
            |address| holder(&self.variables, address).or(holder(&self.allocations, address)).is_some();
        let unknown: BTreeSet<u64> = words.iter().filter_map(candidate).filter(|&it| !is_known(it)).collect();
        if !unknown.is_empty() {
            for extent in self.program.allocations(unknown.into_iter().collect())? {
                self.allocations.entry(extent.start).or_insert(Region {
                    extent,
                    variable: None,
                    index: None,
                });
            }
        }
        let mut pointers = Vec::new();
        for (word, at) in words.iter_mut().zip((0..).step_by(8)) {
            let Some(address) = candidate(word) else { continue };
            if let Some((buffer, start)) = self.reach(address).or_else(|| self.reach(address - 1)) {
                pointers.push(Pointer { at, buffer, offset: (address - start) as i64 });
                *word = [0; 8];
                self.pointers += 1;
            }
            if self.pointers > MOST_POINTERS {
                return Err(format!("its buffers hold more than {MOST_POINTERS} pointers"));
            }
        }
        Ok(pointers)
    }

    /// Makes a buffer of the region that holds `address`, and gives its index and start.
    fn reach(&mut self, address: u64) -> Option<(usize, u64)> {
        let region = match holder(&self.variables, address) {
            Some(start) => self.variables.get_mut(&start)?,
            None => self.allocations.get_mut(&holder(&self.allocations, address)?)?,
        };
        let extent = region.extent;
        let index = *region.index.get_or_insert_with(|| {
            let [lowest, highest] = self.span.unwrap_or([extent.start; 2]);
            self.span = Some([lowest.min(extent.start), highest.max(extent.end())]);
            self.room = self.room.and_then(|room| room.checked_sub(extent.size));
            self.reached.push((extent, Buffer { variable: region.variable.clone(), ..Buffer::default() }));
            self.reached.len() - 1
        });
        Some((index, extent.start))
    }
}
