//! What every command is given, and how it ends.

use std::io::Read;
use std::path::{Path, PathBuf};

use brant::{Code, Config, Failure, Orchestrator, Result};

use super::output::Output;

/// Above the largest input that any command takes, so that the command can refuse it by name.
const MAX_INPUT_BYTES: u64 = (64 << 20) + 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Success = 0,
    Unsuccessful = 1,
    BadInput = 2,
    Interrupted = 130,
}

pub struct Context {
    pub dir: PathBuf,
    pub out: Output,
}

impl Context {
    pub fn config(&self) -> Result<Config> {
        Config::load(&self.dir)
    }

    pub fn absolute_dir(&self) -> Result<PathBuf> {
        self.dir
            .canonicalize()
            .map_err(|error| Failure::new(Code::NotFound, format!("{}: {error}", self.dir.display())))
    }

    pub async fn orchestrator(&self) -> Result<Orchestrator> {
        Orchestrator::start(self.config()?).await
    }

    /// A file that the user named, from where `-C` says that they are. `-` is stdin.
    pub fn read(&self, file: &Path) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = match file == Path::new("-") {
            true => std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes),
            false => std::fs::File::open(self.dir.join(file))
                .and_then(|file| file.take(MAX_INPUT_BYTES).read_to_end(&mut bytes)),
        };
        read.map(|_| bytes)
            .map_err(|error| Failure::new(Code::NotFound, format!("{} can't be read: {error}", file.display())))
    }

    pub fn read_text(&self, file: &Path) -> Result<String> {
        let not_text =
            || Failure::new(Code::InvalidInput, format!("{} is not text", file.display())).hint("Save it as UTF-8.");
        brant::decode_document(&self.read(file)?).ok_or_else(not_text)
    }
}
