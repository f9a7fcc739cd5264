//! Internal to warpas, with no stable interface: machine instructions and target facts.
