//! The pure function, asking the compiled plugin. Whole stories are in testdata/scenarios/controller.
#![cfg(test)]

mod agenda;
mod pin;
mod reject;
mod release;
mod safety;
mod world;
