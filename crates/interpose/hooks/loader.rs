//! Reaches the callers that the dynamic loader would not send here: those that use `dlsym`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

/// What `dlopen` gives.
pub type Library = usize;

const RTLD_DEFAULT: Library = 0;
pub const RTLD_NEXT: Library = usize::MAX;
const RTLD_LAZY_NOLOAD: c_int = 5;
/// The first version of `dlsym`, which every later C library keeps.
const VERSION: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

/// A `Dl_info`.
#[repr(C)]
struct Place {
    file: *const c_char,
    rest: [usize; 3],
}

#[link(name = "dl")]
unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Library;
    fn dlvsym(library: Library, name: *const c_char, version: *const c_char) -> usize;
    fn dladdr(address: *const c_void, place: *mut Place) -> c_int;
}

/// Exports `$name` as a jump to the address that `$resolve` makes of its first two arguments and its return
/// address. A call would not do: `dlsym` goes by who calls it. The function may have three arguments.
macro_rules! trampoline {
    ($name:ident => $resolve:path) => {
        #[cfg(target_arch = "x86_64")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "push rdi; push rsi; push rdx; mov rdx, [rsp + 24]",
                "call {}",
                "pop rdx; pop rsi; pop rdi; jmp rax",
                sym $resolve
            )
        }

        #[cfg(target_arch = "aarch64")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "stp x0, x1, [sp, #-32]!; stp x2, x30, [sp, #16]; mov x2, x30",
                "bl {}",
                "mov x16, x0; ldp x2, x30, [sp, #16]; ldp x0, x1, [sp], #32; br x16",
                sym $resolve
            )
        }
    };
}

pub(crate) use trampoline;

trampoline!(dlsym => choose_dlsym);

/// Allocates nothing, since an allocator may call `dlsym` to set itself up.
unsafe extern "C" fn choose_dlsym(library: Library, name: *const c_char, _caller: usize) -> usize {
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default();
    let has_hook = crate::hook_named(name).is_some() || crate::nvrtc::NAMES.contains(&name);
    if has_hook && library != RTLD_NEXT { find_hook as *const () as usize } else { real_dlsym() }
}

/// A hook is found only where the function that it stands for would be.
unsafe extern "C" fn find_hook(library: Library, name: *const c_char) -> usize {
    // SAFETY: as above.
    let name = unsafe { CStr::from_ptr(name) };
    let Some(real) = symbol(if library == RTLD_DEFAULT { RTLD_NEXT } else { library }, name) else {
        return 0;
    };
    let text = name.to_str().unwrap_or_default();
    match crate::hook_named(text) {
        Some(hook) if crate::driver::function(text) == Some(real) => hook as usize,
        Some(_) => real,
        None => crate::nvrtc::hook_for(text, real),
    }
}

fn real_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Ordering::Relaxed) == 0 {
        // SAFETY: both are C strings.
        ADDRESS.store(unsafe { dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), VERSION.as_ptr()) }, Ordering::Relaxed);
    }
    ADDRESS.load(Ordering::Relaxed)
}

/// The address of a real function.
pub fn symbol(library: Library, name: &CStr) -> Option<usize> {
    type Dlsym = unsafe extern "C" fn(Library, *const c_char) -> usize;
    // SAFETY: that is the type of `dlsym`, and the library is open.
    let address = unsafe { std::mem::transmute::<usize, Dlsym>(real_dlsym())(library, name.as_ptr()) };
    Some(address).filter(|&address| address != 0)
}

/// A library that the program has loaded. It then stays loaded.
pub fn loaded(name: &CStr) -> Option<Library> {
    // SAFETY: with these flags no code runs.
    Some(unsafe { dlopen(name.as_ptr(), RTLD_LAZY_NOLOAD) }).filter(|&library| library != 0)
}

/// The file that holds the code at `address`.
pub fn file_at(address: usize) -> Option<&'static CStr> {
    let mut place = Place { file: std::ptr::null(), rest: [0; 3] };
    // SAFETY: the loader gives a name that lasts as long as the library, which is in use.
    unsafe { (dladdr(address as _, &mut place) != 0).then(|| CStr::from_ptr(place.file)) }
}
