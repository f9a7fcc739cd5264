//! The 32 lanes of a warp: a value or a bit for each.

/// One value for each lane.
pub type Lanes<T = u32> = [T; 32];
/// One bit for each lane.
pub type Mask = u32;

#[inline]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize & 31);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub fn per_lane<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); 32];
    let mut lane = 0;
    while lane < 32 {
        values[lane] = value(lane);
        lane += 1;
    }
    values
}

#[inline(always)]
pub fn mask_of(mut holds: impl FnMut(usize) -> bool) -> Mask {
    let (mut mask, mut lane) = (0, 0);
    while lane < 32 {
        mask |= u32::from(holds(lane)) << lane;
        lane += 1;
    }
    mask
}

#[inline(always)]
pub fn bit(mask: Mask, lane: usize) -> bool {
    mask >> lane & 1 != 0
}
