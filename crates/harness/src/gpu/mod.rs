//! Runs launches on the first GPU, through the CUDA driver, which is loaded at run time.

#![allow(unsafe_code)]

mod memory;
mod stage;
pub mod tensor_maps;
pub mod textures;

use std::ffi::{CString, c_void};
use std::io::Write;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, result, sys};
use emulator::Launch;
use emulator::launch::Buffer;

use self::memory::Memory;
pub use self::stage::{Contender, Expected, Instruments, Stage};
use crate::assembler::is_from_warpas;

/// The process ends with this code if a kernel outlasts [`Gpu::patience`].
pub const EXIT_ON_HANG: i32 = 124;
/// A missing wait does not show on every run.
pub const CHECKED_RUNS: usize = 3;
/// A larger cluster has to be asked for.
const PORTABLE_CLUSTER_BLOCKS: u32 = 8;
/// How long a kernel may run, unless a task sets another limit.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Gpu {
    context: Arc<CudaContext>,
    pub patience: Duration,
    /// Held while a kernel runs, so that the one that hangs is known.
    turn: Mutex<()>,
}

/// A loaded cubin. It stays on the thread that loaded it.
pub struct Module<'gpu> {
    handle: sys::CUmodule,
    gpu: &'gpu Gpu,
    is_ours: bool,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: loads NVIDIA's driver library, if there is one.
        ensure!(unsafe { sys::is_culib_present() }, "this needs a GPU, and there is no CUDA driver");
        let context = CudaContext::new(0).context("cannot open the GPU")?;
        Ok(Self { context, patience: PATIENCE, turn: Mutex::new(()) })
    }

    pub fn name(&self) -> Result<String> {
        Ok(self.context.name()?)
    }

    /// The newest target whose cubins this GPU runs.
    pub fn target(&self) -> Result<sass::Target> {
        let (major, minor) = self.context.compute_capability()?;
        let runs = |target: &sass::Target| {
            *target != sass::Target::Sm90a
                && target.sm() as i32 / 10 == major
                && target.sm() as i32 % 10 <= minor
        };
        let target = sass::Target::ALL.into_iter().rfind(runs);
        target.with_context(|| format!("no target runs on compute capability {major}.{minor}"))
    }

    pub fn multiprocessors(&self) -> Result<u32> {
        let count =
            self.context.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(count.max(1) as u32)
    }

    /// The major and minor number of the newest CUDA that the driver takes.
    pub fn driver_release(&self) -> Result<(u32, u32)> {
        let mut version = 0;
        // SAFETY: the driver writes only the result.
        unsafe { sys::cuDriverGetVersion(&mut version).result()? };
        Ok((version as u32 / 1000, version as u32 % 1000 / 10))
    }

    /// Has the driver assemble the module.
    pub fn compile(&self, ptx: &str) -> Result<Module<'_>> {
        self.context.bind_to_thread()?;
        let text = CString::new(ptx)?;
        // SAFETY: the driver reads a C string.
        let handle = unsafe { result::module::load_data(text.as_ptr().cast()) };
        Ok(Module { handle: handle.context("the driver refuses the PTX")?, gpu: self, is_ours: false })
    }

    /// False once a kernel has faulted.
    pub fn is_usable(&self) -> bool {
        self.context.synchronize().is_ok()
    }

    pub fn load(&self, cubin: &[u8]) -> Result<Module<'_>> {
        self.context.bind_to_thread()?;
        ensure!(cubin.starts_with(b"\x7fELF"), "not a cubin");
        // SAFETY: the driver reads an ELF image, whose headers give its size.
        let handle = unsafe { result::module::load_data(cubin.as_ptr().cast()) };
        let is_ours = is_from_warpas(cubin);
        Ok(Module { handle: handle.context("the driver refuses the cubin")?, gpu: self, is_ours })
    }
}

impl Module<'_> {
    /// The buffers after the launch.
    pub fn run(&self, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        let memory = Memory::new(launch)?;
        let addresses = self.addresses(launch, &memory)?;
        memory::fill(launch, &addresses)?;
        self.watched(launch, || self.launch(launch, &addresses))?;
        let mut results = Vec::new();
        memory::read(launch, &addresses, &mut results)?;
        Ok(results)
    }

    /// How many blocks of the launch the driver says that one multiprocessor holds.
    pub fn resident_blocks(&self, launch: &Launch) -> Result<u32> {
        let (threads, shared) = (launch.block.iter().product::<u32>() as i32, launch.shared_bytes as usize);
        let function = self.function(launch)?;
        // SAFETY: the module is loaded.
        Ok(unsafe { result::occupancy::max_active_block_per_multiprocessor(function, threads, shared)? }
            as u32)
    }

    fn function(&self, launch: &Launch) -> Result<sys::CUfunction> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is loaded.
        unsafe {
            let function = result::module::get_function(self.handle, CString::new(launch.entry.as_str())?)?;
            result::function::set_function_attribute(function, limit, launch.shared_bytes as i32)?;
            Ok(function)
        }
    }

    /// Where the buffers are for this module. A variable that its assembler dropped stays in `memory`.
    fn addresses(&self, launch: &Launch, memory: &Memory) -> Result<Vec<u64>> {
        let place = |(buffer, &allocated): (&Buffer, &u64)| {
            let Some(name) = &buffer.variable else { return Ok(allocated) };
            let (symbol, mut address, mut size) = (CString::new(name.as_str())?, 0, 0);
            // SAFETY: the module is loaded, and the driver writes only the two results.
            match unsafe { sys::cuModuleGetGlobal_v2(&mut address, &mut size, self.handle, symbol.as_ptr()) }
            {
                sys::CUresult::CUDA_ERROR_NOT_FOUND => return Ok(allocated),
                outcome => outcome.result()?,
            }
            let given = buffer.initial.len();
            ensure!(size == given, "the variable `{name}` has {size} bytes, not {given}");
            Ok(address)
        };
        launch.buffers.iter().zip(&memory.addresses).map(place).collect()
    }

    /// Waits for what `start` starts. Only the end of the process stops a kernel, and every other call of the
    /// driver would wait behind it.
    fn watched(&self, launch: &Launch, start: impl FnOnce() -> Result<()>) -> Result<()> {
        let _turn = self.gpu.turn.lock();
        let (finished, watched) = std::sync::mpsc::channel::<()>();
        let (patience, whose) =
            (self.gpu.patience, if self.is_ours { "warpas's" } else { "the reference's" });
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if watched.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                    let entry = &launch.entry;
                    let _ = writeln!(
                        std::io::stderr(),
                        "{whose} {entry} still runs on the GPU after {patience:?}"
                    );
                    // SAFETY: ends the process without the driver's handlers, which would wait for the kernel.
                    unsafe { libc::_exit(EXIT_ON_HANG) }
                }
            });
            let _finished = finished;
            start()?;
            result::ctx::synchronize().context("the kernel failed")
        })
    }

    fn launch(&self, launch: &Launch, addresses: &[u64]) -> Result<()> {
        use sys::CUlaunchAttributeID::*;
        let stack = sys::CUlimit::CU_LIMIT_STACK_SIZE;
        if launch.stack_bytes > 0 && result::ctx::get_limit(stack)? < launch.stack_bytes as usize {
            result::ctx::set_limit(stack, launch.stack_bytes as usize)?;
        }
        let function = self.function(launch)?;
        let mut values: Vec<Vec<u8>> =
            launch.parameters.iter().map(|each| each.resolved(addresses)).collect();
        let mut pointers: Vec<*mut c_void> =
            values.iter_mut().map(|bytes| bytes.as_mut_ptr().cast()).collect();
        // SAFETY: the module is loaded, all zeros is a valid attribute, and everything that the
        // configuration points to outlives the call. The launch must match its kernel's parameters.
        unsafe {
            let mut attributes = Vec::new();
            if let Some([x, y, z]) = launch.cluster {
                if x.saturating_mul(y).saturating_mul(z) > PORTABLE_CLUSTER_BLOCKS {
                    let large =
                        sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
                    result::function::set_function_attribute(function, large, 1)?;
                }
                let mut value: sys::CUlaunchAttributeValue = std::mem::zeroed();
                (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z) = (x, y, z);
                attributes.push(sys::CUlaunchAttribute {
                    id: CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                    pad: [0; 4],
                    value,
                });
            }
            if launch.cooperative {
                let mut value: sys::CUlaunchAttributeValue = std::mem::zeroed();
                value.cooperative = 1;
                attributes.push(sys::CUlaunchAttribute {
                    id: CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                    pad: [0; 4],
                    value,
                });
            }
            let configuration = sys::CUlaunchConfig {
                gridDimX: launch.grid[0],
                gridDimY: launch.grid[1],
                gridDimZ: launch.grid[2],
                blockDimX: launch.block[0],
                blockDimY: launch.block[1],
                blockDimZ: launch.block[2],
                sharedMemBytes: launch.shared_bytes,
                hStream: std::ptr::null_mut(),
                attrs: attributes.as_mut_ptr(),
                numAttrs: attributes.len() as u32,
            };
            let outcome =
                sys::cuLaunchKernelEx(&configuration, function, pointers.as_mut_ptr(), std::ptr::null_mut());
            outcome.result().context("the launch failed")
        }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handle afterwards. After a kernel's fault this fails, like every call.
        let _ = unsafe { result::module::unload(self.handle) };
    }
}
