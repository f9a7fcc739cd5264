//! The state of the mock's one GPU. A launch runs at once, and takes a time in proportion to its modelled cycles.

use std::collections::BTreeMap;

use cubin::Cubin;
use cubin::fatbin::{self, Kind};
use emulator::launch::{Buffer, Parameter, Pointer};
use emulator::{Launch, Settings};

/// A `CUresult` other than success.
pub type Error = i32;

pub const INVALID_VALUE: Error = 1;
const INVALID_IMAGE: Error = 200;
pub const NOT_FOUND: Error = 500;
const ILLEGAL_ADDRESS: Error = 700;
pub const NOT_DURING_CAPTURE: Error = 900;

const FIRST_ADDRESS: u64 = 0x7f00_0000_0000;
/// As on a GPU, allocations of a multiple of this size lie side by side.
const ALIGNMENT: u64 = 512;
/// A kernel that runs more instructions than this never ends.
const ENDLESS: u64 = 1_000_000;
const MILLISECONDS_PER_CYCLE: f32 = 1e-5;

#[derive(Default)]
pub struct Machine {
    allocations: BTreeMap<u64, Vec<u8>>,
    allocated: u64,
    /// A handle is an index plus one.
    modules: Vec<Module>,
    functions: Vec<(usize, String)>,
    /// Both in cycles.
    pub events: Vec<u64>,
    pub clock: u64,
    /// A fault, which every later call repeats.
    pub fault: Option<Error>,
    pub stack_bytes: u32,
    pub hangs: bool,
    pub is_capturing: bool,
}

struct Module {
    cubin: Cubin,
    /// By address. Those with an address in their initial value are left to the emulator's loader.
    variables: BTreeMap<u64, String>,
}

pub fn milliseconds(cycles: u64) -> f32 {
    cycles as f32 * MILLISECONDS_PER_CYCLE
}

pub fn sm() -> u32 {
    std::env::var("WARPAS_MOCK_SM").map_or(90, |number| number.parse().expect("a number, such as 75"))
}

fn cubin_of(image: &[u8]) -> Option<Cubin> {
    if image.starts_with(&fatbin::MAGIC) {
        let entries = fatbin::entries(image).ok()?;
        let usable =
            entries.iter().filter(|entry| entry.sm == sm() || (entry.sm < sm() && entry.kind == Kind::Ptx));
        return cubin_of(&usable.min_by_key(|entry| entry.kind != Kind::Cubin)?.contents().ok()?);
    }
    Cubin::read(image).ok().or_else(|| {
        let options = warpas::Options::new(format!("sm_{}", sm()).parse().ok()?);
        let assembly = warpas::assemble(str::from_utf8(image).ok()?, &options);
        Cubin::read(&assembly.ok()?.cubin).ok()
    })
}

impl Machine {
    pub fn allocate(&mut self, bytes: Vec<u8>) -> u64 {
        let address = FIRST_ADDRESS + self.allocated;
        self.allocated += (bytes.len() as u64).max(1).next_multiple_of(ALIGNMENT);
        self.allocations.insert(address, bytes);
        address
    }

    pub fn free(&mut self, address: u64) -> Result<(), Error> {
        self.allocations.remove(&address).map(drop).ok_or(INVALID_VALUE)
    }

    /// The start and the size of the allocation that holds `address`.
    pub fn range(&self, address: u64) -> Result<(u64, usize), Error> {
        let (&start, bytes) = self.allocations.range(..=address).next_back().ok_or(NOT_FOUND)?;
        (address - start < bytes.len() as u64).then_some((start, bytes.len())).ok_or(NOT_FOUND)
    }

    pub fn bytes(&mut self, address: u64, size: usize) -> Result<&mut [u8], Error> {
        let (start, bytes) = self.allocations.range_mut(..=address).next_back().ok_or(INVALID_VALUE)?;
        bytes.get_mut((address - start) as usize..).and_then(|rest| rest.get_mut(..size)).ok_or(INVALID_VALUE)
    }

    pub fn load(&mut self, image: &[u8]) -> Result<usize, Error> {
        let cubin = cubin_of(image).ok_or(INVALID_IMAGE)?;
        let mut variables = BTreeMap::new();
        for variable in &cubin.variables {
            let mut relocations = cubin.data(variable.home).into_iter().flat_map(|data| &data.relocations);
            if !relocations
                .any(|each| (variable.offset..variable.offset + variable.size).contains(&each.offset))
            {
                let initial =
                    cubin.initial_bytes(variable).map_or(vec![0; variable.size as usize], Vec::from);
                variables.insert(self.allocate(initial), variable.name.clone());
            }
        }
        self.modules.push(Module { cubin, variables });
        Ok(self.modules.len())
    }

    fn module(&self, handle: usize) -> Result<&Module, Error> {
        self.modules.get(handle.wrapping_sub(1)).ok_or(INVALID_VALUE)
    }

    pub fn function(&mut self, module: usize, name: &str) -> Result<usize, Error> {
        self.module(module)?.cubin.kernel(name).ok_or(NOT_FOUND)?;
        self.functions.push((module, name.into()));
        Ok(self.functions.len())
    }

    pub fn variable(&self, module: usize, name: &str) -> Result<(u64, usize), Error> {
        let (&address, _) =
            self.module(module)?.variables.iter().find(|(_, each)| *each == name).ok_or(NOT_FOUND)?;
        self.range(address)
    }

    /// `parameter` gives the bytes of the one with an index.
    pub fn launch(
        &mut self,
        function: usize,
        shape: Launch,
        parameter: impl Fn(usize, &cubin::Parameter) -> Vec<u8>,
    ) -> Result<(), Error> {
        if self.is_capturing {
            return Ok(());
        }
        let (module, entry) = self.functions.get(function.wrapping_sub(1)).cloned().ok_or(INVALID_VALUE)?;
        let Module { cubin, variables } = self.module(module)?;
        let declared = cubin.kernel(&entry).ok_or(NOT_FOUND)?.parameters.iter().enumerate();
        let values = declared.map(|(index, declared)| parameter(index, declared));
        let parameters =
            values.map(|bytes| Parameter { pointers: self.pointers_in(&bytes), bytes }).collect();
        let mut end = None;
        let buffers = self.allocations.iter().map(|(start, bytes)| {
            let variable = variables.get(start).cloned();
            let adjoins = end == Some(*start) && variable.is_none();
            end = variable.is_none().then_some(start + bytes.len() as u64);
            Buffer {
                initial: bytes.clone(),
                pointers: self.pointers_in(bytes),
                variable,
                adjoins,
                ..Buffer::default()
            }
        });
        let launch =
            Launch { entry, parameters, buffers: buffers.collect(), stack_bytes: self.stack_bytes, ..shape };
        // Each launch interleaves its warps differently.
        let settings = Settings {
            seed: self.clock,
            instruction_limit: ENDLESS,
            model_cycles: true,
            ..Settings::strict()
        };
        match emulator::run(cubin, &launch, &settings) {
            Ok(outcome) => {
                print!("{}", outcome.printed);
                self.clock += outcome.cycles;
                self.allocations.values_mut().zip(outcome.buffers).for_each(|(bytes, after)| *bytes = after);
            }
            Err(fault) if !fault.is_in_kernel() => return Err(INVALID_VALUE),
            Err(fault) if fault.message.starts_with("still running") => self.hangs = true,
            Err(_) => self.fault = Some(ILLEGAL_ADDRESS),
        }
        Ok(())
    }

    /// The emulator has addresses of its own, so every word that looks like one of ours is translated.
    fn pointers_in(&self, bytes: &[u8]) -> Vec<Pointer> {
        let pointer = |(word, at): (&[u8; 8], usize)| {
            let address =
                Some(u64::from_le_bytes(*word)).filter(|address| address >> 40 == FIRST_ADDRESS >> 40)?;
            let (start, _) = self.range(address).or_else(|_| self.range(address.wrapping_sub(1))).ok()?;
            Some(Pointer {
                at,
                buffer: self.allocations.range(..start).count(),
                offset: (address - start) as i64,
            })
        };
        bytes.as_chunks().0.iter().zip((0..).step_by(8)).filter_map(pointer).collect()
    }
}
