//! What the hooks and the tool say. A connection carries one [`Event`], then requests with their answers.

use crate::wire::{Wire, message};

/// Where the tool listens, beside the hooks.
pub const SOCKET: &str = "socket";

/// What the hooks are there for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Record,
    Assemble,
}

impl Role {
    /// The hooks know their role by the name of their file.
    pub fn library(self) -> &'static str {
        match self {
            Self::Record => "record.so",
            Self::Assemble => "assemble.so",
        }
    }
}

/// What warpas gives, or none if NVIDIA's tools are to do the work, or the message with which the call fails.
pub type Route<T> = Result<Option<T>, String>;

message! {
    enum Event {
        Launch(launch: Launch),
        /// The first launch of a graph in a process.
        Graph,
        /// Routed to a [`StandIn`], whose [`Outcome`] is routed to an exit code.
        Ptxas(invocation: Invocation),
        /// Routed to the options that give PTX, which is routed to a cubin.
        Nvrtc(compilation: Compilation),
        /// Routed to a cubin. The driver's status for that is routed to a zero if it stands.
        Load(load: Load),
        /// The driver is given a cubin that warpas did not make.
        ForeignCubin,
    }
}

message! {
    /// NVIDIA's ptxas has been started.
    struct Invocation {
        program: Vec<u8>,
        arguments: Vec<Vec<u8>>,
    }
}

message! {
    struct StandIn {
        /// The program and its arguments.
        words: Vec<Vec<u8>>,
        /// To print after its output.
        trailer: String,
    }
}

message! {
    struct Outcome {
        code: u32,
        messages: Vec<u8>,
    }
}

message! {
    struct Compilation {
        /// That of NVRTC, such as `13.0`.
        release: String,
        options: Vec<Vec<u8>>,
    }
}

message! {
    /// The driver is given code that it would have to assemble.
    struct Load {
        image: Image,
        /// The compute capability of each GPU that it is for: 90 for 9.0.
        devices: Vec<u32>,
        /// That of the driver.
        release: String,
        options: Vec<JitOption>,
    }
}

message! {
    /// A `CUjit_option`.
    struct JitOption {
        name: u32,
        value: u32,
    }
}

message! {
    /// A launch that is about to be handed to the driver.
    struct Launch {
        kernel: String,
        /// A hash of the image that the kernel was loaded from, if the hooks saw that.
        image: Option<u64>,
        shape: Shape,
        /// Whether it goes into a graph instead of running.
        is_captured: bool,
    }
}

message! {
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    struct Shape {
        grid: [u32; 3],
        block: [u32; 3],
        cluster: Option<[u32; 3]>,
        shared_bytes: u32,
        cooperative: bool,
    }
}

message! {
    #[derive(Clone, Copy)]
    struct Extent {
        start: u64,
        size: u64,
    }
}

impl Extent {
    pub fn end(self) -> u64 {
        self.start.saturating_add(self.size)
    }

    pub fn contains(self, address: u64) -> bool {
        (self.start..self.end()).contains(&address)
    }
}

message! {
    /// A cubin, PTX or a fat binary.
    struct Image {
        bytes: Vec<u8>,
        /// Whether nvcc says that nvlink made it.
        is_linked: bool,
    }
}

message! {
    struct Context {
        /// 90 for compute capability 9.0.
        sm: u32,
        stack_bytes: u32,
    }
}

message! {
    /// The methods of `Program` give the answer to each.
    enum Request {
        Image,
        Synchronize,
        Parameters(layout: Vec<Extent>),
        Variables(names: Vec<String>),
        Allocations(addresses: Vec<u64>),
        Read(extent: Extent),
        Resume(interest: Interest),
    }
}

message! {
    /// Which further launches of a kernel the tool wants to hear of.
    #[derive(Clone, Copy, Default, PartialEq)]
    enum Interest {
        #[default]
        All,
        /// None that goes into a graph.
        Uncaptured,
        OtherShapes,
        None,
    }
}
