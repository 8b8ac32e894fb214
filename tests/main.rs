//! Drives the real binary and the library against real git and a scripted HTTP engine.

mod applying;
mod bad_input;
mod chat;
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
#[cfg(feature = "nats")]
mod fleet;
mod imports;
mod landing;
mod layers;
mod library;
mod mcp;
mod model_faults;
mod page;
mod plans;
mod promises;
mod real_builds;
mod recovery;
mod released;
mod repositories;
mod sandbox;
mod sessions;
mod setup;
mod support;
mod tasks;
mod tracing;
