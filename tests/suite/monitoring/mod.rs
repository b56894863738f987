//! The monitoring module, through the binary.
