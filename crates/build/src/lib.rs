//! Assembles PTX into cubins from build.rs, with no CUDA toolkit.
