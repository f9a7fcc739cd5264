//! Tells the tool of a launch, and answers its questions until it lets the program go on.

use std::ffi::{CString, c_int, c_void};
use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::Once;
use std::time::{Duration, Instant};

use crate::Pointers;
use crate::driver::{self, Handle, SUCCESS, Status, call, check};
use crate::kernels::{self, Kernel, Owner};
use crate::protocol::{Context, Event, Extent, Interest, Launch, Request, Shape};
use crate::tool::Tool;
use crate::wire::Wire;

/// Work ahead of a launch may wait for one that the program has yet to make.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_micros(200);

// From cuda.h.
const NOT_READY: Status = 600;
const STREAM_PER_THREAD: Handle = 2;
const CAPTURE_MODE_RELAXED: c_int = 2;
const LAUNCH_ATTRIBUTE_COOPERATIVE: c_int = 2;
const LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: c_int = 4;
const LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
const LAUNCH_PARAM_BUFFER_SIZE: usize = 2;
const LIMIT_STACK_SIZE: c_int = 0;
const POINTER_RANGE_START: c_int = 11;
const POINTER_RANGE_SIZE: c_int = 12;

/// A `CUlaunchConfig`.
#[repr(C)]
pub struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    pub stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// A `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: c_int,
    padding: u32,
    value: [u32; 16],
}

/// The two ways to pass parameters.
pub struct Arguments {
    pub parameters: Pointers,
    pub extra: Pointers,
}

impl Configuration {
    pub unsafe fn shape(&self) -> Shape {
        // SAFETY: the program gives as many attributes as it says.
        let attributes =
            (0..self.attribute_count as usize).map_while(|at| unsafe { self.attributes.add(at).as_ref() });
        let value = |id| attributes.clone().find(|each| each.id == id).map(|each| &each.value);
        Shape {
            grid: self.grid,
            block: self.block,
            cluster: value(LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).map(|value| [value[0], value[1], value[2]]),
            shared_bytes: self.shared_bytes,
            cooperative: value(LAUNCH_ATTRIBUTE_COOPERATIVE).is_some_and(|value| value[0] != 0),
        }
    }
}

/// The stream, as the functions without `_ptsz` name it.
pub fn stream(given: Handle, per_thread: bool) -> Handle {
    if given == 0 && per_thread { STREAM_PER_THREAD } else { given }
}

pub fn announce_graph() {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| drop(Tool::tell(&Event::Graph).and_then(|mut tool| Request::get(&mut tool.0))));
}

pub unsafe fn announce(function: Handle, shape: Shape, stream: Handle, arguments: Arguments) {
    let kernel = kernels::kernel(function);
    let pending = Pending { kernel: &kernel, stream, arguments };
    if !kernel.is_wanted(shape, || pending.is_captured()) {
        return;
    }
    let image = kernel.source.as_ref().map(|source| source.hash());
    let launch = Launch { kernel: kernel.name.clone(), image, shape, is_captured: pending.is_captured() };
    // Otherwise waiting for this stream would spoil a graph that is being captured in another.
    let mut mode = CAPTURE_MODE_RELAXED;
    // SAFETY: takes the address of a mode, and leaves the earlier one there.
    let mut exchange_mode = || unsafe { call!(cuThreadExchangeStreamCaptureMode(&raw mut mode => _)) };
    exchange_mode();
    let interest = Tool::tell(&Event::Launch(launch)).and_then(|tool| pending.answer(tool.0));
    exchange_mode();
    kernel.narrow(interest.unwrap_or(Interest::None), shape);
}

/// A launch whose arguments are those that the program has just passed.
struct Pending<'a> {
    kernel: &'a Kernel,
    stream: Handle,
    arguments: Arguments,
}

impl Pending<'_> {
    fn answer(&self, mut tool: BufReader<UnixStream>) -> io::Result<Interest> {
        loop {
            let (request, out) = (Request::get(&mut tool)?, tool.get_ref());
            match request {
                Request::Image => {
                    self.kernel.source.as_ref().map(|it| it.image()).ok_or_else(String::new).send(out)
                }
                Request::Synchronize => self.synchronize().send(out),
                Request::Parameters(layout) => self.parameters(&layout).send(out),
                Request::Variables(names) => {
                    Ok(Vec::from_iter(names.into_iter().map(|name| self.variable(name)))).send(out)
                }
                Request::Allocations(addresses) => Ok(allocations(&addresses)).send(out),
                Request::Read(extent) => self.read(extent).send(out),
                Request::Resume(interest) => return Ok(interest),
            }?;
        }
    }

    fn is_captured(&self) -> bool {
        let mut status: c_int = 0;
        // SAFETY: the driver writes only the status.
        unsafe { call!(cuStreamIsCapturing(self.stream => _, &raw mut status => _)) };
        status != 0
    }

    fn synchronize(&self) -> Result<Context, String> {
        let start = Instant::now();
        let mut stack: usize = 0;
        // SAFETY: the driver writes only the results, which have the types that it documents.
        unsafe {
            loop {
                match call!(cuStreamQuery(self.stream => _)) {
                    NOT_READY if start.elapsed() < PATIENCE => std::thread::sleep(POLL),
                    NOT_READY => return Err(format!("the work ahead of it took more than {PATIENCE:?}")),
                    status => break check(status, "waiting for the work ahead of it")?,
                }
            }
            check(
                call!(cuCtxGetLimit(&raw mut stack => _, LIMIT_STACK_SIZE => _)),
                "asked for the stack's size",
            )?;
        }
        Ok(Context { sm: driver::current_sm()?, stack_bytes: stack as u32 })
    }

    fn parameters(&self, layout: &[Extent]) -> Result<Vec<Vec<u8>>, String> {
        let Arguments { parameters, extra } = self.arguments;
        // SAFETY: `extra` is pairs of a key and a value, up to a null key.
        let extra_value = |key: usize| unsafe {
            let pairs = (0..).step_by(2).take_while(|&at| !extra.is_null() && !(*extra.add(at)).is_null());
            pairs.filter(|&at| *extra.add(at) as usize == key).map(|at| *extra.add(at + 1)).next()
        };
        // SAFETY: the program gives the address of each parameter, or one buffer with the address of its size.
        let bytes = |(index, extent): (usize, &Extent)| unsafe {
            let start: *mut c_void = match parameters.is_null() {
                false => *parameters.add(index),
                true => {
                    let size = *extra_value(LAUNCH_PARAM_BUFFER_SIZE)?.cast::<usize>().as_ref()?;
                    let buffer =
                        extra_value(LAUNCH_PARAM_BUFFER_POINTER).filter(|_| extent.end() <= size as u64);
                    buffer?.byte_add(extent.start as usize)
                }
            };
            (!start.is_null())
                .then(|| std::slice::from_raw_parts(start.cast(), extent.size as usize).to_vec())
        };
        layout
            .iter()
            .enumerate()
            .map(bytes)
            .collect::<Option<_>>()
            .ok_or("it is not given all its parameters".into())
    }

    fn variable(&self, name: String) -> Option<Extent> {
        let (name, mut extent) = (CString::new(name).ok()?, Extent { start: 0, size: 0 });
        let (start, size, name) = (&raw mut extent.start, &raw mut extent.size, name.as_ptr());
        // SAFETY: the owner is loaded, and the driver writes only the two results.
        let is_found = unsafe {
            match self.kernel.owner? {
                Owner::Module(module) => {
                    call!(cuModuleGetGlobal_v2(start => _, size => _, module => _, name => _)) == SUCCESS
                }
                Owner::Library(library) => {
                    call!(cuLibraryGetGlobal(start => _, size => _, library => _, name => _)) == SUCCESS
                        || call!(cuLibraryGetManaged(start => _, size => _, library => _, name => _))
                            == SUCCESS
                }
            }
        };
        is_found.then_some(extent)
    }

    fn read(&self, extent: Extent) -> Result<Vec<u8>, String> {
        let mut bytes = vec![0u8; extent.size as usize];
        // SAFETY: `bytes` has the size that is copied, and lives until the copy has ended.
        unsafe {
            let copy = call!(cuMemcpyAsync(bytes.as_mut_ptr() => _, extent.start => _, bytes.len() => _, self.stream => _));
            check(copy, "copying a buffer")?;
            check(call!(cuStreamSynchronize(self.stream => _)), "copying a buffer")?;
        }
        Ok(bytes)
    }
}

fn allocations(addresses: &[u64]) -> Vec<Extent> {
    let mut found: Vec<Extent> = Vec::new();
    for &address in addresses {
        if !found.last().is_some_and(|last| last.contains(address)) {
            found.extend(allocation(address).or_else(|| allocation(address.wrapping_sub(1))));
        }
    }
    found
}

/// A pool may map several pieces side by side into one reserved range, with a buffer across them.
fn allocation(address: u64) -> Option<Extent> {
    let (mut whole, mut reserved) = (piece(address)?, Extent { start: 0, size: 0 });
    // SAFETY: both attributes have 64 bits.
    unsafe {
        call!(cuPointerGetAttribute(&raw mut reserved.start => _, POINTER_RANGE_START => _, whole.start => _));
        call!(cuPointerGetAttribute(&raw mut reserved.size => _, POINTER_RANGE_SIZE => _, whole.start => _));
    }
    let neighbour = |address| reserved.contains(address).then(|| piece(address)).flatten();
    while let Some(before) = neighbour(whole.start.wrapping_sub(1)) {
        whole = Extent { start: before.start, size: whole.end() - before.start };
    }
    while let Some(after) = neighbour(whole.end()) {
        whole.size = after.end() - whole.start;
    }
    Some(whole)
}

fn piece(address: u64) -> Option<Extent> {
    let mut extent = Extent { start: 0, size: 0 };
    // SAFETY: the driver writes only the two results.
    let status = unsafe {
        call!(cuMemGetAddressRange_v2(&raw mut extent.start => _, &raw mut extent.size => _, address => _))
    };
    (status == SUCCESS && extent.contains(address)).then_some(extent)
}
