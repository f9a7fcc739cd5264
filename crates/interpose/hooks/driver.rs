//! Calls the real driver.

use std::ffi::{CString, c_int};

use crate::loader;

/// A `CUresult`.
pub type Status = c_int;
/// Any of the driver's opaque pointers.
pub type Handle = usize;

pub const SUCCESS: Status = 0;
pub const NOT_FOUND: Status = 500;
const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];

/// The address of one of the driver's functions.
pub fn function(name: &str) -> Option<usize> {
    loader::symbol(loader::loaded(c"libcuda.so.1")?, &CString::new(name).ok()?)
}

/// Calls a function of the driver, with each value as the type after its arrow.
macro_rules! call {
    ($name:ident($($value:expr => $type:ty),*)) => {{
        static ADDRESS: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
        match *ADDRESS.get_or_init(|| crate::driver::function(stringify!($name))) {
            Some(address) => {
                std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> crate::driver::Status>(address)($($value),*)
            }
            None => crate::driver::NOT_FOUND,
        }
    }};
}

pub(crate) use call;

pub fn check(status: Status, doing: &str) -> Result<(), String> {
    if status == SUCCESS { Ok(()) } else { Err(format!("the driver gave error {status} when {doing}")) }
}

/// 90 for compute capability 9.0.
pub fn sm_of(device: c_int) -> Result<u32, String> {
    let mut capability: [c_int; 2] = [0; 2];
    for (number, attribute) in capability.iter_mut().zip(COMPUTE_CAPABILITY) {
        // SAFETY: the driver writes only the result.
        let status =
            unsafe { call!(cuDeviceGetAttribute(number => *mut c_int, attribute => _, device => _)) };
        check(status, "asked about the device")?;
    }
    Ok((10 * capability[0] + capability[1]) as u32)
}

pub fn current_sm() -> Result<u32, String> {
    let mut device: c_int = 0;
    // SAFETY: the driver writes only the result.
    check(unsafe { call!(cuCtxGetDevice(&raw mut device => _)) }, "asked for the device")?;
    sm_of(device)
}
