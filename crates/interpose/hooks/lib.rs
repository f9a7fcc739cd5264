//! The library that stands in front of the CUDA driver in a recorded program.
//!
//! It exports the functions that load code and launch it, and hands out the same through `cuGetProcAddress`, by
//! which the CUDA runtime finds them. Each forwards to the driver. `build.rs` compiles it with no crate but `std`.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

mod driver;
#[path = "../src/image.rs"]
mod image;
mod kernels;
mod launch;
#[path = "../src/protocol.rs"]
mod protocol;
#[path = "../src/wire.rs"]
mod wire;

use std::ffi::{CStr, c_char, c_int, c_void};

use driver::{Handle, SUCCESS, Status, call};
use kernels::{Owner, Source};
use launch::{Arguments, Configuration};
use protocol::Shape;

/// `CU_LIBRARY_BINARY_IS_PRESERVED`
const IMAGE_IS_PRESERVED: c_int = 1;
/// `CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM`
const WANTS_STREAM_PER_THREAD: u64 = 2;
/// The hooks have the signatures of this version of the driver's interface.
const INTERFACE: c_int = 12000;

type Pointers = *mut *mut c_void;

/// Defines the exported functions. A row has a name, or two for the default stream of the process and that of the
/// thread, and says what to do before the call or after one that succeeded.
macro_rules! hooks {
    ($($name:ident $arguments:tt $(| $twin:ident as $flag:ident)? $when:ident $body:block)*) => {
        $(hooks!(@row $name $($twin $flag)?, $arguments $when $body);)*

        fn hook_named(name: &str) -> Option<*mut c_void> {
            match name {
                $(stringify!($name) => Some($name as _), $(stringify!($twin) => Some($twin as _),)?)*
                _ => None,
            }
        }
    };
    (@row $name:ident, $arguments:tt $when:ident $body:block) => { hooks!(@$when $name $arguments $body); };
    (@row $name:ident $twin:ident $flag:ident, $arguments:tt $when:ident $body:block) => {
        hooks!(@$when $name $arguments { let $flag = false; $body });
        hooks!(@$when $twin $arguments { let $flag = true; $body });
    };
    (@before $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            // SAFETY: the program passes what the driver's function of this name takes.
            unsafe {
                $body;
                call!($name($($argument => $type),*))
            }
        }
    };
    (@after $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            // SAFETY: the driver has accepted the arguments, and has written its results.
            unsafe {
                let status = call!($name($($argument => $type),*));
                if status == SUCCESS $body
                status
            }
        }
    };
}

hooks! {
    cuGetProcAddress(name: *const c_char, found: Pointers, version: c_int, flags: u64)
    after { redirect(name, found, version, flags) }
    cuGetProcAddress_v2(name: *const c_char, found: Pointers, version: c_int, flags: u64, outcome: *mut c_int)
    after { redirect(name, found, version, flags) }

    cuModuleLoad(module: *mut Handle, path: *const c_char)
    after { kernels::loaded(Owner::Module(*module), Source::from_file(path)) }
    cuModuleLoadData(module: *mut Handle, image: *const c_void)
    after { kernels::loaded(Owner::Module(*module), Source::from_memory(image, false)) }
    cuModuleLoadFatBinary(module: *mut Handle, image: *const c_void)
    after { kernels::loaded(Owner::Module(*module), Source::from_memory(image, false)) }
    cuModuleLoadDataEx(module: *mut Handle, image: *const c_void, count: u32, options: *mut c_int, values: Pointers)
    after { kernels::loaded(Owner::Module(*module), Source::from_memory(image, false)) }
    cuLibraryLoadFromFile(
        library: *mut Handle, path: *const c_char, jit_options: *mut c_int, jit_values: Pointers, jit_count: u32,
        options: *mut c_int, values: Pointers, count: u32
    )
    after { kernels::loaded(Owner::Library(*library), Source::from_file(path)) }
    cuLibraryLoadData(
        library: *mut Handle, image: *const c_void, jit_options: *mut c_int, jit_values: Pointers, jit_count: u32,
        options: *mut c_int, values: Pointers, count: u32
    )
    after {
        let stays = (0..count as usize).any(|at| *options.add(at) == IMAGE_IS_PRESERVED && !(*values.add(at)).is_null());
        kernels::loaded(Owner::Library(*library), Source::from_memory(image, stays))
    }
    cuModuleUnload(module: Handle) before { kernels::unloaded(Owner::Module(module)) }
    cuLibraryUnload(library: Handle) before { kernels::unloaded(Owner::Library(library)) }

    cuLibraryGetModule(module: *mut Handle, library: Handle) after { kernels::module_of(library, *module) }
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char)
    after { kernels::found(*function, Owner::Module(module), CStr::from_ptr(name)) }
    cuLibraryGetKernel(kernel: *mut Handle, library: Handle, name: *const c_char)
    after { kernels::found(*kernel, Owner::Library(library), CStr::from_ptr(name)) }
    cuKernelGetFunction(function: *mut Handle, kernel: Handle) after { kernels::function_of(kernel, *function) }

    cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared_bytes: u32,
        stream: Handle, parameters: Pointers, extra: Pointers
    )
    | cuLaunchKernel_ptsz as per_thread
    before {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], cluster: None, shared_bytes, cooperative: false };
        launch::announce(function, shape, launch::stream(stream, per_thread), Arguments { parameters, extra })
    }
    cuLaunchCooperativeKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared_bytes: u32,
        stream: Handle, parameters: Pointers
    )
    | cuLaunchCooperativeKernel_ptsz as per_thread
    before {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], cluster: None, shared_bytes, cooperative: true };
        let arguments = Arguments { parameters, extra: std::ptr::null_mut() };
        launch::announce(function, shape, launch::stream(stream, per_thread), arguments)
    }
    cuLaunchKernelEx(
        configuration: *const Configuration, function: Handle, parameters: Pointers, extra: Pointers
    )
    | cuLaunchKernelEx_ptsz as per_thread
    before {
        if let Some(configuration) = configuration.as_ref() {
            let stream = launch::stream(configuration.stream, per_thread);
            launch::announce(function, configuration.shape(), stream, Arguments { parameters, extra })
        }
    }
    cuGraphLaunch(graph: Handle, stream: Handle)
    | cuGraphLaunch_ptsz as _per_thread
    before { launch::announce_graph() }
}

/// Puts the hook in place of a function that the driver has handed out, unless that has a later signature.
unsafe fn redirect(name: *const c_char, found: Pointers, version: c_int, flags: u64) {
    // SAFETY: the driver has read the name and written the address.
    let (text, given) = unsafe { (CStr::from_ptr(name).to_str().unwrap_or_default(), &mut *found) };
    let per_thread = || hook_named(&format!("{text}_ptsz")).filter(|_| flags & WANTS_STREAM_PER_THREAD != 0);
    let hook = match text {
        "cuGetProcAddress" if version >= INTERFACE => hook_named("cuGetProcAddress_v2"),
        _ => hook_named(text).map(|plain| per_thread().unwrap_or(plain)),
    };
    let Some(hook) = hook.filter(|_| !given.is_null()) else { return };
    let mut known = *given;
    if version > INTERFACE {
        // SAFETY: these are the arguments of that function.
        unsafe {
            call!(cuGetProcAddress_v2(name => _, &raw mut known => _, INTERFACE => _, flags => _, &mut 0 => *mut c_int))
        };
    }
    if known == *given {
        *given = hook;
    }
}
