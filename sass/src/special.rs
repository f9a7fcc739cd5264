//! The special registers that `S2R`, `S2UR` and `CS2R` read, by their number in the encoding.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpecialReg(pub u8);

macro_rules! special_regs {
    ($($name:ident = $number:literal $text:literal,)*) => {
        impl SpecialReg {
            $(pub const $name: Self = Self($number);)*
            const NAMES: &[(Self, &str)] = &[$((Self::$name, $text),)*];
        }
    };
}

special_regs! {
    LANE_ID = 0x00 "SR_LANEID",
    VIRT_CONFIG = 0x02 "SR_VIRTCFG",
    VIRT_ID = 0x03 "SR_VIRTID",
    TID = 0x20 "SR_TID",
    TID_X = 0x21 "SR_TID.X",
    TID_Y = 0x22 "SR_TID.Y",
    TID_Z = 0x23 "SR_TID.Z",
    CTAID_X = 0x25 "SR_CTAID.X",
    CTAID_Y = 0x26 "SR_CTAID.Y",
    CTAID_Z = 0x27 "SR_CTAID.Z",
    NTID = 0x28 "SR_NTID",
    LOCAL_WINDOW_HIGH = 0x2e "SR_LWINHI",
    SHARED_WINDOW_HIGH = 0x2f "SR_SWINHI",
    SHARED_SIZE = 0x32 "SR_SMEMSZ",
    LOCAL_HIGH_OFFSET = 0x37 "SR_LMEMHIOFF",
    EQ_MASK = 0x38 "SR_EQMASK",
    LT_MASK = 0x39 "SR_LTMASK",
    LE_MASK = 0x3a "SR_LEMASK",
    GT_MASK = 0x3b "SR_GTMASK",
    GE_MASK = 0x3c "SR_GEMASK",
    VIRTUAL_SM_ID = 0x43 "SR_VIRTUALSMID",
    CLOCK_LOW = 0x50 "SR_CLOCKLO",
    CLOCK_HIGH = 0x51 "SR_CLOCKHI",
    GLOBAL_TIMER_LOW = 0x52 "SR_GLOBALTIMERLO",
    GLOBAL_TIMER_HIGH = 0x53 "SR_GLOBALTIMERHI",
    PM0 = 0x64 "SR_PM0",
    PM0_HIGH = 0x65 "SR_PM_HI0",
    PM1 = 0x66 "SR_PM1",
    PM1_HIGH = 0x67 "SR_PM_HI1",
    PM2 = 0x68 "SR_PM2",
    PM2_HIGH = 0x69 "SR_PM_HI2",
    PM3 = 0x6a "SR_PM3",
    PM3_HIGH = 0x6b "SR_PM_HI3",
    PM4 = 0x6c "SR_PM4",
    PM4_HIGH = 0x6d "SR_PM_HI4",
    PM5 = 0x6e "SR_PM5",
    PM5_HIGH = 0x6f "SR_PM_HI5",
    PM6 = 0x70 "SR_PM6",
    PM6_HIGH = 0x71 "SR_PM_HI6",
    PM7 = 0x72 "SR_PM7",
    PM7_HIGH = 0x73 "SR_PM_HI7",
    CLUSTER_CTA_ID = 0x88 "SR_CgaCtaId",
    GPC_CLUSTER_ID = 0x89 "SR_GpcLocalCgaId",
    ZERO = 0xff "SRZ",
}

impl SpecialReg {
    pub fn name(self) -> Option<&'static str> {
        Self::NAMES.iter().find(|(special, _)| *special == self).map(|&(_, name)| name)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|&(special, _)| special)
    }

    /// Whether two reads by one thread can differ.
    pub fn is_volatile(self) -> bool {
        matches!(self, Self::VIRT_ID | Self::VIRTUAL_SM_ID) || (0x50..0x80).contains(&self.0)
    }
}
