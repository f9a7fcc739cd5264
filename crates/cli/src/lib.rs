//! The warpas and warpas-tools programs: a replacement for ptxas, and tools for cubins.
