//! A task's latest logs, on their way to another machine.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{Code, OrFail, Result};
use crate::protocols::text::head_and_tail;

const MOST_LOGS: usize = 8;
const MOST_BYTES: usize = 256 << 10;

#[derive(Deserialize, Serialize)]
pub struct Logs {
    folder: String,
    /// Each name, with its text.
    files: Vec<(String, String)>,
}

impl Logs {
    pub fn latest(folder: &Path) -> Self {
        let mut logs: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().collect();
        logs.sort_by_cached_key(|log| log.metadata().and_then(|about| about.modified()).ok());
        let read = |log: &std::fs::DirEntry| {
            let text = String::from_utf8_lossy(&std::fs::read(log.path()).ok()?).into_owned();
            Some((log.file_name().into_string().ok()?, head_and_tail(&text, MOST_BYTES).into_owned()))
        };
        let files = logs[logs.len().saturating_sub(MOST_LOGS)..].iter().filter_map(read).collect();
        Self { folder: folder.to_string_lossy().into_owned(), files }
    }

    /// Writes them, and makes the paths in `mention` lead there.
    pub fn move_to(&self, folder: &Path, mention: Option<&mut String>) -> Result<()> {
        for (name, text) in &self.files {
            let Some(name) = Path::new(name).file_name() else { continue };
            std::fs::create_dir_all(folder)
                .and_then(|()| std::fs::write(folder.join(name), text))
                .or_fail(Code::Io, folder.display())?;
        }
        mention.into_iter().for_each(|text| *text = text.replace(&self.folder, &folder.to_string_lossy()));
        Ok(())
    }
}
