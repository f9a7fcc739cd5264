//! Runs one launch many times with several cubins, always at the same addresses and from fresh buffers.

use std::rc::Rc;

use anyhow::{Context, Result};
use cudarc::driver::{CudaEvent, result, sys};
use emulator::Launch;
use emulator::launch::{Comparison, Parameter};

use super::memory::{self, Allocation, Memory};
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

/// The buffers after a run, kept on the GPU.
pub struct Expected(Memory);

/// Times kernels by events, and compares their results where they are.
pub struct Instruments<'a> {
    module: Module<'a>,
    start: CudaEvent,
    end: CudaEvent,
    flag: Allocation,
}

impl<'a> Instruments<'a> {
    pub const PTX: &'static str = include_str!("instruments.ptx");

    /// `cubin` is that of [`Self::PTX`].
    pub fn new(gpu: &'a Gpu, cubin: &[u8]) -> Result<Self> {
        let event = || gpu.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT));
        Ok(Self { module: gpu.load(cubin)?, start: event()?, end: event()?, flag: Allocation::new(1)? })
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
        self.read(contender, results)
    }

    /// What the last run of `contender` left.
    pub fn read(&self, contender: &Contender, results: &mut Vec<Vec<u8>>) -> Result<()> {
        memory::read(self.launch, &contender.addresses, results)
    }

    /// In microseconds.
    pub fn time(&self, contender: &Contender, instruments: &Instruments) -> Result<f64> {
        let (Instruments { module, start, end, .. }, stream) =
            (instruments, self.gpu.context.default_stream());
        let one_thread = Launch { entry: "pause".into(), grid: [1; 3], block: [1; 3], ..Launch::default() };
        contender.module.watched(self.launch, || {
            self.restore(contender)?;
            module.launch(&one_thread, &[])?;
            start.record(&stream)?;
            contender.module.launch(self.launch, &contender.addresses)?;
            end.record(&stream).context("the kernel failed")
        })?;
        Ok(f64::from(start.elapsed_ms(end)?) * 1000.0)
    }

    /// The same, in the GPU's memory.
    pub fn keep(&self, contender: &Contender) -> Result<Expected> {
        let kept = Memory::new(self.launch)?;
        self.copy(&kept.addresses, &contender.addresses)?;
        Ok(Expected(kept))
    }

    /// Whether its last run left the same bytes, in all buffers that count.
    pub fn matches(
        &self,
        contender: &Contender,
        expected: &Expected,
        instruments: &Instruments,
    ) -> Result<bool> {
        const THREADS: u32 = 256;
        const MOST_BLOCKS: usize = 4096;
        let (flag, mut differs) = (instruments.flag.address(), [0u8]);
        // SAFETY: the flag has one byte.
        unsafe { result::memcpy_htod_sync(flag, &differs)? };
        let pairs = contender.addresses.iter().zip(&expected.0.addresses).zip(&self.launch.buffers);
        for ((&got, &want), buffer) in pairs.filter(|(_, buffer)| buffer.comparison != Comparison::Scratch) {
            let size = buffer.initial.len();
            let parameter =
                |value: u64| Parameter { bytes: value.to_le_bytes().into(), pointers: Vec::new() };
            let comparison = Launch {
                entry: "differ".into(),
                grid: [size.div_ceil(THREADS as usize).clamp(1, MOST_BLOCKS) as u32, 1, 1],
                block: [THREADS, 1, 1],
                parameters: [got, want, size as u64, flag].map(parameter).into(),
                ..Launch::default()
            };
            instruments.module.launch(&comparison, &[])?;
        }
        // SAFETY: as above.
        unsafe { result::memcpy_dtoh_sync(&mut differs, flag)? };
        Ok(differs == [0])
    }

    fn restore(&self, contender: &Contender) -> Result<()> {
        self.copy(&contender.addresses, &contender.pristine.addresses)
    }

    fn copy(&self, targets: &[u64], sources: &[u64]) -> Result<()> {
        for ((&target, &source), buffer) in targets.iter().zip(sources).zip(&self.launch.buffers) {
            // SAFETY: both places were made for this buffer.
            unsafe { result::memcpy_dtod_async(target, source, buffer.initial.len(), std::ptr::null_mut())? };
        }
        Ok(())
    }
}
