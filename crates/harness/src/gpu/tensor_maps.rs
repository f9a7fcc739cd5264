//! Tensor maps for im2col, which only the driver can make.

use anyhow::Result;
use cudarc::driver::sys;

use super::memory::Allocation;

/// A map of `u32` elements whose box is four pixels of eight channels. Its first eight bytes are for the caller
/// to replace with the tensor's address.
pub fn im2col(sizes: &[u64], strides: &[u64]) -> Result<Vec<u8>> {
    let (placeholder, corner, steps) = (Allocation::new(0)?, [0; 3], [1; 5]);
    let mut map = sys::CUtensorMap { opaque: [0; 16] };
    // SAFETY: the driver writes only the map, and each list is as long as the rank needs.
    unsafe {
        sys::cuTensorMapEncodeIm2col(
            &mut map,
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
            sizes.len().min(strides.len() + 1).min(steps.len()) as u32,
            placeholder.address() as *mut _,
            sizes.as_ptr(),
            strides.as_ptr(),
            corner.as_ptr(),
            corner.as_ptr(),
            8,
            4,
            steps.as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        .result()?;
    }
    Ok(map.opaque.map(u64::to_le_bytes).concat())
}
