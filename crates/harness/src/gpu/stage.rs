//! Runs one launch many times with several cubins, always at the same addresses and from fresh buffers.

use std::rc::Rc;

use anyhow::{Context, Result};
use cudarc::driver::{CudaEvent, result, sys};
use emulator::Launch;

use super::memory::{self, Memory};
use super::{Gpu, Module};

pub struct Stage<'a> {
    gpu: &'a Gpu,
    launch: &'a Launch,
    working: Memory,
    pristine: Rc<Memory>,
}

/// A cubin that is ready to run on a stage.
pub struct Contender<'a> {
    module: Module<'a>,
    addresses: Vec<u64>,
    pristine: Rc<Memory>,
}

/// Times kernels by events.
pub struct Stopwatch<'a> {
    pause: Module<'a>,
    start: CudaEvent,
    end: CudaEvent,
}

impl<'a> Stopwatch<'a> {
    /// Keeps the GPU waiting while the host queues the events and the kernel, which hides the latency of the
    /// launch and leaves the caches as they are.
    pub const PAUSE: &'static str = ".version 7.0\n.target sm_75\n.address_size 64\n\
        .visible .entry pause() { nanosleep.u32 100000; nanosleep.u32 100000; nanosleep.u32 100000; ret; }";

    /// `pause` is the cubin of [`Self::PAUSE`].
    pub fn new(gpu: &'a Gpu, pause: &[u8]) -> Result<Self> {
        let event = || gpu.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT));
        Ok(Self { pause: gpu.load(pause)?, start: event()?, end: event()? })
    }
}

impl<'a> Stage<'a> {
    pub fn new(gpu: &'a Gpu, launch: &'a Launch) -> Result<Self> {
        let (working, pristine) = (Memory::new(launch)?, Memory::new(launch)?);
        memory::fill_copy(launch, &working.addresses, &pristine.addresses)?;
        Ok(Self { gpu, launch, working, pristine: pristine.into() })
    }

    pub fn load(&self, cubin: &[u8]) -> Result<Contender<'a>> {
        let module = self.gpu.load(cubin)?;
        let addresses = module.addresses(self.launch, &self.working)?;
        let (mut pristine, buffers) = (self.pristine.clone(), &self.launch.buffers);
        // Each module has its variables at addresses of its own.
        let mut pointers = buffers.iter().flat_map(|buffer| &buffer.pointers);
        if pointers.any(|pointer| buffers[pointer.buffer].variable.is_some()) {
            pristine = Memory::new(self.launch)?.into();
            memory::fill_copy(self.launch, &addresses, &pristine.addresses)?;
        }
        Ok(Contender { module, addresses, pristine })
    }

    /// Leaves the buffers in `results`.
    pub fn run(&self, contender: &Contender, results: &mut Vec<Vec<u8>>) -> Result<()> {
        let Contender { module, addresses, .. } = contender;
        self.restore(contender)?;
        module.watched(self.launch, || module.launch(self.launch, addresses))?;
        memory::read(self.launch, addresses, results)
    }

    /// In microseconds.
    pub fn time(&self, contender: &Contender, stopwatch: &Stopwatch) -> Result<f64> {
        let (Stopwatch { pause, start, end }, stream) = (stopwatch, self.gpu.context.default_stream());
        let one_thread = Launch { entry: "pause".into(), grid: [1; 3], block: [1; 3], ..Launch::default() };
        contender.module.watched(self.launch, || {
            self.restore(contender)?;
            pause.launch(&one_thread, &[])?;
            start.record(&stream)?;
            contender.module.launch(self.launch, &contender.addresses)?;
            end.record(&stream).context("the kernel failed")
        })?;
        Ok(f64::from(start.elapsed_ms(end)?) * 1000.0)
    }

    fn restore(&self, contender: &Contender) -> Result<()> {
        let pairs = contender.addresses.iter().zip(&contender.pristine.addresses);
        for ((&target, &source), buffer) in pairs.zip(&self.launch.buffers) {
            // SAFETY: both places were made for this buffer.
            unsafe { result::memcpy_dtod_async(target, source, buffer.initial.len(), std::ptr::null_mut())? };
        }
        Ok(())
    }
}
