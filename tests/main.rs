//! Drives the real binary and the library against real git and a scripted HTTP engine.

mod bad_input;
mod demo;
mod engine_limits;
mod layers;
mod library;
mod plans;
mod support;
mod tasks;
mod tracing;
