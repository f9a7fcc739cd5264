//! Internal to warpas, with no stable interface: spilling and register assignment.
