//! Internal to warpas, with no stable interface: the checker of finished machine code.
