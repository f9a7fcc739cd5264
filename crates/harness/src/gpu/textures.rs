//! One texture and one surface of every shape, filled with the same numbers each time.

use std::ffi::CStr;
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use anyhow::Result;
use cudarc::driver::sys;

use super::Module;

/// The PTX name of each shape, its extent in texels of four `f32`, and its flags.
pub const SHAPES: [(&str, [usize; 3], u32); 8] = [
    ("1d", [4096, 0, 0], 0),
    ("2d", [128, 32, 0], 0),
    ("3d", [128, 32, 4], 0),
    ("a1d", [128, 0, 32], sys::CUDA_ARRAY3D_LAYERED),
    ("a2d", [128, 32, 4], sys::CUDA_ARRAY3D_LAYERED),
    ("cube", [16, 16, 6], sys::CUDA_ARRAY3D_CUBEMAP),
    ("acube", [16, 16, 12], sys::CUDA_ARRAY3D_CUBEMAP | sys::CUDA_ARRAY3D_LAYERED),
    ("other", [64, 16, 0], 0),
];
const LEVELS: u32 = 3;
const CHANNELS: usize = 4;

#[derive(Default)]
pub struct Textures {
    arrays: Vec<sys::CUmipmappedArray>,
    /// For each of [`SHAPES`], its texture and its surface.
    pub handles: Vec<[u64; 2]>,
}

impl Textures {
    /// Also binds the module's `bound_texture` and `bound_surface`, if it uses them, to the 2D array.
    pub fn new(module: &Module) -> Result<Self> {
        let (mut textures, mut random) = (Self::default(), fastrand::Rng::with_seed(0));
        for (name, extent, flags) in SHAPES {
            let description = sys::CUDA_ARRAY3D_DESCRIPTOR {
                Width: extent[0],
                Height: extent[1],
                Depth: extent[2],
                Format: sys::CUarray_format::CU_AD_FORMAT_FLOAT,
                NumChannels: CHANNELS as u32,
                Flags: flags | sys::CUDA_ARRAY3D_SURFACE_LDST,
            };
            let (mut array, mut level_array) = (null_mut(), null_mut());
            // SAFETY: the driver writes only the handles that it is given the addresses of.
            unsafe { sys::cuMipmappedArrayCreate(&mut array, &description, LEVELS).result()? };
            textures.arrays.push(array);
            for level in (0..LEVELS).rev() {
                let [width, height, depth] = extent.map(|size| (size >> level).max(1));
                // SAFETY: as above.
                unsafe { sys::cuMipmappedArrayGetLevel(&mut level_array, array, level).result()? };
                fill(level_array, [width, height, if flags == 0 { depth } else { extent[2] }], &mut random)?;
            }
            textures.handles.push(objects(array, level_array)?);
            if name == "2d" {
                bind(module, level_array)?;
            }
        }
        Ok(textures)
    }
}

fn fill(array: sys::CUarray, [width, height, depth]: [usize; 3], random: &mut fastrand::Rng) -> Result<()> {
    let texels: Vec<f32> = (0..width * height * depth * CHANNELS).map(|_| random.f32()).collect();
    let row_bytes = width * CHANNELS * size_of::<f32>();
    let mut copy = std::mem::MaybeUninit::<sys::CUDA_MEMCPY3D>::zeroed();
    let fields = copy.as_mut_ptr();
    // SAFETY: zero is valid for every field that is not set, and `texels` has the extent that is copied.
    unsafe {
        (*fields).srcMemoryType = sys::CUmemorytype::CU_MEMORYTYPE_HOST;
        (*fields).dstMemoryType = sys::CUmemorytype::CU_MEMORYTYPE_ARRAY;
        ((*fields).srcHost, (*fields).dstArray) = (texels.as_ptr().cast(), array);
        ((*fields).srcPitch, (*fields).srcHeight) = (row_bytes, height);
        ((*fields).WidthInBytes, (*fields).Height, (*fields).Depth) = (row_bytes, height, depth);
        Ok(sys::cuMemcpy3D_v2(fields).result()?)
    }
}

fn objects(array: sys::CUmipmappedArray, base_level: sys::CUarray) -> Result<[u64; 2]> {
    let (mut texture, mut surface) = (0, 0);
    // SAFETY: all zeros is a valid description of either kind, and both arrays exist.
    unsafe {
        let mut sampling: sys::CUDA_TEXTURE_DESC = zeroed();
        sampling.filterMode = sys::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
        sampling.mipmapFilterMode = sys::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
        (sampling.flags, sampling.maxMipmapLevelClamp) = (sys::CU_TRSF_NORMALIZED_COORDINATES, LEVELS as f32);
        let mut resource: sys::CUDA_RESOURCE_DESC = zeroed();
        resource.res.array.hArray = base_level;
        sys::cuSurfObjectCreate(&mut surface, &resource).result()?;
        resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
        resource.res.mipmap.hMipmappedArray = array;
        sys::cuTexObjectCreate(&mut texture, &resource, &sampling, null()).result()?;
    }
    Ok([texture, surface])
}

fn bind(module: &Module, array: sys::CUarray) -> Result<()> {
    const NAMES: [&CStr; 2] = [c"bound_texture", c"bound_surface"];
    let (mut texture, mut surface) = (null_mut(), null_mut());
    // SAFETY: the module is loaded and the array exists.
    unsafe {
        if sys::cuModuleGetTexRef(&mut texture, module.handle, NAMES[0].as_ptr()).result().is_ok() {
            sys::cuTexRefSetArray(texture, array, sys::CU_TRSA_OVERRIDE_FORMAT).result()?;
        }
        if sys::cuModuleGetSurfRef(&mut surface, module.handle, NAMES[1].as_ptr()).result().is_ok() {
            sys::cuSurfRefSetArray(surface, array, 0).result()?;
        }
    }
    Ok(())
}

impl Drop for Textures {
    fn drop(&mut self) {
        // SAFETY: no kernel is running, and nothing uses these handles afterwards.
        unsafe {
            for &[texture, surface] in &self.handles {
                sys::cuTexObjectDestroy(texture);
                sys::cuSurfObjectDestroy(surface);
            }
            for &array in &self.arrays {
                sys::cuMipmappedArrayDestroy(array);
            }
        }
    }
}
