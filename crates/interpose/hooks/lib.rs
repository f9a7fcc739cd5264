//! The library that is preloaded into a program, in front of the CUDA driver, NVRTC and ptxas.
//!
//! It exports the driver's functions that load code and launch it, and hands out the same through `dlsym` and
//! `cuGetProcAddress`. Each forwards to the driver. `build.rs` compiles it with no crate but `std`.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

mod driver;
#[path = "../src/image.rs"]
mod image;
mod kernels;
mod launch;
mod load;
mod loader;
mod nvrtc;
#[path = "../src/protocol.rs"]
mod protocol;
mod ptxas;
mod tool;
#[path = "../src/wire.rs"]
mod wire;

use std::ffi::{CStr, c_char, c_int, c_void};

use driver::{Handle, SUCCESS, Status, call};
use kernels::Owner;
use launch::{Arguments, Configuration};
use load::{Options, Origin};
use protocol::{Role, Shape};

/// `CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM`
const WANTS_STREAM_PER_THREAD: u64 = 2;
/// The hooks have the signatures of this version of the driver's interface.
const INTERFACE: c_int = 12000;

type Pointers = *mut *mut c_void;

/// Defines the exported functions. A row has a name, or two for the default stream of the process and that of the
/// thread. It says what to do `before` the call or `after` one that succeeded, both only for a recording, or
/// `around` it.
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
                if tool::role() == Role::Record $body
                call!($name($($argument => $type),*))
            }
        }
    };
    (@around $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            // SAFETY: the program passes what the driver's function of this name takes.
            unsafe {
                let around: &dyn Fn(&dyn Fn() -> Status) -> Status = &$body;
                around(&|| call!($name($($argument => $type),*)))
            }
        }
    };
    (@after $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            // SAFETY: the driver has accepted the arguments, and has written its results.
            unsafe {
                let status = call!($name($($argument => $type),*));
                if status == SUCCESS && tool::role() == Role::Record $body
                status
            }
        }
    };
}

hooks! {
    cuGetProcAddress(name: *const c_char, found: Pointers, version: c_int, flags: u64)
    around { |original| redirect(original(), name, found, version, flags) }
    cuGetProcAddress_v2(name: *const c_char, found: Pointers, version: c_int, flags: u64, outcome: *mut c_int)
    around { |original| redirect(original(), name, found, version, flags) }

    cuModuleLoad(module: *mut Handle, path: *const c_char)
    around { |original| load::module(module, Origin::File(path), Options::NONE, original) }
    cuModuleLoadData(module: *mut Handle, image: *const c_void)
    around { |original| load::module(module, Origin::Memory(image), Options::NONE, original) }
    cuModuleLoadFatBinary(module: *mut Handle, image: *const c_void)
    around { |original| load::module(module, Origin::Memory(image), Options::NONE, original) }
    cuModuleLoadDataEx(module: *mut Handle, image: *const c_void, count: u32, options: *mut c_int, values: Pointers)
    around { |original| load::module(module, Origin::Memory(image), Options(count, options, values), original) }
    cuLibraryLoadFromFile(
        library: *mut Handle, path: *const c_char, jit_options: *mut c_int, jit_values: Pointers, jit_count: u32,
        options: *mut c_int, values: Pointers, count: u32
    )
    around {
        |original| {
            let options = [Options(jit_count, jit_options, jit_values), Options(count, options, values)];
            load::library(library, Origin::File(path), options, original)
        }
    }
    cuLibraryLoadData(
        library: *mut Handle, image: *const c_void, jit_options: *mut c_int, jit_values: Pointers, jit_count: u32,
        options: *mut c_int, values: Pointers, count: u32
    )
    around {
        |original| {
            let options = [Options(jit_count, jit_options, jit_values), Options(count, options, values)];
            load::library(library, Origin::Memory(image), options, original)
        }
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
unsafe fn redirect(
    status: Status,
    name: *const c_char,
    found: Pointers,
    version: c_int,
    flags: u64,
) -> Status {
    if status != SUCCESS {
        return status;
    }
    // SAFETY: the driver has read the name and written the address.
    let (text, given) = unsafe { (CStr::from_ptr(name).to_str().unwrap_or_default(), &mut *found) };
    let per_thread = || hook_named(&format!("{text}_ptsz")).filter(|_| flags & WANTS_STREAM_PER_THREAD != 0);
    let hook = match text {
        "cuGetProcAddress" if version >= INTERFACE => hook_named("cuGetProcAddress_v2"),
        _ => hook_named(text).map(|plain| per_thread().unwrap_or(plain)),
    };
    let Some(hook) = hook.filter(|_| !given.is_null()) else { return status };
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
    status
}
