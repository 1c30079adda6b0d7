//! The gate's decisions, through the compiled component.
#![cfg(test)]

mod admission;
mod affinity;
mod agreement;
mod copies;
mod labels;
mod work_queue;
mod world;
