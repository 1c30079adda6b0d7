//! Whole cycles, on small clusters.
#![cfg(test)]

mod guest;
mod stock;
mod support;
