//! Drives the real binary and the library against real git and a scripted HTTP engine.

mod bad_input;
mod containment;
mod daemon;
mod declared;
mod demo;
mod edit_properties;
mod edits;
mod engine_faults;
mod engine_limits;
mod evolve;
mod extensions;
mod landing;
mod layers;
mod library;
mod mcp;
mod model_faults;
mod plans;
mod real_builds;
mod recovery;
mod repositories;
mod sandbox;
mod sessions;
mod support;
mod tasks;
mod tracing;
