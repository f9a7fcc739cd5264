//! Internal to warpas, with no stable interface: runs a program with hooks in front of the CUDA driver, NVRTC
//! and ptxas.
//!
//! The hooks are a small library with no dependencies (`hooks/`), which forwards every call. At an event they
//! connect to this process, so all that needs a decision is done here.

#![cfg(target_os = "linux")]

mod child;
pub mod image;
pub mod protocol;
mod session;
mod wire;

pub use child::exit_code;
pub use session::{Program, run};
pub use wire::Wire;
