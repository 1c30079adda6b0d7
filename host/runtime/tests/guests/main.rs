//! The runtime, with real and misbehaving guests.
#![cfg(test)]

mod batches;
mod faults;
mod loading;
