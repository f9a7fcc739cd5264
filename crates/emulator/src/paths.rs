//! Divergence: the groups of a warp's lanes that run together, and how they meet again.
//!
//! Paths join where an instruction makes them. Those that have yielded at one address may also go on together.
//! `BSSY` makes a team of its lanes, `BREAK` and `EXIT` leave it, and `BSYNC` waits for those in it, except
//! that a lane that yields, or that waits for them elsewhere, may be left behind. Each lane has its own barrier registers, which name teams.
//!
//! Unless one yields, paths run innermost first and each until it waits. ptxas's code needs that much: it
//! keeps different values in one uniform register on the two sides of a branch.

use crate::lanes::{Lanes, Mask, lanes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Nothing,
    /// At `BSYNC`, for this team.
    Convergence(u32),
    /// At `WARPSYNC`, for the lanes in [`Paths::sync_masks`].
    Warp(WarpSync),
    /// At a barrier that counts warps, until the other lanes have come or exited.
    WholeWarp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarpSync {
    /// Groups with different masks may go on together.
    Shared,
    /// Each mask goes on by itself.
    Exclusive,
    /// As `Exclusive`, and lanes meet from different addresses.
    Collective,
}

#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub lanes: Mask,
    /// The index of the next instruction, or of the one that it waits at.
    pub at: u32,
    pub wait: Wait,
}

pub struct Paths {
    /// All but the one that is running, the innermost last.
    pub parked: Vec<Path>,
    pub live: Mask,
    /// The members of each team. Team 0 is always empty.
    teams: Vec<Mask>,
    /// The teams in the order in which they were formed.
    seniority: Vec<u32>,
    /// The team that each convergence barrier names in each lane.
    pub barriers: [Lanes; 16],
    pub sync_masks: Lanes,
    /// Where each lane goes on after `ENDCOLLECTIVE`.
    pub resume_at: Lanes,
    /// The team that was last put in each convergence barrier, by any lane.
    pub holders: [u32; 16],
    /// Whether a path has yielded or waited at a `WARPSYNC`. From then on ptxas too lets paths share a barrier.
    pub has_interleaved: bool,
    /// Lanes that have yielded and not run since.
    yielded: Mask,
    just_yielded: bool,
}

impl Paths {
    pub fn new(live: Mask) -> Self {
        let parked = vec![Path { lanes: live, at: 0, wait: Wait::Nothing }];
        Self {
            parked,
            live,
            teams: vec![0],
            seniority: Vec::new(),
            barriers: [[0; 32]; 16],
            just_yielded: false,
            holders: [0; 16],
            has_interleaved: false,
            sync_masks: [0; 32],
            resume_at: [0; 32],
            yielded: 0,
        }
    }

    pub fn park(&mut self, lanes: Mask, at: u32, wait: Wait) {
        if lanes != 0 {
            self.parked.push(Path { lanes, at, wait });
        }
    }

    pub fn give_way(&mut self, lanes: Mask) {
        self.yielded |= lanes;
        (self.just_yielded, self.has_interleaved) = (true, true);
    }

    pub fn form_team(&mut self, barrier: usize, members: Mask) {
        let team =
            (1..self.teams.len()).find(|&team| self.teams[team] & self.live == 0).unwrap_or(self.teams.len());
        self.teams.resize(self.teams.len().max(team + 1), 0);
        self.teams[team] = members;
        self.seniority.retain(|&other| other != team as u32);
        self.seniority.push(team as u32);
        self.holders = self.holders.map(|holder| if holder == team as u32 { 0 } else { holder });
        self.holders[barrier] = team as u32;
        lanes(members).for_each(|lane| self.barriers[barrier][lane] = team as u32);
    }

    /// The lanes that still have to meet at a barrier.
    pub fn dependants(&self, barrier: usize) -> Mask {
        self.teams.get(self.holders[barrier] as usize).map_or(0, |members| members & self.live)
    }

    /// Whether the lane is in a team that was formed inside the one that this barrier names.
    pub fn is_further_in(&self, barrier: usize, lane: usize) -> bool {
        let has_lane = |team: &u32| self.teams[*team as usize] >> lane & 1 != 0;
        let from_outer = self.seniority.iter().skip_while(|&&team| team != self.barriers[barrier][lane]);
        let mut membership = from_outer.map(has_lane);
        membership.next() == Some(true) && membership.any(|is_member| is_member)
    }

    pub fn leave_team(&mut self, barrier: usize, leaving: Mask) {
        lanes(leaving).for_each(|lane| self.dismiss(self.barriers[barrier][lane], 1 << lane));
    }

    /// The lanes forget the team's number too, which the next team may get while a callee has saved it.
    fn dismiss(&mut self, team: u32, leaving: Mask) {
        let Some(members) = self.teams.get_mut(team as usize) else { return };
        *members &= !leaving;
        for names in &mut self.barriers {
            lanes(leaving & lanes_with(names, team)).for_each(|lane| names[lane] = 0);
        }
    }

    /// Parks lanes at a `BSYNC`. One that is in no team there goes on.
    pub fn await_teams(&mut self, barrier: usize, mut arriving: Mask, at: u32) {
        while let Some(first) = lanes(arriving).next() {
            let team = self.barriers[barrier][first];
            let group = lanes_with(&self.barriers[barrier], team) & arriving;
            let members = group & self.teams.get(team as usize).unwrap_or(&0);
            self.park(group & !members, at + 1, Wait::Nothing);
            self.park(members, at, Wait::Convergence(team));
            arriving &= !group;
        }
    }

    /// Parks each lane of `mask` at its own target.
    pub fn scatter(&mut self, mut mask: Mask, targets: &Lanes) {
        while let Some(first) = lanes(mask).next() {
            let group = lanes_with(targets, targets[first]) & mask;
            self.park(group, targets[first], Wait::Nothing);
            mask &= !group;
        }
    }

    /// Releases whatever can go on, and takes one path that can run.
    pub fn pick(&mut self, preempts: bool, random: &mut fastrand::Rng) -> Option<Path> {
        let after_yield = std::mem::take(&mut self.just_yielded);
        if self.parked.iter().any(|path| path.wait != Wait::Nothing) {
            self.release_teams(if after_yield && random.bool() { self.yielded } else { 0 });
            self.release_warp_syncs();
        }
        let live = self.live;
        let ready = |path: &Path| match path.wait {
            Wait::WholeWarp => path.lanes == live,
            wait => wait == Wait::Nothing,
        };
        if !self.parked.iter().any(ready) {
            self.release_teams(self.waiting(|path| matches!(path.wait, Wait::Warp(_))));
        }
        let count = self.parked.len();
        let start = if count > 1 && (preempts || after_yield) { random.usize(..count) } else { 0 };
        let index = (start..count).chain(0..start).rfind(|&index| ready(&self.parked[index]))?;
        let mut path = self.parked.remove(index);
        if path.wait == Wait::Nothing && path.lanes & self.yielded != 0 {
            let beside = self.waiting(|other| (other.at, other.wait) == (path.at, path.wait)) & self.yielded;
            if beside != 0 && random.bool() {
                self.withdraw(beside);
                path.lanes |= beside;
            }
        }
        self.yielded &= !path.lanes;
        Some(path)
    }

    fn waiting(&self, select: impl Fn(&Path) -> bool) -> Mask {
        self.parked.iter().filter(|path| select(path)).fold(0, |mask, path| mask | path.lanes)
    }

    /// Takes `mask` out of the parked paths, and tells where each of its lanes was.
    fn withdraw(&mut self, mask: Mask) -> Lanes {
        let mut places = [0; 32];
        self.parked.retain_mut(|path| {
            lanes(path.lanes & mask).for_each(|lane| places[lane] = path.at);
            path.lanes &= !mask;
            path.lanes != 0
        });
        places
    }

    /// The lanes keep their place, so that paths further in, which have broken out of their team, go first.
    fn release(&mut self, mask: Mask) {
        let further_in = self.parked.iter().rev().take_while(|path| path.lanes & mask == 0).count();
        let next = self.withdraw(mask).map(|at| at + 1);
        let place = self.parked.len() - further_in;
        self.scatter(mask, &next);
        self.parked[place..].rotate_left(further_in);
    }

    /// No team waits for the lanes in `excused`.
    fn release_teams(&mut self, excused: Mask) {
        for team in 1..self.teams.len() {
            let waiting = self.waiting(|path| path.wait == Wait::Convergence(team as u32));
            if waiting != 0 && self.teams[team] & self.live & !waiting & !excused == 0 {
                self.dismiss(team as u32, waiting);
                self.release(waiting);
            }
        }
    }

    fn release_warp_syncs(&mut self) {
        let mut unvisited = self.waiting(|path| matches!(path.wait, Wait::Warp(_)));
        while let Some(first) = lanes(unvisited).next() {
            let Some(&Path { at, wait, .. }) = self.parked.iter().find(|path| path.lanes >> first & 1 != 0)
            else {
                return;
            };
            let collective = wait == Wait::Warp(WarpSync::Collective);
            let present = self.waiting(|path| path.wait == wait && (collective || path.at == at));
            let complete = |lane: usize| {
                let mask = self.sync_masks[lane];
                let group = lanes_with(&self.sync_masks, mask) & present;
                if mask & self.live & !group == 0 { group } else { 0 }
            };
            let group = match wait {
                Wait::Warp(WarpSync::Shared) => lanes(present).fold(0, |all, lane| all | complete(lane)),
                _ => complete(first),
            };
            unvisited &= !(group | 1 << first);
            self.withdraw(group);
            self.park(group, at + 1, Wait::Nothing);
        }
    }
}

/// The lanes that hold `value`.
pub fn lanes_with(values: &Lanes, value: u32) -> Mask {
    crate::lanes::mask_of(|lane| values[lane] == value)
}
