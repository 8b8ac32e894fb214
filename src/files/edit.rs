//! Edits of one file.

use super::paths::LastLink;
use super::transaction::Transaction;
use super::{EditOptions, EditReport, Files};
use crate::model::{Code, Failure, Result};
use crate::policy::edit::{Occurrences, replace, rewrite_ranges};

impl Files {
    /// Replaces the one place in a file that holds `old`.
    pub fn replace(&self, path: &str, old: &str, new: &str, options: EditOptions) -> Result<EditReport> {
        self.replace_text(path, old, new, Occurrences::One, options)
    }

    /// Replaces every place in a file that holds `old`.
    pub fn replace_all(&self, path: &str, old: &str, new: &str, options: EditOptions) -> Result<EditReport> {
        self.replace_text(path, old, new, Occurrences::All, options)
    }

    /// Creates or overwrites a file. An existing one keeps its encoding, line endings and mode.
    pub fn write(&self, path: &str, content: &str, options: EditOptions) -> Result<EditReport> {
        let mut transaction = Transaction::new(self);
        let path = transaction.resolve(path, LastLink::Follow)?;
        if transaction
            .get(&path)?
            .is_some_and(|entry| entry.bytes().contains(&b'\n') || entry.bytes().iter().any(|byte| !byte.is_ascii()))
        {
            let content = content.strip_prefix('\u{FEFF}').unwrap_or(content);
            transaction.edit_text(&path, |text, _| Ok(rewrite_ranges(text, &[(0..text.len(), content.to_owned())])))?;
        } else {
            transaction.report.warnings.extend(self.misplaced(&path));
            transaction.put_bytes(&path, crate::protocols::text::to_bytes(content))?;
        }
        transaction.commit(options)
    }

    fn replace_text(
        &self,
        path: &str,
        old: &str,
        new: &str,
        occurrences: Occurrences,
        options: EditOptions,
    ) -> Result<EditReport> {
        if old == new {
            return Err(Failure::new(Code::InvalidInput, "the old and the new text are the same")
                .hint("Give the text as it should become."));
        }
        let mut transaction = Transaction::new(self);
        let path = transaction.resolve(path, LastLink::Follow)?;
        let mut matches = None;
        transaction.edit_text(&path, |text, _| {
            let (text, places) = replace(text, old, new, occurrences)?;
            matches = Some(places);
            Ok(text)
        })?;
        transaction.report.matches = matches;
        transaction.commit(options)
    }
}
