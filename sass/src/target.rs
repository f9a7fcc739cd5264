//! The architectures, and the layout of the constant bank that the driver fills for each.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Sm75,
    Sm80,
    Sm86,
    Sm89,
    Sm90,
    Sm90a,
}

impl Target {
    pub const ALL: [Self; 6] = [Self::Sm75, Self::Sm80, Self::Sm86, Self::Sm89, Self::Sm90, Self::Sm90a];

    /// Byte offsets in constant bank 0 that are the same on every target.
    pub const BLOCK_SIZE_OFFSET: u32 = 0x0;
    pub const GRID_SIZE_OFFSET: u32 = 0xc;
    pub const LOCAL_WINDOW_OFFSET: u32 = 0x20;
    pub const STACK_POINTER_OFFSET: u32 = 0x28;

    pub fn name(self) -> &'static str {
        match self {
            Self::Sm75 => "sm_75",
            Self::Sm80 => "sm_80",
            Self::Sm86 => "sm_86",
            Self::Sm89 => "sm_89",
            Self::Sm90 => "sm_90",
            Self::Sm90a => "sm_90a",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|target| target.name() == name)
    }

    /// The number in the name.
    pub const fn sm(self) -> u32 {
        match self {
            Self::Sm75 => 75,
            Self::Sm80 => 80,
            Self::Sm86 => 86,
            Self::Sm89 => 89,
            Self::Sm90 | Self::Sm90a => 90,
        }
    }

    /// Where in bank 0 a kernel's parameters start, unless they are very large.
    pub fn param_base(self) -> u32 {
        if self.sm() >= 90 { 0x210 } else { 0x160 }
    }

    /// Where in bank 0 the descriptor is that global and generic accesses name.
    pub fn descriptor_offset(self) -> Option<u32> {
        match self.sm() {
            75 => None,
            90 => Some(0x208),
            _ => Some(0x118),
        }
    }

    /// The bytes at the start of the shared window that belong to the driver.
    pub fn reserved_shared_bytes(self) -> u32 {
        if self.sm() >= 90 { 0x400 } else { 0 }
    }

    pub fn max_warps_per_sm(self) -> u32 {
        match self.sm() {
            75 => 32,
            86 | 89 => 48,
            _ => 64,
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}
