//! Internal to warpas, with no stable interface: runs a program with hooks in front of the CUDA driver.
//!
//! The hooks are a small library with no dependencies (`hooks/`), which forwards every call. At a launch they
//! connect to this process and answer its questions, so all that needs a decision is done here.

#![cfg(target_os = "linux")]

mod child;
mod front;
pub mod image;
pub mod protocol;
mod session;
mod wire;

pub use session::{Program, run};
