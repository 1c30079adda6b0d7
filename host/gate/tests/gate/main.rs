//! The gate's decisions, through the compiled component.
#![cfg(test)]

mod admission;
mod affinity;
mod agreement;
mod copies;
mod work_queue;
mod world;
