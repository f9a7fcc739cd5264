//! Internal to warpas, with no stable interface: PTX text to SSA form.
