//! Runs launches on the first GPU, through the CUDA driver, which is loaded at run time.

#![allow(unsafe_code)]

pub mod tensor_maps;
pub mod textures;

use std::ffi::{CString, c_void};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, result, sys};
use emulator::Launch;

use crate::assembler::SIGNATURE;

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

struct Allocation(sys::CUdeviceptr);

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

    /// False once a kernel has faulted.
    pub fn is_usable(&self) -> bool {
        self.context.synchronize().is_ok()
    }

    /// The microseconds that each module takes, for each of `rounds` rounds, always from fresh buffers.
    pub fn time_in_turns(
        &self,
        modules: [&Module; 2],
        launch: &Launch,
        rounds: usize,
    ) -> Result<Vec<[f64; 2]>> {
        /// Restoring the buffers this often keeps the GPU busy, which hides the latency of the launch.
        const COPIES: usize = 8;
        let upload = || {
            launch.buffers.iter().map(|buffer| Allocation::of(&buffer.initial)).collect::<Result<Vec<_>>>()
        };
        let (working, pristine, stream) = (upload()?, upload()?, self.context.default_stream());
        let addresses: Vec<u64> = working.iter().map(Allocation::address).collect();
        let event = || self.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT));
        let (start, end) = (event()?, event()?);
        let time = |module: &Module| -> Result<f64> {
            let pairs = addresses.iter().zip(&pristine).zip(&launch.buffers);
            for ((&target, source), buffer) in pairs.cycle().take(COPIES * addresses.len()) {
                // SAFETY: both allocations were made from this buffer.
                unsafe {
                    result::memcpy_dtod_async(
                        target,
                        source.address(),
                        buffer.initial.len(),
                        stream.cu_stream(),
                    )?
                };
            }
            start.record(&stream)?;
            module.launch(launch, &addresses)?;
            end.record(&stream)?;
            Ok(f64::from(start.elapsed_ms(&end)?) * 1000.0)
        };
        (0..rounds).map(|_| Ok([time(modules[0])?, time(modules[1])?])).collect()
    }

    pub fn load(&self, cubin: &[u8]) -> Result<Module<'_>> {
        self.context.bind_to_thread()?;
        ensure!(cubin.starts_with(b"\x7fELF"), "not a cubin");
        // SAFETY: the driver reads an ELF image, whose headers give its size.
        let handle = unsafe { result::module::load_data(cubin.as_ptr().cast()) };
        let is_ours = cubin.windows(SIGNATURE.len()).any(|bytes| bytes == SIGNATURE);
        Ok(Module { handle: handle.context("the driver refuses the cubin")?, gpu: self, is_ours })
    }
}

impl Module<'_> {
    /// The buffers after the launch.
    pub fn run(&self, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        let allocations = launch.buffers.iter().map(|buffer| Allocation::of(&buffer.initial));
        let allocations = allocations.collect::<Result<Vec<_>>>()?;
        let addresses: Vec<u64> = allocations.iter().map(Allocation::address).collect();
        self.run_to_end(launch, &addresses)?;
        allocations
            .iter()
            .zip(&launch.buffers)
            .map(|(memory, buffer)| memory.read(buffer.initial.len()))
            .collect()
    }

    /// Only the end of the process stops a kernel, and every other call of the driver would wait behind it.
    fn run_to_end(&self, launch: &Launch, addresses: &[u64]) -> Result<()> {
        let _turn = self.gpu.turn.lock();
        let (finished, watched) = std::sync::mpsc::channel::<()>();
        let (patience, whose) =
            (self.gpu.patience, if self.is_ours { "warpas's" } else { "the reference's" });
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if watched.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                    eprintln!("xtask: {whose} {} still runs on the GPU after {patience:?}", launch.entry);
                    // SAFETY: ends the process without the driver's handlers, which would wait for the kernel.
                    unsafe { libc::_exit(1) }
                }
            });
            let _finished = finished;
            self.launch(launch, addresses)?;
            result::ctx::synchronize().context("the kernel failed")
        })
    }

    fn launch(&self, launch: &Launch, addresses: &[u64]) -> Result<()> {
        use sys::CUlaunchAttributeID::*;
        let stack = sys::CUlimit::CU_LIMIT_STACK_SIZE;
        if launch.stack_bytes > 0 && result::ctx::get_limit(stack)? < launch.stack_bytes as usize {
            result::ctx::set_limit(stack, launch.stack_bytes as usize)?;
        }
        let name = CString::new(launch.entry.as_str())?;
        let mut values: Vec<Vec<u8>> =
            launch.parameters.iter().map(|each| each.resolved(addresses)).collect();
        let mut pointers: Vec<*mut c_void> =
            values.iter_mut().map(|bytes| bytes.as_mut_ptr().cast()).collect();
        // SAFETY: the module is loaded, all zeros is a valid attribute, and everything that the
        // configuration points to outlives the call. The launch must match its kernel's parameters.
        unsafe {
            let function = result::module::get_function(self.handle, name)?;
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            result::function::set_function_attribute(function, limit, launch.shared_bytes as i32)?;
            let mut attributes = Vec::new();
            if let Some([x, y, z]) = launch.cluster {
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

impl Allocation {
    fn of(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the allocation is as large as what is copied into it.
        unsafe {
            let allocation = Self(result::malloc_sync(bytes.len().max(1) + Self::ALIGN as usize)?);
            result::memcpy_htod_sync(allocation.address(), bytes)?;
            Ok(allocation)
        }
    }

    /// Launch files promise their buffers this alignment.
    const ALIGN: u64 = 1024;

    fn address(&self) -> u64 {
        self.0.next_multiple_of(Self::ALIGN)
    }

    fn read(&self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        // SAFETY: `length` is that of the bytes that the allocation was made from.
        unsafe { result::memcpy_dtoh_sync(&mut bytes, self.address())? };
        Ok(bytes)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: nothing uses the address afterwards.
        let _ = unsafe { result::free_sync(self.0) };
    }
}
