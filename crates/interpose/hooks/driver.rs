//! Calls the real driver.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A `CUresult`.
pub type Status = c_int;
/// Any of the driver's opaque pointers.
pub type Handle = usize;

pub const SUCCESS: Status = 0;
pub const NOT_FOUND: Status = 500;
const RTLD_LAZY: c_int = 1;

/// A `Dl_info`.
#[repr(C)]
struct Place {
    file: *const c_char,
    rest: [usize; 3],
}

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr(address: *const c_void, place: *mut Place) -> c_int;
}

/// A file in the folder of this library. The program may have cleared its environment.
pub fn beside(name: &str) -> Option<PathBuf> {
    let mut place = Place { file: std::ptr::null(), rest: [0; 3] };
    // SAFETY: for an address in this library, the loader gives a name that lasts as long as the library.
    let own = unsafe { (dladdr(beside as _, &mut place) != 0).then(|| CStr::from_ptr(place.file))? };
    Some(Path::new(OsStr::from_bytes(own.to_bytes())).with_file_name(name))
}

/// Opens the driver as the hooks are loaded, since a process may outlive their folder.
#[used]
#[unsafe(link_section = ".init_array")]
static OPEN_AT_START: extern "C" fn() = {
    extern "C" fn open() {
        library();
    }
    open
};

fn library() -> Option<usize> {
    static LIBRARY: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
    *LIBRARY.get_or_init(|| {
        let path = CString::new(beside(crate::protocol::DRIVER)?.as_os_str().as_bytes()).ok()?;
        // SAFETY: the driver is loaded already.
        Some(unsafe { dlopen(path.as_ptr(), RTLD_LAZY) } as usize).filter(|&library| library != 0)
    })
}

/// The address of one of the driver's functions.
pub fn function(name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the library stays open.
    Some(unsafe { dlsym(library()? as _, name.as_ptr()) } as usize).filter(|&address| address != 0)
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
