//! Cubins: a plain data model, a reader for the ELF layouts of ptxas 12 and 13, and a writer of the first.
//!
//! The 12.9 layout is the one written because CUDA 12 and CUDA 13 drivers both load it.

mod attribute;
#[cfg(feature = "fatbin")]
pub mod fatbin;
mod format;
pub mod frames;
mod model;
mod read;
pub mod stock;
mod write;

pub use attribute::{Attribute, AttributeValue, id as attribute_id};
pub use model::*;
pub use read::{Omission, ReadError};
pub use write::WriteError;
