//! Internal to warpas, with no stable interface: instruction order, stalls and scoreboards.
