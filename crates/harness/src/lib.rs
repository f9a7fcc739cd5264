//! Internal to warpas, with no stable interface: what `warpas-tools compare` and the development tasks need to
//! run launches beside ptxas. It builds without CUDA, and loads the driver only when a GPU is opened.

pub mod assembler;
pub mod cases;
pub mod chart;
pub mod gpu;
pub mod noise;
pub mod statistics;
pub mod workers;
