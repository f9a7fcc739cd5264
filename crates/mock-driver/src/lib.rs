//! For the tests of the tools that need a GPU: the part of the CUDA driver that they and the test programs call,
//! with the emulator as its GPU: an sm_90, unless `WARPAS_MOCK_SM` has another number.
//! A library is a module, and there is one stream.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

mod machine;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::slice_from_raw_parts;
use std::sync::{LazyLock, Mutex};

use emulator::Launch;
use machine::{Error, INVALID_VALUE, Machine, NOT_DURING_CAPTURE, NOT_FOUND};

static MACHINE: LazyLock<Mutex<Machine>> = LazyLock::new(Mutex::default);

const NAME: &CStr = c"Emulated GPU";
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const STACK_BYTES: u32 = 1024;
const CLUSTER_DIMENSION: u32 = 4;
const WANTS_STREAM_PER_THREAD: u64 = 2;

type Pointers = *const *const u8;
type Ignored = usize;

/// A `CUlaunchConfig`.
#[repr(C)]
struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Ignored,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// A `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

/// Each body may use `?`, and has the machine under the name at the top.
macro_rules! exports {
    ($machine:ident; $($($name:ident)|+: $arguments:tt $body:block)*) => {
        $($(exports!(@one $machine $name $arguments $body);)+)*
    };
    (@one $machine:ident $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unused_variables)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the caller passes what the driver's function of this name takes.
            let call = |$machine: &mut Machine| unsafe {
                $body;
                Ok::<(), Error>(())
            };
            call(&mut MACHINE.lock().unwrap()).err().unwrap_or(0)
        }
    };
}

exports! {
    gpu;
    cuInit | cuCtxSetCurrent | cuDevicePrimaryCtxRelease_v2 | cuFuncSetAttribute | cuModuleUnload
        | cuLibraryUnload | cuEventDestroy_v2 | cuThreadExchangeStreamCaptureMode | cuGraphLaunch: () {}
    cuGetProcAddress_v2: (name: *const c_char, found: *mut *mut c_void, version: c_int, flags: u64) {
        let twin = own_function(text(name)?, "_ptsz").filter(|_| flags & WANTS_STREAM_PER_THREAD != 0);
        *found = ["_v2", ""].iter().fold(twin, |found, suffix| found.or(own_function(text(name).ok()?, suffix))).ok_or(NOT_FOUND)?;
    }
    cuGetErrorName | cuGetErrorString: (error: c_int, text: *mut *const c_char) { *text = c"the emulator stopped".as_ptr() }
    cuDeviceGet | cuCtxGetDevice: (device: *mut c_int) { *device = 0 }
    cuDriverGetVersion: (version: *mut c_int) { *version = 13000 }
    cuDeviceGetName: (name: *mut c_char) { name.copy_from(NAME.as_ptr(), NAME.count_bytes() + 1) }
    cuDeviceGetAttribute: (value: *mut c_int, attribute: c_int, device: c_int) {
        (device == 0).then_some(()).ok_or(INVALID_VALUE)?;
        *value = match attribute {
            COMPUTE_CAPABILITY_MAJOR => machine::sm() as c_int / 10,
            COMPUTE_CAPABILITY_MINOR => machine::sm() as c_int % 10,
            _ => 0,
        }
    }
    cuDevicePrimaryCtxRetain | cuCtxGetCurrent: (context: *mut usize) { *context = 1 }
    cuCtxGetLimit: (value: *mut usize) { *value = gpu.stack_bytes.max(STACK_BYTES) as usize }
    cuCtxSetLimit: (limit: c_int, value: usize) { gpu.stack_bytes = value as u32 }
    cuCtxSynchronize | cuStreamSynchronize | cuStreamQuery | cuEventSynchronize: () { wait(gpu)? }
    cuStreamBeginCapture_v2: () { gpu.is_capturing = true }
    cuStreamEndCapture: () { gpu.is_capturing = false }
    cuStreamIsCapturing: (stream: Ignored, status: *mut c_int) { *status = gpu.is_capturing.into() }

    cuEventCreate: (event: *mut usize) {
        gpu.events.push(0);
        *event = gpu.events.len();
    }
    cuEventRecord: (event: usize) { gpu.events[event - 1] = gpu.clock }
    cuEventElapsedTime: (time: *mut f32, start: usize, end: usize) {
        *time = machine::milliseconds(gpu.events[end - 1] - gpu.events[start - 1])
    }

    cuMemAlloc_v2: (address: *mut u64, size: usize) { *address = gpu.allocate(vec![0; size]) }
    cuMemFree_v2: (address: u64) { gpu.free(address)? }
    cuMemGetAddressRange_v2: (start: *mut u64, size: *mut usize, address: u64) { (*start, *size) = gpu.range(address)? }
    cuMemcpyHtoD_v2: (to: u64, from: *const u8, size: usize) {
        gpu.bytes(to, size)?.copy_from_slice(&*slice_from_raw_parts(from, size))
    }
    cuMemcpyDtoH_v2 | cuMemcpyAsync: (to: *mut u8, from: u64, size: usize) {
        wait(gpu)?;
        to.copy_from(gpu.bytes(from, size)?.as_ptr(), size)
    }
    cuMemcpyDtoDAsync_v2: (to: u64, from: u64, size: usize) {
        let bytes = gpu.bytes(from, size)?.to_vec();
        gpu.bytes(to, size)?.copy_from_slice(&bytes)
    }

    cuModuleLoad: (module: *mut usize, path: *const c_char) {
        *module = gpu.load(&std::fs::read(text(path)?).or(Err(NOT_FOUND))?)?
    }
    cuModuleLoadData | cuModuleLoadDataEx | cuLibraryLoadData: (module: *mut usize, image: *const c_void) {
        *module = gpu.load(interpose::image::bytes_at(image).0)?
    }
    cuModuleGetFunction | cuLibraryGetKernel: (function: *mut usize, module: usize, name: *const c_char) {
        *function = gpu.function(module, text(name)?)?
    }
    cuModuleGetGlobal_v2 | cuLibraryGetGlobal: (start: *mut u64, size: *mut usize, module: usize, name: *const c_char) {
        (*start, *size) = gpu.variable(module, text(name)?)?
    }

    cuLaunchKernel | cuLaunchKernel_ptsz: (
        function: usize, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared_bytes: u32,
        stream: Ignored, parameters: Pointers, extra: Pointers
    ) {
        let shape = Launch { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes, ..Launch::default() };
        launch(gpu, shape, function, parameters, extra)?
    }
    cuLaunchKernelEx: (configuration: *const Configuration, function: usize, parameters: Pointers, extra: Pointers) {
        let Configuration { grid, block, shared_bytes, attributes, attribute_count, .. } = *configuration;
        let mut attributes = (0..attribute_count as usize).map(|index| &*attributes.add(index));
        let cluster = attributes.find(|each| each.id == CLUSTER_DIMENSION).and_then(|each| each.value.first_chunk());
        launch(gpu, Launch { grid, block, shared_bytes, cluster: cluster.copied(), ..Launch::default() }, function, parameters, extra)?
    }
}

fn wait(gpu: &Machine) -> Result<(), Error> {
    if gpu.hangs {
        loop {
            std::thread::park();
        }
    }
    gpu.fault.or(gpu.is_capturing.then_some(NOT_DURING_CAPTURE)).map_or(Ok(()), Err)
}

unsafe fn text<'a>(start: *const c_char) -> Result<&'a str, Error> {
    // SAFETY: the caller passes a C string.
    unsafe { CStr::from_ptr(start) }.to_str().or(Err(INVALID_VALUE))
}

/// As the real driver does, this hands out its own code. Taking the address in Rust would give a hook's.
fn own_function(name: &str, suffix: &str) -> Option<*mut c_void> {
    let name = CString::new(format!("{name}{suffix}")).ok()?;
    // SAFETY: opens this library, which is loaded.
    unsafe {
        let mut place = std::mem::zeroed();
        libc::dladdr(own_function as _, &mut place);
        Some(libc::dlsym(libc::dlopen(place.dli_fname, libc::RTLD_LAZY), name.as_ptr()))
            .filter(|it| !it.is_null())
    }
}

/// `extra` has the buffer as its first value.
unsafe fn launch(
    gpu: &mut Machine,
    shape: Launch,
    function: usize,
    parameters: Pointers,
    extra: Pointers,
) -> Result<(), Error> {
    // SAFETY: the caller gives each parameter of the kernel.
    gpu.launch(function, shape, |index, declared| unsafe {
        let start = if parameters.is_null() {
            (*extra.add(1)).add(declared.offset as usize)
        } else {
            *parameters.add(index)
        };
        (*slice_from_raw_parts(start, declared.size as usize)).to_vec()
    })
}
