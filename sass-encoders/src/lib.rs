//! Internal to warpas, with no stable interface: machine instructions to and from bits and text.
