//! The forms that several architectures share. The rest are in [`crate::arch`].
//!
//! Every position was learnt from ptxas's output and from what nvdisasm prints when one bit changes. A
//! fixed field that nvdisasm ignores has the value that ptxas gives it.

pub mod control;
pub mod convert;
pub mod float;
pub mod integer;
pub mod memory;
pub mod order;
pub mod tensor;
pub mod texture;
pub mod warp;
