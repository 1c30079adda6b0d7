//! The placement rules, through the compiled component.
#![cfg(test)]

mod annotations;
mod claims;
mod hints;
mod holder;
mod location;
mod modes;
mod populators;
mod records;
mod waiting;
mod world;
