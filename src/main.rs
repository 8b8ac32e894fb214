//! The `brant` command. It is built on the library's public API alone.

#![deny(unsafe_code)]

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
