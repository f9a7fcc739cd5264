// Written by warpas-build.

/// The cubins and the PTX of one source file.
#[allow(dead_code)]
pub struct Module {
    /// With a NUL at its end.
    ptx: &'static str,
    /// Newest first.
    cubins: &'static [Cubin],
}

#[allow(dead_code)]
struct Cubin {
    major: u32,
    /// Those of the devices that run it.
    minors: &'static [u32],
    bytes: &'static Aligned<[u8]>,
}

/// The driver reads a cubin's headers in place.
#[allow(dead_code)]
#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

#[allow(dead_code)]
impl Module {
    /// The best cubin for a device of this compute capability, if one fits.
    pub fn cubin(&self, major: u32, minor: u32) -> Option<&'static [u8]> {
        let fits = |cubin: &&Cubin| cubin.major == major && cubin.minors.contains(&minor);
        self.cubins.iter().find(fits).map(|cubin| &cubin.bytes.0)
    }

    /// The PTX, which the driver can compile for a device that no cubin fits.
    pub fn ptx(&self) -> &'static str {
        &self.ptx[..self.ptx.len() - 1]
    }

    /// What `cuModuleLoadData` takes: the cubin that fits, or else the PTX with a NUL at its end.
    pub fn image(&self, major: u32, minor: u32) -> &'static [u8] {
        self.cubin(major, minor).unwrap_or(self.ptx.as_bytes())
    }
}
