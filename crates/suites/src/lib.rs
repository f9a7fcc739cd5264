//! Internal to warpas, with no stable interface: the test kernels of `warpas-tools self-test` and of the
//! development tasks.

pub mod fixtures;
pub mod forms;
pub mod links;
pub mod mutation;
pub mod probes;
pub mod random;
