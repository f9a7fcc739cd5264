//! Has NVRTC stop at PTX, and gives the program warpas's cubin of that.
//!
//! A process may hold NVRTC in several versions. Each gets a slot, and each slot has hooks of its own.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::driver::{Handle, SUCCESS, Status};
use crate::loader::{self, Library, trampoline};
use crate::protocol::{Compilation, Event, Role, Route};
use crate::tool::{self, Tool};

pub const NAMES: [&str; 4] =
    ["nvrtcCompileProgram", "nvrtcGetCUBINSize", "nvrtcGetCUBIN", "nvrtcDestroyProgram"];
const COMPILATION_FAILED: Status = 6;
const INTERNAL_ERROR: Status = 11;

static SLOTS: [OnceLock<Library>; 4] = [const { OnceLock::new() }; 4];

fn cubins() -> MutexGuard<'static, BTreeMap<Handle, Vec<u8>>> {
    static CUBINS: Mutex<BTreeMap<Handle, Vec<u8>>> = Mutex::new(BTreeMap::new());
    CUBINS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls a function of the NVRTC in a slot, with each value as the type after its arrow.
macro_rules! call {
    ($slot:expr, $name:literal($($value:expr => $type:ty),*)) => {
        match SLOTS[$slot].get().and_then(|&library| loader::symbol(library, $name)) {
            Some(address) => std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> Status>(address)($($value),*),
            None => INTERNAL_ERROR,
        }
    };
}

trampoline!(nvrtcCompileProgram => resolve::<0>);
trampoline!(nvrtcGetCUBINSize => resolve::<1>);
trampoline!(nvrtcGetCUBIN => resolve::<2>);
trampoline!(nvrtcDestroyProgram => resolve::<3>);

/// For a caller that is linked with NVRTC: its own version, or else any that is loaded.
extern "C" fn resolve<const NAME: usize>(_: usize, _: usize, caller: usize) -> usize {
    extern "C" fn missing() -> Status {
        INTERNAL_ERROR
    }
    let name = CString::new(NAMES[NAME]).unwrap_or_default();
    let in_library = |file| loader::symbol(loader::loaded(file)?, &name);
    let real = loader::file_at(caller)
        .filter(|file| file.to_bytes().windows(3).any(|part| part == b".so"))
        .and_then(in_library)
        .or_else(|| loader::symbol(loader::RTLD_NEXT, &name))
        .or_else(|| {
            [c"libnvrtc.so.13", c"libnvrtc.so.12", c"libnvrtc.so.11.2"].into_iter().find_map(in_library)
        });
    real.map_or(missing as *const () as usize, |real| hook_for(NAMES[NAME], real))
}

/// What stands for the function of this name at `real`.
pub fn hook_for(name: &str, real: usize) -> usize {
    fn hooks<const SLOT: usize>() -> [*const (); 4] {
        [compile::<SLOT> as _, cubin_size::<SLOT> as _, cubin::<SLOT> as _, destroy::<SLOT> as _]
    }
    let find = || {
        let library = loader::loaded(loader::file_at(real)?).filter(|_| tool::role() == Role::Assemble)?;
        let slot = SLOTS.iter().position(|slot| *slot.get_or_init(|| library) == library)?;
        let hooks = [hooks::<0>(), hooks::<1>(), hooks::<2>(), hooks::<3>()][slot];
        Some(hooks[NAMES.iter().position(|&known| known == name)?] as usize)
    };
    find().unwrap_or(real)
}

unsafe extern "C" fn compile<const SLOT: usize>(
    program: Handle,
    count: c_int,
    options: *const *const c_char,
) -> Status {
    cubins().remove(&program);
    // SAFETY: the program passes what NVRTC takes.
    unsafe {
        let theirs = || call!(SLOT, c"nvrtcCompileProgram"(program => _, count => _, options => _));
        let words = (0..count.max(0) as usize).map(|at| {
            let word = (!options.is_null()).then(|| *options.add(at)).filter(|word| !word.is_null())?;
            Some(CStr::from_ptr(word).to_bytes().to_vec())
        });
        let Some(options) = words.collect() else { return theirs() };
        let (mut major, mut minor): (c_int, c_int) = (0, 0);
        call!(SLOT, c"nvrtcVersion"(&raw mut major => _, &raw mut minor => _));
        let compilation = Compilation { release: format!("{major}.{minor}"), options };
        route(SLOT, program, compilation, &theirs)
            .map_or(COMPILATION_FAILED, |status| status.unwrap_or_else(theirs))
    }
}

unsafe fn route(
    slot: usize,
    program: Handle,
    compilation: Compilation,
    theirs: &dyn Fn() -> Status,
) -> Route<Status> {
    let Some((options, mut tool)) = Tool::ask(&Event::Nvrtc(compilation))? else { return Ok(None) };
    // SAFETY: the program is NVRTC's.
    let ptx = unsafe { compile_to_ptx(slot, program, options) };
    if ptx.is_none() {
        // A mistake in the source is reported under the program's own options, and is none of our business.
        let status = theirs();
        return if status == SUCCESS {
            tool.follow_up::<u8>(&ptx).map(|_| Some(status))
        } else {
            Ok(Some(status))
        };
    }
    Ok(tool.follow_up(&ptx)?.map(|cubin| {
        cubins().insert(program, cubin);
        SUCCESS
    }))
}

unsafe fn compile_to_ptx(slot: usize, program: Handle, options: Vec<Vec<u8>>) -> Option<Vec<u8>> {
    let options: Vec<CString> =
        options.into_iter().map(|word| CString::new(word).ok()).collect::<Option<_>>()?;
    let pointers: Vec<_> = options.iter().map(|word| word.as_ptr()).collect();
    let (succeeds, mut size) = (|status| (status == SUCCESS).then_some(()), 0usize);
    // SAFETY: the options outlive the call, and the text has the size that NVRTC asks for.
    unsafe {
        succeeds(
            call!(slot, c"nvrtcCompileProgram"(program => _, pointers.len() as c_int => _, pointers.as_ptr() => _)),
        )?;
        succeeds(call!(slot, c"nvrtcGetPTXSize"(program => _, &raw mut size => _)))?;
        let mut text = vec![0u8; size];
        succeeds(call!(slot, c"nvrtcGetPTX"(program => _, text.as_mut_ptr() => _)))?;
        text.pop();
        Some(text).filter(|text| !text.is_empty())
    }
}

unsafe extern "C" fn cubin_size<const SLOT: usize>(program: Handle, size: *mut usize) -> Status {
    let own = cubins().get(&program).map(Vec::len);
    // SAFETY: the program passes what NVRTC takes.
    unsafe {
        let (Some(own), Some(size)) = (own, size.as_mut()) else {
            return call!(SLOT, c"nvrtcGetCUBINSize"(program => _, size => _));
        };
        *size = own;
    }
    SUCCESS
}

unsafe extern "C" fn cubin<const SLOT: usize>(program: Handle, bytes: *mut u8) -> Status {
    // SAFETY: the program gives room for the size that it was told.
    unsafe {
        let copy = |own: &Vec<u8>| bytes.copy_from(own.as_ptr(), own.len());
        let copied = cubins().get(&program).filter(|_| !bytes.is_null()).map(copy);
        copied.map_or_else(|| call!(SLOT, c"nvrtcGetCUBIN"(program => _, bytes => _)), |()| SUCCESS)
    }
}

unsafe extern "C" fn destroy<const SLOT: usize>(program: *mut Handle) -> Status {
    // SAFETY: the program passes what NVRTC takes.
    unsafe {
        program.as_ref().and_then(|program| cubins().remove(program));
        call!(SLOT, c"nvrtcDestroyProgram"(program => _))
    }
}
