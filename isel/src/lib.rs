//! Internal to warpas, with no stable interface: instruction selection and convergence.
