//! Computes `y = 2x + y` on the GPU, with a kernel that was assembled at build time.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg, sys};
use cudarc::nvrtc::Ptx;

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: loads NVIDIA's driver library, if there is one.
    if !unsafe { sys::is_culib_present() } {
        return Err("the kernel is built in, but running it needs an NVIDIA driver".into());
    }
    let context = CudaContext::new(0)?;
    let (major, minor) = context.compute_capability()?;
    let (image, origin) = match kernels::SAXPY.cubin(major as u32, minor as u32) {
        Some(cubin) => (Ptx::from_binary(cubin.to_vec()), "a cubin from warpas"),
        None => (Ptx::from_src(kernels::SAXPY.ptx()), "PTX that the driver compiled"),
    };
    let saxpy = context.load_module(image)?.load_function("saxpy")?;

    let stream = context.default_stream();
    let (count, factor) = (1000u32, 2f32);
    let x = stream.clone_htod(&(0..count).map(|index| index as f32).collect::<Vec<_>>())?;
    let mut y = stream.clone_htod(&vec![0.5f32; count as usize])?;
    let mut launch = stream.launch_builder(&saxpy);
    launch.arg(&count).arg(&factor).arg(&x).arg(&mut y);
    // SAFETY: the arguments are the kernel's parameters, and both buffers have `count` elements.
    unsafe { launch.launch(LaunchConfig::for_num_elems(count)) }?;

    let y = stream.clone_dtoh(&y)?;
    assert!(y.iter().enumerate().all(|(index, &value)| value == factor * index as f32 + 0.5));
    println!("right: y[999] = {} on sm_{major}{minor}, by {origin}", y[999]);
    Ok(())
}
