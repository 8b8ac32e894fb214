//! What a platform adds to brant: tools, hooks, its own way to the model, and tenants.

mod clients;
mod hooks;
mod platform;
mod results;
mod tenants;
mod tools;
