//! The pure function, asking the compiled guest. Whole stories are in testdata/scenarios/controller.
#![cfg(test)]

mod failures;
mod pin;
mod populated;
mod provision;
mod redirect;
mod reject;
mod release;
mod safety;
mod unfilled;
mod wake;
mod work_queue;
mod world;
