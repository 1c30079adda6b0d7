//! The pure function, asking the compiled plugin. Whole stories are in testdata/scenarios/controller.
#![cfg(test)]

mod agenda;
mod failures;
mod pin;
mod populated;
mod provision;
mod redirect;
mod reject;
mod release;
mod safety;
mod wake;
mod world;
