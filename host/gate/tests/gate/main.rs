//! The gate's decisions, through the compiled component.
#![cfg(test)]

mod admission;
mod affinity;
mod work_queue;
mod world;
