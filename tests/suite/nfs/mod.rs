//! The nfs module, through the binary.
