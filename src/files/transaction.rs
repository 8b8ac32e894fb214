//! Changes that are gathered in memory, checked together, and then written together.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::Duration;

use cap_std::fs::PermissionsExt;
use rayon::prelude::*;

use super::install::Swap;
use super::near_names::Listings;
use super::paths::{LastLink, io_failure, is_absent, join, not_found, not_text, os_path, path_text, too_large};
use super::{Change, EditOptions, EditReport, Entry, FileChange, Files, MAX_FILE_BYTES};
use crate::ast::{self, Gate};
use crate::model::{Code, Failure, Result};
use crate::policy::edit::slips;
use crate::protocols::text::{self, Encoding};

pub struct Transaction<'a> {
    pub files: &'a Files,
    staged: BTreeMap<String, Staged>,
    pub report: EditReport,
    /// Its new text is quoted in the files' own bytes, so no encoding has to be guessed for it.
    pub is_encoded: bool,
    /// Raised at the end, unless the edit is forced.
    doubt: Option<Failure>,
}

struct Staged {
    before: Option<Entry>,
    after: Option<Entry>,
    /// The path that `after` had on disk, if it was moved or copied here.
    origin: Option<String>,
}

impl<'a> Transaction<'a> {
    pub fn new(files: &'a Files) -> Self {
        Self { files, staged: BTreeMap::new(), report: EditReport::default(), is_encoded: false, doubt: None }
    }

    /// Like [`Files::resolve`], but a link that this transaction removed no longer leads anywhere.
    pub fn resolve(&self, given: &str, last_link: LastLink) -> Result<String> {
        let replaced =
            |path: &str| self.staged.get(path).is_some_and(|staged| !matches!(staged.after, Some(Entry::Link(_))));
        let under_replaced = given.match_indices('/').any(|(end, _)| replaced(&given[..end]));
        if under_replaced && given.split('/').all(|step| !matches!(step, "" | "." | "..")) {
            return Ok(given.to_owned());
        }
        let own = self.files.resolve(given, LastLink::Keep)?;
        if last_link == LastLink::Keep || replaced(&own) { Ok(own) } else { self.files.resolve(given, last_link) }
    }

    fn staged(&mut self, path: &str) -> Result<&mut Staged> {
        if !self.staged.contains_key(path) {
            let under_file = path
                .match_indices('/')
                .any(|(end, _)| self.staged.get(&path[..end]).is_some_and(|above| above.before.is_some()));
            let before = if under_file { None } else { self.files.entry(path)? };
            self.staged.insert(path.to_owned(), Staged { after: before.clone(), before, origin: None });
        }
        self.staged.get_mut(path).ok_or_else(|| not_found(path))
    }

    pub fn get(&mut self, path: &str) -> Result<Option<&Entry>> {
        Ok(self.staged(path)?.after.as_ref())
    }

    pub fn existing(&mut self, path: &str) -> Result<&Entry> {
        let is_folder = self.files.dir.is_dir(os_path(path));
        let folder = || Failure::new(Code::InvalidInput, format!("`{path}` is a folder")).hint("Name each file.");
        let files = self.files;
        self.get(path)?.ok_or_else(|| if is_folder { folder() } else { files.missing(path) })
    }

    pub fn require_absent(&mut self, path: &str) -> Result<()> {
        self.get(path)?.map_or(Ok(()), |_| Err(Failure::new(Code::FileExists, format!("{path} exists already"))))
    }

    pub fn put(&mut self, path: &str, entry: Option<Entry>) -> Result<()> {
        self.files.require_writable(path)?;
        if entry.as_ref().is_some_and(|entry| entry.bytes().len() as u64 > MAX_FILE_BYTES) {
            return Err(too_large(path));
        }
        self.staged(path)?.after = entry;
        Ok(())
    }

    /// Sets a file's content, and keeps its mode.
    pub fn put_bytes(&mut self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let entry = match self.get(path)? {
            Some(Entry::Link(_)) => Entry::Link(bytes),
            Some(Entry::File { mode, .. }) => Entry::File { bytes, mode: *mode },
            None => Entry::File { bytes, mode: None },
        };
        self.put(path, Some(entry))
    }

    /// Changes a text file in its own encoding.
    pub fn edit_text(&mut self, path: &str, edit: impl FnOnce(&str, Encoding) -> Result<String>) -> Result<()> {
        self.files.require_writable(path)?;
        let (text, encoding) = text::decode(self.existing(path)?.bytes()).ok_or_else(|| not_text(path))?;
        let new = edit(&text, encoding).map_err(|failure| failure.at(path))?;
        if encoding == Encoding::Windows1252 && !self.is_encoded && self.doubt.is_none() {
            self.doubt = slips::guessed_encoding(&text, &new).map(|failure| failure.at(path));
        }
        let bytes = encoding.encode(&new).map_err(|failure| failure.at(path))?;
        self.put_bytes(path, bytes)
    }

    /// Copies a file as it was before this transaction, which is what git's copies refer to.
    pub fn copy(&mut self, from: &str, to: &str) -> Result<()> {
        let source = self.staged(from)?;
        let entry = source.before.clone().or_else(|| source.after.clone()).ok_or_else(|| not_found(from))?;
        self.arrive(to, entry, from.to_owned())
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let entry = self.existing(from)?.clone();
        let origin = self.staged(from)?.origin.take().unwrap_or_else(|| from.to_owned());
        self.arrive(to, entry, origin)?;
        self.put(from, None)
    }

    fn arrive(&mut self, path: &str, entry: Entry, origin: String) -> Result<()> {
        self.require_absent(path)?;
        self.staged(path)?.origin = Some(origin);
        self.put(path, Some(entry))
    }

    pub fn commit(mut self, options: EditOptions) -> Result<EditReport> {
        if !options.force {
            self.doubt.take().map_or_else(|| self.require_no_twins(), Err)?;
        }
        let changed: Vec<_> = self.staged.iter().filter(|(_, staged)| staged.before != staged.after).collect();
        let review = |&(path, staged): &(&String, &Staged)| self.review(path, staged, options);
        let reviews: Vec<_> = if changed.len() > 4 {
            changed.par_iter().map(review).collect()
        } else {
            changed.iter().map(review).collect()
        };
        let mut reviews = reviews.into_iter().collect::<Result<Vec<_>>>()?;
        let moved: std::collections::HashSet<_> =
            reviews.iter().filter_map(Review::moved_from).map(str::to_owned).collect();
        reviews.retain(|review| !moved.contains(&review.file.path));
        if !options.dry_run {
            let swap = |(path, Staged { before, after, .. })| (path, Swap { before, after });
            self.files.install(&self.staged.into_iter().map(swap).collect(), |_| Ok(()))?;
        }
        for Review { file, diff, warning } in reviews {
            self.report.files.push(file);
            self.report.diff.push_str(&diff);
            self.report.warnings.extend(warning);
        }
        Ok(EditReport { dry_run: options.dry_run, ..self.report })
    }

    fn require_no_twins(&self) -> Result<()> {
        let mut listings = Listings::new();
        let removed: Vec<_> = self.staged.iter().filter(|(_, staged)| staged.after.is_none()).collect();
        for (path, _) in self.staged.iter().filter(|(_, staged)| staged.before.is_none() && staged.after.is_some()) {
            let Some(twin) = self.files.twin_of(path, &mut listings) else { continue };
            // A rename of case makes no twin.
            if !removed.iter().any(|(gone, _)| Path::new(gone).starts_with(&twin)) {
                let message = format!("`{path}` is not there, but `{twin}` is, whose name is nearly the same");
                return Err(Failure::new(Code::FileExists, message).hint("Use that name, or force to have both."));
            }
        }
        Ok(())
    }

    fn review(&self, path: &str, staged: &Staged, options: EditOptions) -> Result<Review> {
        let origin = staged
            .origin
            .as_ref()
            .and_then(|origin| self.staged.get_key_value(origin))
            .filter(|(_, from)| from.before.is_some());
        let change = match (&staged.before, &staged.after, origin) {
            (_, None, _) => Change::Deleted,
            (Some(_), ..) => Change::Updated,
            (None, _, Some((from, source))) if source.after.is_none() => Change::Renamed { from: from.clone() },
            (None, ..) => Change::Created,
        };
        if staged.before.is_none() {
            self.require_room(path)?;
        }
        let as_text = |entry: &Option<Entry>| {
            entry.as_ref().map_or(Some(String::new()), |entry| Some(text::decode(entry.bytes())?.0))
        };
        let (old_path, old) = match &change {
            Change::Renamed { from } => (from.as_str(), origin.map_or(&None, |(_, source)| &source.before)),
            _ => (path, &staged.before),
        };
        let mut review = Review {
            diff: format!("Binary file {path} differs\n"),
            warning: None,
            file: FileChange { path: path.to_owned(), change: change.clone() },
        };
        let (Some(old_text), Some(new_text)) = (as_text(old), as_text(&staged.after)) else { return Ok(review) };
        if !options.force && matches!(staged.after, Some(Entry::File { .. })) {
            let known = origin.and_then(|(_, source)| as_text(&source.before));
            let known = known.as_ref().unwrap_or(&old_text);
            slips::find(known, &new_text).map_or(Ok(()), |failure| Err(failure.at(path)))?;
            match ast::gate(path, known, &new_text) {
                Gate::Passed => {}
                Gate::TooLarge => review.warning = Some(format!("{path} is over 2 MiB, so its syntax was not checked")),
                Gate::Refused(failure) => return Err(failure.at(path)),
            }
        }
        let name = |side: &str, path: &str, entry: &Option<Entry>| {
            entry.as_ref().map_or("/dev/null".to_owned(), |_| format!("{side}/{path}"))
        };
        let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old_text, &new_text);
        review.diff = diff
            .unified_diff()
            .context_radius(2)
            .header(&name("a", old_path, old), &name("b", path, &staged.after))
            .to_string();
        Ok(review)
    }

    /// Refuses a new file that a folder is in the way of, or whose folder is a file, as writing would.
    fn require_room(&self, path: &str) -> Result<()> {
        let stays = |path: &str| self.staged.get(path).map(|staged| staged.after.is_some());
        let is_file = |path: &str| self.files.dir.symlink_metadata(os_path(path)).is_ok_and(|about| !about.is_dir());
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some(file) = folders.find(|folder| stays(folder).unwrap_or_else(|| is_file(folder))) {
            return Err(Failure::new(Code::FileExists, format!("{path} can't be made, since {file} is a file")));
        }
        let mut pending = vec![path.to_owned()];
        while let Some(folder) = pending.pop() {
            let Ok(entries) = self.files.dir.read_dir(os_path(&folder)) else { continue };
            let inside: Vec<_> =
                entries.flatten().map(|entry| join(&folder, &path_text(entry.file_name().as_ref()))).collect();
            if inside.is_empty() || inside.iter().any(|path| is_file(path) && stays(path) != Some(false)) {
                return Err(Failure::new(Code::FileExists, format!("`{path}` is a folder")).hint("Name a file."));
            }
            pending.extend(inside.into_iter().filter(|path| !is_file(path)));
        }
        Ok(())
    }
}

struct Review {
    file: FileChange,
    diff: String,
    warning: Option<String>,
}

impl Review {
    fn moved_from(&self) -> Option<&str> {
        if let Change::Renamed { from } = &self.file.change { Some(from) } else { None }
    }
}

impl Files {
    /// The file or link at a resolved path. A folder is none.
    pub(crate) fn entry(&self, path: &str) -> Result<Option<Entry>> {
        match self.dir.symlink_metadata(os_path(path)) {
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(io_failure(path, &error)),
            Ok(about) if about.is_dir() => Ok(None),
            Ok(about) if about.is_symlink() => {
                let target = self.dir.read_link_contents(os_path(path)).map_err(|error| io_failure(path, &error))?;
                Ok(Some(Entry::Link(target.into_os_string().into_vec())))
            }
            Ok(about) => {
                Ok(Some(Entry::File { bytes: self.read_bytes(path)?, mode: Some(about.permissions().mode() & 0o7777) }))
            }
        }
    }
}
