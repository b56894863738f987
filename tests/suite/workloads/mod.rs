//! The workloads module, through the binary.
