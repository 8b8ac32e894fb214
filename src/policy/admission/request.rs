//! What admission is told of each request.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use crate::model::Usage;

/// A conversation's place in line. Lower is older.
pub type SeatId = u64;

/// What a conversation says of its next request.
#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub tokens: u64,
    /// The start that it shares with the others, which the cache holds once.
    pub head_tokens: u64,
    pub window_tokens: u64,
    /// Tenants take turns, and get equal room.
    pub tenant: u64,
}

/// What became of a request.
#[derive(Clone, Copy, Debug)]
pub struct Served {
    pub usage: Usage,
    pub first_token: Duration,
    /// From the first token to the last.
    pub writing: Duration,
    /// What the reply sends its worker to do.
    pub errand: Errand,
}

/// What keeps a conversation away from its engine.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Errand {
    /// The tools and programs, such as `bash` and `cargo test`. Paths, numbers and flags don't change it.
    pub(super) kind: u64,
    /// Its first command in full, such as `cargo test -p parser`. What follows tends only to trim the output.
    pub(super) command: Option<u64>,
}

impl Errand {
    pub fn of(tools: &[&str], scripts: &[String]) -> Self {
        let commands = scripts.iter().flat_map(|script| script.split([';', '&', '|', '\n']).map(str::trim));
        let commands: Vec<_> = commands.filter(|command| !command.is_empty() && !command.starts_with("cd ")).collect();
        let is_name = |word: &&str| word.chars().all(|letter| letter.is_ascii_alphabetic());
        let programs =
            commands.iter().map(|it| it.split_whitespace()).map(|mut it| (it.next(), it.next().filter(is_name)));
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Self {
            kind: hasher.hash_one((tools, Vec::from_iter(programs))),
            command: commands.first().map(|command| hasher.hash_one(command)),
        }
    }
}
