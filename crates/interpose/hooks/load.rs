//! Loads code into the driver: warpas's cubin in place of PTX or, for a recording, what the program gave.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use crate::Pointers;
use crate::driver::{self, Handle, SUCCESS, Status, call};
use crate::image::{self, Need};
use crate::kernels::{self, Owner, Source};
use crate::protocol::{Event, Image, JitOption, Load, Role, Route};
use crate::tool::{self, Tool};

const INVALID_PTX: Status = 218;
/// `CU_LIBRARY_BINARY_IS_PRESERVED`
const IMAGE_IS_PRESERVED: c_int = 1;

#[derive(Clone, Copy)]
pub enum Origin {
    File(*const c_char),
    Memory(*const c_void),
}

/// A count of options, their names and their values.
#[derive(Clone, Copy)]
pub struct Options(pub u32, pub *mut c_int, pub Pointers);

impl Options {
    pub const NONE: Self = Self(0, std::ptr::null_mut(), std::ptr::null_mut());

    unsafe fn pairs(self) -> impl Iterator<Item = (c_int, usize)> {
        let count = if self.1.is_null() || self.2.is_null() { 0 } else { self.0 as usize };
        // SAFETY: the program gives as many as it says.
        (0..count).map(move |at| unsafe { (*self.1.add(at), *self.2.add(at) as usize) })
    }
}

pub unsafe fn module(
    module: *mut Handle,
    origin: Origin,
    jit: Options,
    original: &dyn Fn() -> Status,
) -> Status {
    // SAFETY: the program passes what the driver takes, and the driver copies the cubin.
    unsafe {
        if tool::role() == Role::Record {
            return watch(original(), || Owner::Module(*module), origin, false);
        }
        let Options(count, names, values) = jit;
        let load = |cubin: Vec<u8>| call!(cuModuleLoadDataEx(module => _, cubin.as_ptr() => _, count => _, names => _, values => _));
        replace(origin, jit, || Vec::from_iter(driver::current_sm()), load)
            .map_or(INVALID_PTX, |status| status.unwrap_or_else(original))
    }
}

pub unsafe fn library(
    library: *mut Handle,
    origin: Origin,
    [jit, own]: [Options; 2],
    original: &dyn Fn() -> Status,
) -> Status {
    // SAFETY: the program passes what the driver takes, and the cubin stays if the program has promised that.
    unsafe {
        let stays = own.pairs().any(|(name, value)| name == IMAGE_IS_PRESERVED && value != 0);
        if tool::role() == Role::Record {
            return watch(original(), || Owner::Library(*library), origin, stays);
        }
        let load = |cubin: Vec<u8>| {
            let start = if stays { cubin.clone().leak().as_ptr() } else { cubin.as_ptr() };
            call!(cuLibraryLoadData(
                library => _, start => _, jit.1 => _, jit.2 => _, jit.0 => _, own.1 => _, own.2 => _, own.0 => _
            ))
        };
        let devices = || (0..).map_while(|device| driver::sm_of(device).ok()).collect();
        replace(origin, jit, devices, load).map_or(INVALID_PTX, |status| status.unwrap_or_else(original))
    }
}

unsafe fn watch(status: Status, owner: impl FnOnce() -> Owner, origin: Origin, stays: bool) -> Status {
    if status == SUCCESS {
        // SAFETY: the driver has taken the image.
        let source = unsafe {
            match origin {
                Origin::File(path) => read(path).map(Source::from_file),
                Origin::Memory(start) => Some(Source::from_memory(start, stays)),
            }
        };
        kernels::loaded(owner(), source);
    }
    status
}

unsafe fn read(path: *const c_char) -> Option<Vec<u8>> {
    // SAFETY: the program passes a C string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    std::fs::read(OsStr::from_bytes(path.to_bytes())).ok()
}

/// `devices` gives the compute capabilities that the code is for.
unsafe fn replace(
    origin: Origin,
    jit: Options,
    devices: impl FnOnce() -> Vec<u32>,
    load: impl FnOnce(Vec<u8>) -> Status,
) -> Route<Status> {
    let file;
    // SAFETY: the program passes what the driver takes.
    let (bytes, is_linked) = unsafe {
        match origin {
            Origin::Memory(start) if start.is_null() => return Ok(None),
            Origin::Memory(start) => image::bytes_at(start),
            Origin::File(path) => {
                file = read(path).unwrap_or_default();
                (&file[..], false)
            }
        }
    };
    let devices = devices();
    match devices.iter().map(|&sm| image::need(bytes, sm)).max() {
        Some(Need::Assembler) => {}
        Some(Need::NothingButForeign) => return Tool::ask::<u8>(&Event::ForeignCubin).map(|_| None),
        Some(Need::Nothing) | None => return Ok(None),
    }
    let mut version: c_int = 0;
    // SAFETY: the driver writes only the result, and the program gives as many options as it says.
    let options = unsafe {
        call!(cuDriverGetVersion(&raw mut version => _));
        jit.pairs().map(|(name, value)| JitOption { name: name as u32, value: value as u32 }).collect()
    };
    let release = format!("{}.{}", version / 1000, version % 1000 / 10);
    let event =
        Event::Load(Load { image: Image { bytes: bytes.into(), is_linked }, devices, release, options });
    let Some((cubin, mut tool)) = Tool::ask(&event)? else { return Ok(None) };
    let status = load(cubin);
    Ok(tool.follow_up::<u8>(&(status as u32))?.map(|_| status))
}
