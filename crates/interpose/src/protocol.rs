//! What the hooks and the tool say. A connection carries one [`Event`], then requests with their answers.

use crate::wire::{Wire, message};

/// The files beside the hooks: where the tool listens, and a link to the real driver.
pub const SOCKET: &str = "socket";
pub const DRIVER: &str = "driver";

message! {
    enum Event {
        Launch(launch: Launch),
        /// The first launch of a graph in a process.
        Graph,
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
