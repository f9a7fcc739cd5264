//! Assembles PTX into cubins for NVIDIA GPUs, with no CUDA toolkit.
