//! Follows each handle of a kernel back to its name and to the image that it was loaded from.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ffi::{CStr, c_char, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::driver::{Handle, SUCCESS, call};
use crate::protocol::{Image, Interest, Shape};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Module(Handle),
    Library(Handle),
}

pub struct Source {
    bytes: Cow<'static, [u8]>,
    is_linked: bool,
    hash: OnceLock<u64>,
}

pub struct Kernel {
    pub name: String,
    pub owner: Option<Owner>,
    pub source: Option<Arc<Source>>,
    filter: Mutex<Filter>,
}

/// The launches that the tool does not want to hear of.
#[derive(Default)]
struct Filter {
    all: bool,
    captured: bool,
    shapes: HashSet<Shape>,
}

struct Registry {
    /// Each with its library, if it is the module of one.
    sources: BTreeMap<Owner, (Owner, Arc<Source>)>,
    kernels: BTreeMap<Handle, Arc<Kernel>>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> =
        Mutex::new(Registry { sources: BTreeMap::new(), kernels: BTreeMap::new() });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Source {
    /// Copies the image, unless the program has promised that it `stays` for as long as it is loaded.
    pub unsafe fn from_memory(start: *const c_void, stays: bool) -> Self {
        // SAFETY: the driver has taken the image.
        let (bytes, is_linked) = unsafe { crate::image::bytes_at(start) };
        Self {
            bytes: if stays { bytes.into() } else { bytes.to_vec().into() },
            is_linked,
            hash: OnceLock::new(),
        }
    }

    pub fn from_file(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), is_linked: false, hash: OnceLock::new() }
    }

    /// The same in every process.
    pub fn hash(&self) -> u64 {
        *self.hash.get_or_init(|| BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.bytes))
    }

    pub fn image(&self) -> Image {
        Image { bytes: self.bytes.to_vec(), is_linked: self.is_linked }
    }
}

impl Kernel {
    /// `is_captured` is asked only if it matters.
    pub fn is_wanted(&self, shape: Shape, is_captured: impl FnOnce() -> bool) -> bool {
        let filter = self.filter.lock().unwrap_or_else(PoisonError::into_inner);
        !(filter.all || filter.shapes.contains(&shape) || (filter.captured && is_captured()))
    }

    pub fn narrow(&self, interest: Interest, shape: Shape) {
        let mut filter = self.filter.lock().unwrap_or_else(PoisonError::into_inner);
        filter.all |= interest == Interest::None;
        filter.captured |= interest == Interest::Uncaptured;
        filter.shapes.extend((interest == Interest::OtherShapes).then_some(shape));
    }
}

pub fn loaded(owner: Owner, source: Option<Source>) {
    // A handle can come back without an unload, once its context has been destroyed.
    if registry().sources.contains_key(&owner) {
        unloaded(owner);
    }
    registry().sources.extend(source.map(|source| (owner, (owner, source.into()))));
}

pub fn unloaded(owner: Owner) {
    let mut registry = registry();
    registry.sources.retain(|&key, &mut (library, _)| key != owner && library != owner);
    registry.kernels.retain(|_, kernel| kernel.owner != Some(owner));
}

pub fn module_of(library: Handle, module: Handle) {
    let sources = &mut registry().sources;
    let known = sources.get(&Owner::Library(library)).cloned();
    sources.extend(known.map(|known| (Owner::Module(module), known)));
}

pub fn function_of(kernel: Handle, function: Handle) {
    let kernels = &mut registry().kernels;
    let known = kernels.get(&kernel).cloned();
    kernels.extend(known.map(|known| (function, known)));
}

pub fn found(handle: Handle, owner: Owner, name: &CStr) {
    let (mut registry, name) = (registry(), name.to_string_lossy());
    let (owner, source) =
        registry.sources.get(&owner).map_or((owner, None), |(owner, source)| (*owner, Some(source.clone())));
    if !registry.kernels.get(&handle).is_some_and(|known| known.owner == Some(owner) && known.name == name) {
        let kernel = Kernel { name: name.into(), owner: Some(owner), source, filter: Mutex::default() };
        registry.kernels.insert(handle, kernel.into());
    }
}

/// The driver is asked about a handle that came by a way with no hook, such as an enumeration.
pub fn kernel(handle: Handle) -> Arc<Kernel> {
    if let Some(known) = registry().kernels.get(&handle) {
        return known.clone();
    }
    let (mut name, mut owner): (*const c_char, Handle) = (c"a kernel of unknown name".as_ptr(), 0);
    // SAFETY: these are the arguments of those functions, which refuse a handle of the other kind.
    unsafe {
        if call!(cuFuncGetName(&raw mut name => _, handle => _)) == SUCCESS
            && call!(cuFuncGetModule(&raw mut owner => _, handle => _)) == SUCCESS
        {
            found(handle, Owner::Module(owner), CStr::from_ptr(name));
        } else if call!(cuKernelGetName(&raw mut name => _, handle => _)) == SUCCESS
            && call!(cuKernelGetLibrary(&raw mut owner => _, handle => _)) == SUCCESS
        {
            found(handle, Owner::Library(owner), CStr::from_ptr(name));
        }
    }
    // SAFETY: the name is ours or the driver's.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into();
    let unknown = || Kernel { name, owner: None, source: None, filter: Mutex::default() }.into();
    registry().kernels.entry(handle).or_insert_with(unknown).clone()
}
