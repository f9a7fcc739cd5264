//! Internal to warpas, with no stable interface: runs cubins on the CPU.
