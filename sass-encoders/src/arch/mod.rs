//! What each architecture adds or encodes in its own way.

pub mod ada;
pub mod ampere;
pub mod hopper;
pub mod hopper_async;
pub mod turing;
