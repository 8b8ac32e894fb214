//! Drives the real binary and the library against real git and a scripted HTTP engine.

mod bad_input;
mod containment;
mod demo;
mod edit_properties;
mod edits;
mod engine_limits;
mod layers;
mod library;
mod plans;
mod real_builds;
mod repositories;
mod sandbox;
mod sessions;
mod support;
mod tasks;
mod tracing;
