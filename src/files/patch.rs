//! Applies a parsed patch.

use super::entry::LINK_MODE;
use super::paths::LastLink;
use super::transaction::Transaction;
use super::{EditOptions, EditReport, Entry, Files};
use crate::model::{Code, Failure, Result};
use crate::policy::edit::{apply_hunks, apply_verbatim, replace_block};
use crate::protocols::patch::{self, Block, FileDiff, Hunk, Operation, Relation};
use crate::protocols::text::{self, Encoding};

impl Files {
    /// Applies a patch: SEARCH/REPLACE, Codex's format or a unified diff.
    pub fn apply_patch(&self, patch: impl AsRef<[u8]>, options: EditOptions) -> Result<EditReport> {
        let mut transaction = Transaction::new(self);
        transaction.is_encoded = std::str::from_utf8(patch.as_ref()).is_err() && !text::is_utf16(patch.as_ref());
        for operation in patch::parse(patch.as_ref())? {
            transaction.apply(operation)?;
        }
        transaction.commit(options)
    }
}

impl Transaction<'_> {
    fn apply(&mut self, operation: Operation) -> Result<()> {
        match operation {
            Operation::Create { path, content } => {
                let path = self.resolve(&path, LastLink::Keep)?;
                self.require_absent(&path)?;
                self.put_bytes(&path, text::to_bytes(&content))
            }
            Operation::Delete { path } => {
                let path = self.resolve(&path, LastLink::Keep)?;
                self.existing(&path)?;
                self.put(&path, None)
            }
            Operation::Rename { from, to } => {
                self.rename(&self.resolve(&from, LastLink::Keep)?, &self.resolve(&to, LastLink::Keep)?)
            }
            Operation::Replace { path, blocks } => self
                .edit_text(&self.resolve(&path, LastLink::Follow)?, |text, encoding| {
                    replace_blocks(text, encoding, &blocks)
                }),
            Operation::Hunks { path, hunks } => self.apply_tolerantly(&self.resolve(&path, LastLink::Follow)?, hunks),
            Operation::Diff(diff) => self.apply_diff(diff),
        }
    }

    fn apply_diff(&mut self, diff: FileDiff) -> Result<()> {
        let path = self.prepare(&diff)?;
        let has_content = diff.binary.is_some() || !diff.hunks.is_empty();
        let old = self.existing(&path)?.bytes();
        if let Some(binary) = &diff.binary {
            let bytes = binary.apply(old).map_err(|failure| failure.at(&path))?;
            self.put_bytes(&path, bytes)?;
        } else if let Some(bytes) = verbatim(old, &diff.hunks) {
            self.put_bytes(&path, bytes)?;
        } else {
            self.apply_tolerantly(&path, diff.hunks)?;
        }
        let entry = self.existing(&path)?;
        if diff.new.is_none() {
            if text::decode(entry.bytes()).is_none_or(|(text, _)| !text.is_empty()) && has_content {
                let failure = Failure::new(Code::NoMatch, format!("{path} holds more than the diff that deletes it"));
                return Err(failure.hint("Read the file again, or delete it with `*** Delete File:`."));
            }
            return self.put(&path, None);
        }
        let Some(git_mode) = diff.mode else { return Ok(()) };
        let entry = entry.with_git_mode(git_mode);
        self.put(&path, Some(entry))
    }

    /// Creates, moves or finds the file that a diff's hunks apply to.
    fn prepare(&mut self, diff: &FileDiff) -> Result<String> {
        let own = |transaction: &Self, path: &str| transaction.resolve(path, LastLink::Keep);
        let last_link = if diff.mode == Some(LINK_MODE) { LastLink::Keep } else { LastLink::Follow };
        match (&diff.old, &diff.new, diff.relation) {
            (None, None, _) => Err(Failure::new(Code::InvalidPatch, "a diff names no file")),
            (Some(path), None, _) => own(self, path),
            (None, Some(path), _) => {
                let path = own(self, path)?;
                self.require_absent(&path)?;
                self.put_bytes(&path, Vec::new()).map(|()| path)
            }
            (Some(from), Some(to), Relation::Renamed | Relation::Copied) => {
                let (from, to) = (own(self, from)?, own(self, to)?);
                if diff.relation == Relation::Copied { self.copy(&from, &to) } else { self.rename(&from, &to) }
                    .map(|()| to)
            }
            (Some(old), Some(new), Relation::Same | Relation::Compared) => {
                // `diff -ru old new` is for inside such a tree; `diff -u file.orig file` is for the file.
                let shared =
                    old.split_once('/').zip(new.split_once('/')).filter(|(old, new)| old.1 == new.1 && old.0 != new.0);
                let names: Vec<&str> =
                    shared.map(|(_, (_, inside))| inside).into_iter().chain([new.as_str(), old]).collect();
                for name in &names {
                    if let Ok(path) = self.resolve(name, last_link)
                        && self.get(&path)?.is_some()
                        && self.fits(&path, diff, &names)?
                    {
                        return Ok(path);
                    }
                }
                let path = self.resolve(names[0], last_link)?;
                // Models write a new file as an insertion at the top, without /dev/null.
                if matches!(&diff.hunks[..], [hunk] if hunk.start == Some(0) && hunk.old_lines().next().is_none()) {
                    self.put_bytes(&path, Vec::new())?;
                }
                Ok(path)
            }
        }
    }

    /// False for the new side of `diff -u old new` while the old side is there to be patched.
    fn fits(&mut self, path: &str, diff: &FileDiff, names: &[&str]) -> Result<bool> {
        let applies = |entry: Option<&Entry>| entry.is_some_and(|entry| verbatim(entry.bytes(), &diff.hunks).is_some());
        let old = names.last().and_then(|old| self.resolve(old, LastLink::Follow).ok()).filter(|old| old != path);
        let Some(old) = old else { return Ok(true) };
        Ok(applies(self.get(path)?) || !applies(self.get(&old)?))
    }

    fn apply_tolerantly(&mut self, path: &str, mut hunks: Vec<Hunk>) -> Result<()> {
        self.edit_text(path, |text, encoding| {
            for line in hunks.iter_mut().flat_map(|hunk| &mut hunk.lines) {
                line.text = as_decoded(&line.text, encoding);
            }
            apply_hunks(text, &hunks)
        })
    }
}

fn verbatim(old: &[u8], hunks: &[Hunk]) -> Option<Vec<u8>> {
    let new = text::to_bytes(&apply_verbatim(&text::from_bytes(old), hunks)?);
    // UTF-8 from a model doesn't belong in a Latin-1 file, unless the diff converts all of it.
    let is_latin = |bytes| matches!(text::decode(bytes), Some((_, Encoding::Windows1252)));
    let has_utf8 = |line: &str| !line.is_ascii() && std::str::from_utf8(&text::to_bytes(line)).is_ok();
    let mixes = hunks.iter().flat_map(Hunk::new_lines).any(has_utf8)
        && !hunks.iter().flat_map(Hunk::old_lines).any(has_utf8)
        && is_latin(old)
        && std::str::from_utf8(&new).is_err();
    (!mixes).then_some(new)
}

/// A patch may quote a file's raw bytes, BOM and all. This reads them as the file was read.
fn as_decoded(quoted: &str, encoding: Encoding) -> String {
    let bytes = text::to_bytes(quoted);
    match encoding {
        Encoding::Windows1252 if std::str::from_utf8(&bytes).is_err() => {
            encoding_rs::WINDOWS_1252.decode_without_bom_handling(&bytes).0.into_owned()
        }
        Encoding::Utf8Bom => quoted.trim_start_matches('\u{FEFF}').to_owned(),
        _ => quoted.to_owned(),
    }
}

fn replace_blocks(text: &str, encoding: Encoding, blocks: &[Block]) -> Result<String> {
    blocks.iter().enumerate().try_fold(text.to_owned(), |text, (nth, block)| {
        let block = Block {
            search: as_decoded(&block.search, encoding),
            replace: block.replace.as_ref().map(|new| as_decoded(new, encoding)),
        };
        replace_block(&text, &block)
            .map_err(|failure| if blocks.len() > 1 { failure.at(format!("block {}", nth + 1)) } else { failure })
    })
}
