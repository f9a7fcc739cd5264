//! Internal to warpas, with no stable interface: cubin writing and reading.
