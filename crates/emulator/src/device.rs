//! The driver's part: checks a launch against its kernel, places the module's data and fills the constant banks.

use std::collections::BTreeMap;

use cubin::{Cubin, Data, Function, Home, RelocationKind, Symbol};
use sass::{Inst, Target};

use crate::launch::Buffer;
use crate::memory::{self, Banks, GlobalMemory, SYSTEM_CALLS};
use crate::{AccessCost, Executed, Fault, Launch, Outcome, Settings};

/// The stack that the driver gives a thread unless the kernel declares more.
const DEFAULT_STACK_BYTES: u32 = 1024;
const RESERVED_SHARED_BYTES: u32 = 1024;
/// In that part: the end of what the driver hands out, and the scratch of cooperative groups.
const RESERVED_SHARED_OFFSETS: [u32; 2] = [0x120, 0];
const MAX_STACK_BYTES: u32 = 512 << 10;
const MAX_MODULE_BYTES: u64 = 1 << 31;
pub const SM_COUNT: u32 = 132;

/// A loaded kernel, with its relocations applied.
pub struct Image {
    pub target: Target,
    pub code: Vec<u8>,
    pub banks: Banks,
    /// The most general registers that its code may name.
    pub registers: u32,
}

/// The state that all blocks of a launch share.
pub struct Device<'a> {
    pub launch: &'a Launch,
    pub settings: &'a Settings,
    pub target: Target,
    pub kernel: &'a Function,
    pub cluster: [u32; 3],
    pub shared_bytes: u32,
    /// The lowest shared address that the kernel may use.
    pub shared_start: u32,
    pub stack_bytes: u32,
    /// The most general registers that a warp can own.
    pub most_registers: u32,
    pub memory: GlobalMemory,
    /// The size of each live allocation of `malloc`, by address.
    pub heap: BTreeMap<u64, u64>,
    pub heap_bytes: u64,
    pub random: fastrand::Rng,
    pub printed: String,
    /// Instructions issued so far, which also serves as the clock.
    pub issued: u64,
    /// The modelled cycles of the warps that have ended.
    pub cycles: u64,
    pub stale: Option<Fault>,
    /// Both by instruction index.
    pub counts: Vec<u64>,
    pub access_costs: Vec<AccessCost>,
    buffers: Vec<u64>,
}

impl<'a> Device<'a> {
    pub fn load(
        cubin: &'a Cubin,
        launch: &'a Launch,
        settings: &'a Settings,
    ) -> Result<(Self, Image), String> {
        if cubin.relocatable {
            return Err("a relocatable object cannot run".into());
        }
        let kernel = cubin.kernel(&launch.entry).ok_or_else(|| {
            let names: Vec<_> = cubin.kernels().map(|kernel| kernel.name.as_str()).collect();
            format!("the cubin has no kernel `{}`; it has: {}", launch.entry, names.join(", "))
        })?;
        let cluster = launch.cluster.or(kernel.launch.cluster_shape).unwrap_or([1; 3]);
        check_shape(cubin.target, kernel, launch, cluster)?;
        let instructions = code_sections(cubin, kernel).map(|(_, function)| function.words().len()).sum();
        let mut device = Self {
            launch,
            settings,
            target: cubin.target,
            kernel,
            cluster,
            shared_bytes: shared_bytes(cubin.target, kernel, launch)?,
            shared_start: if uses_reserved_shared(kernel) { 0 } else { cubin.target.reserved_shared_bytes() },
            stack_bytes: kernel
                .stack_bytes
                .max(launch.stack_bytes)
                .clamp(DEFAULT_STACK_BYTES, MAX_STACK_BYTES)
                .next_multiple_of(16),
            most_registers: if kernel.reconfigures_registers { 256 } else { kernel.registers },
            memory: GlobalMemory::default(),
            heap: BTreeMap::new(),
            heap_bytes: 0,
            random: fastrand::Rng::with_seed(settings.seed),
            printed: String::new(),
            issued: 0,
            cycles: 0,
            stale: None,
            counts: vec![0; instructions],
            access_costs: vec![AccessCost::default(); instructions],
            buffers: Vec::new(),
        };
        device.allocate_buffers();
        let image = device.link(cubin)?;
        Ok((device, image))
    }

    /// `inst_at` gives the instruction with an index.
    pub fn finish(mut self, inst_at: impl Fn(u32) -> Option<Inst>) -> Outcome {
        let take = |(buffer, &address): (&Buffer, &u64)| {
            let results = self.memory.bytes(address, buffer.initial.len(), false);
            let mut results = results.map_or_else(|_| Vec::new(), |bytes| bytes.to_vec());
            buffer.unresolve(&mut results, &self.buffers);
            results
        };
        let buffers = self.launch.buffers.iter().zip(&self.buffers).map(take).collect();
        let executed = |(index, &count): (usize, &u64)| {
            let inst = (count > 0).then(|| inst_at(index as u32))??;
            Some(Executed { offset: index as u32 * 16, inst, count, accesses: self.access_costs[index] })
        };
        let profile = self.counts.iter().enumerate().filter_map(executed).collect();
        Outcome { buffers, printed: self.printed, profile, cycles: self.cycles, stale: self.stale }
    }

    fn allocate_buffers(&mut self) {
        for buffers in self.launch.allocations() {
            let first = self.buffers.len();
            let name = match buffers.len() {
                1 => format!("buffer {first}"),
                count => format!("the allocation of buffers {first} to {}", first + count - 1),
            };
            let sizes = buffers.iter().map(|buffer| buffer.initial.len());
            let mut address = self.memory.allocate(name, vec![0; sizes.clone().sum()], true);
            for size in sizes {
                self.buffers.push(address);
                address += size as u64;
            }
        }
    }

    /// A variable that the assembler dropped stays an allocation, which the code cannot name.
    fn place_variables(&mut self, homes: &Homes) -> Result<(), String> {
        let variables: BTreeMap<_, _> =
            homes.cubin.variables.iter().enumerate().map(|(index, each)| (&each.name, index)).collect();
        for (buffer, address) in self.launch.buffers.iter().zip(&mut self.buffers) {
            let Some(&index) = buffer.variable.as_ref().and_then(|name| variables.get(name)) else {
                continue;
            };
            let cubin::Variable { name, size, .. } = &homes.cubin.variables[index];
            if *size != buffer.initial.len() as u64 {
                return Err(format!("the variable `{name}` has {size} bytes, not {}", buffer.initial.len()));
            }
            let home = homes.address(Symbol::Variable(index), true);
            *address = home.ok_or_else(|| format!("`{name}` is not a .global or .const variable"))?;
        }
        Ok(())
    }

    fn fill_buffers(&mut self) -> Result<(), String> {
        for (buffer, &address) in self.launch.buffers.iter().zip(&self.buffers) {
            let contents = buffer.resolved(&self.buffers);
            self.memory.bytes(address, contents.len(), false)?.copy_from_slice(&contents);
        }
        Ok(())
    }

    fn link(&mut self, cubin: &Cubin) -> Result<Image, String> {
        let zeroed_bytes = cubin.zeroed_globals.map_or(0, |extent| extent.size);
        if zeroed_bytes > MAX_MODULE_BYTES {
            return Err(format!("the module's variables take {zeroed_bytes} bytes, which is too many"));
        }
        let mut place =
            |name: &str, size, writable| self.memory.allocate(name.into(), vec![0; size], writable);
        let mut starts = vec![0; cubin.functions.len()];
        code_sections(cubin, self.kernel).fold(0, |start, (index, function)| {
            starts[index] = start;
            start + function.code.bytes.len() as u64
        });
        let homes = Homes {
            cubin,
            starts,
            constants: place("the constant bank", cubin.constants.bytes.len(), false),
            initialized: place("the initialised variables", cubin.initialized_globals.bytes.len(), true),
            zeroed: place("the zeroed variables", zeroed_bytes as usize, true),
        };
        self.place_variables(&homes)?;
        let parameter_base = match self.kernel.parameter_base {
            0 => self.target.param_base(),
            base => base,
        } as usize;
        let parameters = self.parameters()?;
        let bank0_address = self.memory.allocate(
            "the parameter bank".into(),
            vec![0; (parameter_base + parameters.len()).next_multiple_of(16)],
            false,
        );
        let mut bank0 = self.launch_constants(homes.constants, bank0_address, parameter_base);
        bank0.resize(parameter_base, 0);
        bank0.extend(parameters);
        bank0.resize(bank0.len().next_multiple_of(16), 0);
        let constants = homes.relocated(&cubin.constants)?;
        let initialized = homes.relocated(&cubin.initialized_globals)?;
        for (base, bytes) in
            [(bank0_address, &bank0), (homes.constants, &constants), (homes.initialized, &initialized)]
        {
            self.memory.contents(base).into_iter().for_each(|contents| contents.clone_from(bytes));
        }
        self.fill_buffers()?;
        let constants = self.memory.contents(homes.constants).cloned().unwrap_or_default();
        let tables = homes.relocated(&self.kernel.tables)?;
        let banks = Banks([bank0, Vec::new(), tables, constants, homes.relocated(&cubin.addresses)?]);
        let code = code_sections(cubin, self.kernel).map(|(_, function)| homes.relocated(&function.code));
        let code = code.collect::<Result<Vec<_>, _>>()?.concat();
        Ok(Image { target: self.target, code, banks, registers: self.most_registers })
    }

    fn parameters(&self) -> Result<Vec<u8>, String> {
        let (declared, given) = (&self.kernel.parameters, &self.launch.parameters);
        if declared.len() != given.len() {
            return Err(format!("the kernel takes {} parameters, not {}", declared.len(), given.len()));
        }
        if u64::from(self.kernel.parameter_bytes()) + u64::from(self.kernel.parameter_base) > 1 << 16 {
            return Err("the kernel's parameters do not fit a constant bank".into());
        }
        let mut block = vec![0; self.kernel.parameter_bytes() as usize];
        for (index, (declared, given)) in declared.iter().zip(given).enumerate() {
            let bytes = given.resolved(&self.buffers);
            if bytes.len() != declared.size as usize {
                return Err(format!("parameter {index} has {} bytes, not {}", declared.size, bytes.len()));
            }
            block[declared.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok(block)
    }

    /// The start of bank 0. A slot that is not known to hold something holds garbage.
    fn launch_constants(&mut self, constants: u64, bank0: u64, parameter_base: usize) -> Vec<u8> {
        let launch = self.launch;
        let mut bank = memory::garbage(self.target.param_base() as usize, &mut self.random);
        let mut put = |offset: u32, words: &[u32]| {
            let bytes = words.iter().flat_map(|word| word.to_le_bytes());
            bank[offset as usize..].iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte);
        };
        let pair = |value: u64| [value as u32, (value >> 32) as u32];
        put(self.target.block_size_offset(), &launch.block);
        put(self.target.grid_size_offset(), &launch.grid);
        put(self.target.local_window_offset(), &pair(memory::LOCAL_WINDOW));
        put(self.target.stack_pointer_offset(), &[memory::STACK_TOP, launch.shared_bytes, 1, 0]);
        put(0x10c, &[SM_COUNT]);
        if let Some(offset) = self.target.descriptor_offset() {
            put(offset, &pair(memory::DESCRIPTOR));
            put(
                0x114,
                &[self.target.reserved_shared_bytes() + appended_shared_bytes(self.target, self.kernel)],
            );
        }
        let mut environment = [0; 32];
        if launch.cooperative {
            let workspace = self.memory.allocate("the grid's workspace".into(), vec![0; 64], true);
            [environment[2], environment[1]] = pair(workspace);
        }
        if self.target.sm() >= 90 {
            [environment[10], environment[11]] = RESERVED_SHARED_OFFSETS;
            put(0x190, &[0, 0]);
            let explicit = launch.cluster.or(self.kernel.launch.cluster_shape).is_some();
            put(0x40, &environment);
            put(0xd0, &pair(constants));
            put(0x140, &[explicit.into()]);
            put(0x144, &self.cluster);
            put(0x150, &self.cluster.map(|size| (1.0 / size as f32).to_bits()));
            put(0x15c, &[0, 1, 2].map(|axis| launch.grid[axis] / self.cluster[axis]));
            put(0x188, &[self.cluster.iter().product()]);
            put(0x198, &pair(bank0 + parameter_base as u64));
        } else {
            put(0x18, &pair(memory::SHARED_WINDOW));
            put(0x40, &pair(bank0));
            put(0x50, &pair(constants));
            put(0x88, &environment);
            put(if self.target.sm() == 75 { 0x120 } else { 0x130 }, &[0, 0]);
            if uses_reserved_shared(self.kernel) {
                let start = self.shared_bytes - RESERVED_SHARED_BYTES;
                put(0x120, &RESERVED_SHARED_OFFSETS.map(|offset| start + offset));
            }
        }
        bank
    }
}

fn check_shape(target: Target, kernel: &Function, launch: &Launch, cluster: [u32; 3]) -> Result<(), String> {
    let volume = |shape: [u32; 3]| shape.iter().map(|&size| u128::from(size)).product::<u128>();
    let threads = volume(launch.block);
    let register_file = u128::from(kernel.registers).next_multiple_of(8) * threads.next_multiple_of(32);
    let problem = if !(1..=1024).contains(&threads) {
        format!("a block has 1 to 1024 threads, not {threads}")
    } else if launch.grid.contains(&0)
        || launch.grid[0] >> 31 != 0
        || (launch.grid[1] | launch.grid[2]) > 0xffff
    {
        format!("{:?} is not a valid grid", launch.grid)
    } else if kernel.launch.max_threads.is_some_and(|limit| threads > volume(limit))
        || kernel.launch.required_threads.is_some_and(|required| required != launch.block)
    {
        format!("a block of {:?} breaks the kernel's launch bounds", launch.block)
    } else if kernel.registers > 255 || register_file > 1 << 16 {
        format!("{threads} threads of {} registers do not fit a multiprocessor", kernel.registers)
    } else if !(1..=if target.sm() >= 90 { 16 } else { 1 }).contains(&volume(cluster))
        || (0..3).any(|axis| !launch.grid[axis].is_multiple_of(cluster[axis]))
    {
        format!("a grid of {:?} on {target} cannot have clusters of {cluster:?}", launch.grid)
    } else {
        return Ok(());
    };
    Err(problem)
}

fn uses_reserved_shared(kernel: &Function) -> bool {
    kernel.other_attributes.iter().any(|each| each.id == cubin::attribute_id::USES_RESERVED_SHARED)
}

/// Up to sm_89 the driver's part of shared memory follows the kernel's.
fn appended_shared_bytes(target: Target, kernel: &Function) -> u32 {
    if target.sm() < 90 && uses_reserved_shared(kernel) { RESERVED_SHARED_BYTES } else { 0 }
}

fn shared_bytes(target: Target, kernel: &Function, launch: &Launch) -> Result<u32, String> {
    let fixed = kernel.shared.map_or(0, |extent| extent.size).max(target.reserved_shared_bytes().into());
    let total = fixed.saturating_add(launch.shared_bytes.into());
    // Launches recorded on the largest card are replayed for every target, so its limit stands for all.
    match total <= 228 << 10 {
        true => Ok(match appended_shared_bytes(target, kernel) {
            0 => total as u32,
            appended => (total as u32).next_multiple_of(128) + appended,
        }),
        false => Err(format!("{total} bytes of shared memory do not fit a multiprocessor")),
    }
}

/// Where the module's sections were placed.
struct Homes<'a> {
    cubin: &'a Cubin,
    /// The offset of each function's section in the code.
    starts: Vec<u64>,
    constants: u64,
    initialized: u64,
    zeroed: u64,
}

impl Homes<'_> {
    fn address(&self, symbol: Symbol, generic: bool) -> Option<u64> {
        match symbol {
            Symbol::Variable(index) => {
                let variable = self.cubin.variables.get(index)?;
                let base = match variable.home {
                    Home::Constants if generic => self.constants,
                    Home::Constants => 0,
                    Home::InitializedGlobals => self.initialized,
                    Home::ZeroedGlobals => self.zeroed,
                    _ => return None,
                };
                Some(base.wrapping_add(variable.offset))
            }
            Symbol::Function(index) => Some(memory::CODE_BASE + self.starts.get(index)?),
            Symbol::Subroutine { function, index } => {
                let subroutine = self.cubin.functions.get(function)?.subroutines.get(index)?;
                Some(memory::CODE_BASE + self.starts.get(function)? + u64::from(subroutine.offset))
            }
            Symbol::Extern(_) => {
                let index = SYSTEM_CALLS.iter().position(|&name| name == self.cubin.name_of(symbol));
                Some(memory::SYSTEM_CALL_BASE + 16 * index.unwrap_or(SYSTEM_CALLS.len()) as u64)
            }
            Symbol::DebugSection(_) => None,
        }
    }

    /// An operand has 32 bits, so the target of a direct `CALL.ABS` is given from the start of the code.
    fn aim_call(&self, code: &mut [u8], relocation: &cubin::Relocation) -> Option<()> {
        let target = match relocation.symbol {
            Symbol::Extern(_) => self.address(relocation.symbol, false)?.wrapping_sub(memory::CODE_BASE),
            symbol => self.address(symbol, false)?.checked_sub(memory::CODE_BASE)?,
        };
        let word = code.get_mut(relocation.offset as usize..)?.first_chunk_mut()?;
        let mut call = sass_encoders::decode(self.cubin.target, u128::from_le_bytes(*word), 0).ok()?;
        call.set_src(0, sass::Operand::from(sass::Kind::Code(target as u32)).borrowed());
        *word = sass_encoders::encode(self.cubin.target, &call, 0).ok()?.to_le_bytes();
        Some(())
    }

    fn relocated(&self, data: &Data) -> Result<Vec<u8>, String> {
        let mut bytes = data.bytes.clone();
        for relocation in &data.relocations {
            let name = self.cubin.name_of(relocation.symbol);
            let unsupported = || format!("relocation {:#x} of `{name}` is not supported", relocation.kind.0);
            let (generic, at, value_bytes) = match relocation.kind {
                RelocationKind::CALL | RelocationKind::CALL_SM90 => {
                    self.aim_call(&mut bytes, relocation).ok_or_else(unsupported)?;
                    continue;
                }
                RelocationKind::ADDRESS => (false, 0, 0..8),
                RelocationKind::GENERIC_ADDRESS => (true, 0, 0..8),
                RelocationKind::ADDRESS_32 => (false, 0, 0..4),
                RelocationKind::GENERIC_ADDRESS_32 => (true, 0, 0..4),
                RelocationKind::IMMEDIATE | RelocationKind::IMMEDIATE_LOW => (false, 4, 0..4),
                RelocationKind::IMMEDIATE_HIGH => (false, 4, 4..8),
                _ => return Err(unsupported()),
            };
            let address = self.address(relocation.symbol, generic).ok_or_else(unsupported)?;
            let value = address.wrapping_add_signed(relocation.addend).to_le_bytes();
            let tail = bytes.get_mut(relocation.offset as usize..);
            let place = tail.and_then(|tail| tail.get_mut(at..at + value_bytes.len()));
            let place = place.ok_or_else(|| format!("a relocation of `{name}` is outside its section"))?;
            place.copy_from_slice(&value[value_bytes]);
        }
        Ok(bytes)
    }
}

/// The kernel, then the device functions that nvlink left in sections of their own.
fn code_sections<'a>(cubin: &'a Cubin, kernel: &'a Function) -> impl Iterator<Item = (usize, &'a Function)> {
    let all = || cubin.functions.iter().enumerate();
    all().filter(|(_, each)| std::ptr::eq(*each, kernel)).chain(all().filter(|(_, each)| !each.is_kernel))
}
