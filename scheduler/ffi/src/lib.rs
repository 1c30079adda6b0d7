//! The runtime behind the C interface in `berth.h`, which documents every function.
//!
//! Each `unsafe` function asks the same of its caller: bytes are readable for the whole call, and
//! a handle or buffer came from this library, is of the stated kind and has not been freed.

#![expect(unsafe_code, reason = "a C interface passes raw pointers")]

mod abi;
mod cluster;
mod guest;
mod hooks;
mod list;
mod log;
