//! What ptxas has been seen to put close together, by exact operation and operand.
//!
//! The tables in [`latency`](sass::latency) go by classes, and an operation may differ from its class in a way that
//! only hardware shows. On a target that no hardware has run, a pair therefore also keeps the smallest distance that
//! ptxas leaves for that very pair, or else a [safe one](safe_distance).

mod enforce;
mod mnemonic;
mod record;
mod safe;
mod stored;

pub(crate) use enforce::Precedents;
pub use mnemonic::Mnemonic;
pub use record::{Key, Port, Record, Relation};
pub use safe::safe_distance;
pub use stored::record_of;
