//! Tests of the `berth` command, in one binary because linking is slow.
#![cfg(test)]

mod audit;
mod doctor;
mod example;
mod explain;
mod files;
mod guests;
mod input;
mod manual;
mod mounts;
mod registry;
mod rehearsals;
mod simulate;
mod stuck;
mod subjects;
mod support;
mod without_data;
