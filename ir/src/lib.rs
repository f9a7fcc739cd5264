//! Internal to warpas, with no stable interface: SSA form, analyses and target-independent passes.
