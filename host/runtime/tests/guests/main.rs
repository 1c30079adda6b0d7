//! The runtime, with real and misbehaving guests.
#![cfg(test)]

mod faults;
mod loading;
