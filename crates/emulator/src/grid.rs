//! Runs the blocks of a launch: a few at a time, their warps in random order for random spells.

use crate::block::{Barrier, Block, Cluster, coordinates};
use crate::device::Device;
use crate::exec::{Context, Flow, Program};
use crate::fault::{Fault, Location, Stop};
use crate::lanes::lanes;
use crate::memory::garbage;
use crate::paths::{Path, Wait};
use crate::warp::{Blocked, Warp};

/// Clusters that run at once, unless they seem to wait for others.
const USUAL_RESIDENTS: usize = 3;
const MAX_RESIDENT_WARPS: usize = 132 * 64;
/// After this many instructions in which no cluster has ended, one more starts.
const PATIENCE: u64 = 200_000;
const LONGEST_SPELL: u32 = 200;
const MAX_LOCATIONS: usize = 8;

struct Resident {
    cluster: Cluster,
    warps: Vec<Warp>,
}

pub fn run(device: &mut Device, program: &Program) -> Result<(), Fault> {
    let counts = [0, 1, 2].map(|axis| device.launch.grid[axis] / device.cluster[axis]);
    let clusters =
        if device.settings.samples { 1 } else { counts.iter().map(|&count| u64::from(count)).product() };
    let mut pending = (0..clusters).peekable();
    let mut residents: Vec<Resident> = Vec::new();
    let mut capacity = if device.launch.cooperative { usize::MAX } else { USUAL_RESIDENTS };
    let mut last_change = 0;
    while pending.peek().is_some() || !residents.is_empty() {
        let mut warps: usize = residents.iter().map(|resident| resident.warps.len()).sum();
        while residents.len() < capacity
            && warps < MAX_RESIDENT_WARPS
            && let Some(index) = pending.next()
        {
            let resident = Resident::new(device, coordinates(index, counts));
            warps += resident.warps.len();
            residents.push(resident);
        }
        for resident in &mut residents {
            resident.run_round(device, program)?;
        }
        let before = residents.len();
        residents.retain(|resident| !resident.warps.is_empty());
        if residents.len() < before {
            last_change = device.issued;
        } else if device.issued - last_change > PATIENCE {
            (capacity, last_change) = (capacity.saturating_add(1), device.issued);
        }
    }
    Ok(())
}

impl Resident {
    fn new(device: &mut Device, cluster_id: [u32; 3]) -> Self {
        let threads: u32 = device.launch.block.iter().product();
        let (mut blocks, mut warps) = (Vec::new(), Vec::new());
        for rank in 0..device.cluster.iter().product::<u32>() {
            let within = coordinates(rank.into(), device.cluster);
            let id = [0, 1, 2].map(|axis| cluster_id[axis] * device.cluster[axis] + within[axis]);
            let shared = garbage(device.shared_bytes.next_multiple_of(16) as usize, &mut device.random);
            let live_warps = threads.div_ceil(32);
            blocks.push(Block {
                id,
                shared,
                live_warps,
                barriers: Default::default(),
                committed_groups: [0; 32],
                issued_mmas: [0; 32],
                mma_descriptors: Default::default(),
                spare_registers: 0,
            });
            for first_thread in (0..threads).step_by(32) {
                let live = u32::MAX >> (32 - (threads - first_thread).min(32));
                let mut warp = Warp::new(rank as usize, first_thread, live, device);
                warp.traced_lane = device.settings.trace.and_then(|trace| {
                    let here = coordinates(trace.block, device.launch.grid) == id;
                    (here && trace.thread & !31 == first_thread).then_some(trace.thread as usize % 32)
                });
                warps.push(warp);
            }
        }
        Self { cluster: Cluster { blocks, barrier: Barrier::default() }, warps }
    }

    fn run_round(&mut self, device: &mut Device, program: &Program) -> Result<(), Fault> {
        device.random.shuffle(&mut self.warps);
        let before = device.issued;
        for warp in &mut self.warps {
            if !wake(warp, &self.cluster) {
                continue;
            }
            let spell = run_spell(device, program, &mut self.cluster, warp);
            if let Some(stale) = warp.pipeline.as_ref().and_then(|pipeline| pipeline.first_stale)
                && device.stale.is_none()
            {
                let place = |at| Path { at, lanes: stale.lanes, wait: Wait::Nothing };
                let places = [stale.earlier, stale.later]
                    .map(|at| locate(device, program, &self.cluster, warp, place(at)));
                device.stale = Some(Fault { locations: places.into(), ..stale.to_string().into() });
            }
            if let Err((path, stop)) = spell {
                let mut location = locate(device, program, &self.cluster, warp, path);
                if let Some(lane) = stop.lane {
                    location.thread =
                        coordinates(u64::from(warp.first_thread) + lane as u64, device.launch.block);
                }
                return Err(Fault { locations: vec![location], ..stop.message.into() });
            }
        }
        self.warps.retain(|warp| warp.paths.live != 0);
        if device.issued == before {
            let split = |warp: &Warp| {
                warp.paths.parked.iter().filter(|path| path.wait == Wait::WholeWarp).count() > 1
            };
            return Err(self.stuck(
                device,
                program,
                match self.warps.iter().any(split) {
                    true => "a warp came to a barrier without having converged".into(),
                    false => "deadlock: every thread of the block waits".into(),
                },
            ));
        }
        let limit = device.settings.instruction_limit;
        if device.issued > limit && !self.warps.is_empty() {
            return Err(self.stuck(device, program, format!("still running after {limit} instructions")));
        }
        Ok(())
    }

    fn stuck(&mut self, device: &Device, program: &Program, message: String) -> Fault {
        self.warps.sort_by_key(|warp| (warp.rank, warp.first_thread));
        let mut locations: Vec<Location> = Vec::new();
        for warp in &self.warps {
            for &path in &warp.paths.parked {
                // A warp that waits for other warps has already passed the instruction.
                let at = path.at - u32::from(warp.blocked.is_some());
                if locations.len() < MAX_LOCATIONS && locations.iter().all(|known| known.offset != at * 16) {
                    locations.push(locate(device, program, &self.cluster, warp, Path { at, ..path }));
                }
            }
        }
        Fault { locations, ..message.into() }
    }
}

/// Whether the warp can run, now or still.
fn wake(warp: &mut Warp, cluster: &Cluster) -> bool {
    match warp.blocked {
        Some(Blocked::Barrier { id, generation }) => {
            let barrier = &cluster.blocks[warp.rank].barriers[id];
            if barrier.generation == generation {
                return false;
            }
            warp.barrier_votes = barrier.result;
        }
        Some(Blocked::Cluster) if cluster.barrier.generation == warp.cluster_generation => return false,
        Some(Blocked::Warpgroup { groups }) => {
            let warps =
                &cluster.blocks[warp.rank].committed_groups[warp.first_thread as usize / 128 * 4..][..4];
            if warps.iter().any(|&committed| committed < groups) {
                return false;
            }
        }
        _ => {}
    }
    warp.blocked = None;
    true
}

fn run_spell(
    device: &mut Device,
    program: &Program,
    cluster: &mut Cluster,
    warp: &mut Warp,
) -> Result<(), (Path, Box<Stop>)> {
    let end = device.issued + u64::from(device.random.u32(1..=LONGEST_SPELL));
    while device.issued < end
        && warp.blocked.is_none()
        && let Some(mut path) = warp.paths.pick(device.settings.preempts, &mut device.random)
    {
        loop {
            let step = program.step(path.at).map_err(|stop| (path, stop))?;
            device.issued += 1;
            device.counts[path.at as usize] += 1;
            let mut context =
                Context { device, program, cluster, warp, step, path, active: 0, flow: Flow::Next };
            match context.execute().map_err(|stop| (path, stop))? {
                Flow::Next => path.at += 1,
                Flow::Jump(target) => path.at = target,
                Flow::Parked => break,
            }
            if device.issued >= end {
                warp.paths.park(path.lanes, path.at, Wait::Nothing);
                break;
            }
        }
    }
    if warp.paths.live == 0 {
        device.cycles += warp.clock.take().map_or(0, |clock| clock.now);
        cluster.blocks[warp.rank].warp_exited();
        let live_warps = cluster.live_warps();
        cluster.barrier.open_if_complete(live_warps);
    }
    Ok(())
}

fn locate(device: &Device, program: &Program, cluster: &Cluster, warp: &Warp, path: Path) -> Location {
    let thread = u64::from(warp.first_thread) + lanes(path.lanes).next().unwrap_or(0) as u64;
    Location {
        offset: path.at * 16,
        instruction: program.text(path.at),
        block: cluster.blocks[warp.rank].id,
        thread: coordinates(thread, device.launch.block),
        lanes: path.lanes,
    }
}
