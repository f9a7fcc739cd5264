//! Notes how often a loop with a constant bound repeats, so that registers go to the loops that run most.

use super::counter::{Counter, counter};
use super::{Nest, Simple};
use crate::ssa::USUAL_TRIPS;
use crate::{Cond, Function, Settings};

pub(in crate::passes) fn run(function: &mut Function, settings: &Settings) {
    let Some(nest) = Nest::new(function) else { return };
    for found in nest.simple_loops().filter(|found| found.blocks.len() == 1) {
        if let Some(trips) = trips(function, &nest, &found) {
            let most = found.settings(function, settings).trips_limit;
            function.body[found.blocks[0]].trips = trips.clamp(1, most.into()) as u8;
        }
    }
}

fn trips(function: &Function, nest: &Nest, found: &Simple) -> Option<i128> {
    let Counter { position, tested, step, cond, bound } = counter(function, found)?;
    let number = |value| Some(i128::from(function.values.ty(value).signed(function.values.bits(value)?)));
    let &[entry] = &nest.entries(found)[..] else { return None };
    let (start, step) = (number(entry.get(function).args[position]), i128::from(step));
    let lags = tested == function.body[found.blocks[0]].params[position];
    let reach = (number(bound)? - start.unwrap_or(0)) * step.signum()
        + i128::from(matches!(cond, Cond::Le(_) | Cond::Ge(_)));
    let trips = (reach + step.abs() - 1).div_euclid(step.abs()) + i128::from(lags);
    match start {
        Some(_) => Some(trips),
        // An index that starts at a thread's number is seldom negative, so this is an upper bound.
        None => (step > 0 && reach > 0 && trips < USUAL_TRIPS.into()).then_some(trips),
    }
}
