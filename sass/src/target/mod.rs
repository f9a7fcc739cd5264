//! The architectures, and the one description of each that every stage asks.

mod facts;
mod table;

pub use facts::{ClusterOffsets, DistanceTables, ParamWindow};
pub use table::Target;

impl Target {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|target| target.name() == name)
    }

    pub fn param_bank(self) -> ir::ParamBank {
        ir::ParamBank { usual_base: self.param_base(), large: self.large_params() }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}
