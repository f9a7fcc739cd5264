//! Operations across the lanes of a warp. None takes a mask: each acts on the lanes that run together.

use sass::Mod;

use super::Context;
use crate::fault::Exec;
use crate::lanes::{bit, lanes, mask_of, per_lane};

fn everywhere(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

pub fn to_uniform(cx: &mut Context) -> Exec {
    let (values, chosen) = (cx.raw(0), cx.scalar(0));
    let earlier = if cx.has(Mod::OR) { cx.warp.predicate(&cx.step.dsts[1], false) } else { 0 };
    cx.set_predicate(1, earlier | mask_of(|lane| values[lane] != chosen));
    cx.produce(|_| chosen)
}

pub fn shuffle(cx: &mut Context) -> Exec {
    let (values, selectors, bounds) = (cx.raw(0), cx.raw(1), cx.raw(2));
    let mode = cx.step.first_of(&[Mod::UP, Mod::DOWN, Mod::BFLY]);
    let (active, garbage, mut in_range) = (cx.active, cx.device.random.u32(..), 0);
    let results = per_lane(|lane| {
        let (own, selector, segment) =
            (lane as i32, selectors[lane] as i32 & 31, bounds[lane] as i32 >> 8 & 31);
        let limit = own & segment | bounds[lane] as i32 & 31 & !segment;
        let source = match mode {
            Some(Mod::UP) => own - selector,
            Some(Mod::DOWN) => own + selector,
            Some(_) => own ^ selector,
            None => own & segment | selector & !segment,
        };
        let valid = if mode == Some(Mod::UP) { source >= limit } else { source <= limit };
        in_range |= u32::from(valid) << lane;
        let source = if valid { source as usize } else { lane };
        if bit(active, source) { values[source] } else { garbage }
    });
    cx.set_predicate(1, in_range);
    cx.set_word(0, &results);
    Ok(())
}

pub fn vote(cx: &mut Context) -> Exec {
    let ballot = cx.predicate(0, true) & cx.active;
    let result = match cx.step.first_of(&[Mod::ANY, Mod::EQ]) {
        Some(Mod::ANY) => ballot != 0,
        Some(_) => ballot == 0 || ballot == cx.active,
        None => ballot == cx.active,
    };
    cx.set_predicate(1, everywhere(result));
    cx.produce(|_| ballot)
}

pub fn find_matches(cx: &mut Context) -> Exec {
    let (values, active) = (cx.raw_pair(0), cx.active);
    let peers = per_lane(|lane| mask_of(|other| values[other] == values[lane]) & active);
    if cx.has(Mod::ANY) {
        return cx.produce(|lane| peers[lane]);
    }
    let agreed = everywhere(peers[cx.first_lane()] == active);
    cx.set_predicate(1, agreed);
    cx.produce(|_| active & agreed)
}

pub fn reduce(cx: &mut Context) -> Exec {
    let (values, bias) = (cx.raw(0), if cx.has(Mod::S32) { 1 << 31 } else { 0 });
    let operation = cx.step.first_of(&[Mod::OR, Mod::XOR, Mod::SUM, Mod::MIN, Mod::MAX]);
    let result = lanes(cx.active).map(|lane| values[lane]).reduce(|left, right| match operation {
        Some(Mod::OR) => left | right,
        Some(Mod::XOR) => left ^ right,
        Some(Mod::SUM) => left.wrapping_add(right),
        Some(Mod::MIN) => (left ^ bias).min(right ^ bias) ^ bias,
        Some(_) => (left ^ bias).max(right ^ bias) ^ bias,
        None => left & right,
    });
    cx.produce(|_| result.unwrap_or(0))
}

pub fn elect(cx: &mut Context) -> Exec {
    let leader = lanes(cx.active & cx.predicate(0, true)).next();
    cx.set_predicate(1, leader.map_or(0, |lane| 1 << lane));
    cx.produce(|_| leader.unwrap_or(0) as u32)
}
