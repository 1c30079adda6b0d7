//! Tests of the `berth` command, in one binary because linking is slow.
#![cfg(test)]

mod explain;
mod input;
mod manual;
mod registry;
mod simulate;
mod support;
