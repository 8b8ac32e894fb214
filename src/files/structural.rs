//! Structural search and rewrite over many files, in parallel.

use rayon::prelude::*;

use super::paths::not_text;
use super::transaction::Transaction;
use super::walk::Candidate;
use super::{EditOptions, EditReport, Files};
use crate::ast::{AstMatch, Compiled, Edits, Query};
use crate::model::{Code, Failure, Globs, Result, Rewrite};
use crate::policy::edit::rewrite_ranges;
use crate::protocols::text::{self, count, some_of};

/// A file whose rewrite is ready.
struct Rewritten {
    path: String,
    text: String,
    edits: Edits,
}

impl Files {
    /// Finds a query's matches in files, folders or globs. No path means the whole directory.
    pub fn ast_search(&self, query: &Query, paths: &[impl AsRef<str>]) -> Result<Vec<AstMatch>> {
        let query = Compiled::search(query)?.for_files();
        let found =
            self.scan(&query, &self.candidates(paths)?, |path, text, language| Some(query.find(path, text, language)))?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Rewrites every match in files, folders or globs. No path means the whole directory.
    pub fn ast_replace(
        &self,
        rewrite: &Rewrite,
        paths: &[impl AsRef<str>],
        options: EditOptions,
    ) -> Result<EditReport> {
        self.rewrite_files(rewrite, self.candidates(paths)?, options)
    }

    /// Rewrites every match in the files that `globs` cover. No glob means all.
    pub(crate) fn rewrite_within(
        &self,
        rewrite: &Rewrite,
        globs: &[String],
        options: EditOptions,
    ) -> Result<EditReport> {
        let (globs, mut candidates) = (Globs::new(globs)?, self.candidates(&[""])?);
        candidates.retain(|file| globs.is_empty() || globs.covers(&file.path));
        self.rewrite_files(rewrite, candidates, options)
    }

    fn rewrite_files(&self, rewrite: &Rewrite, candidates: Vec<Candidate>, options: EditOptions) -> Result<EditReport> {
        let query = Compiled::rewrite(rewrite)?.for_files();
        let rewritten = self.scan(&query, &candidates, |path, text, language| {
            let edits = query.edits(path, text, language)?;
            Some(Rewritten { path: path.to_owned(), text: rewrite_ranges(text, &edits.replacements), edits })
        })?;
        let (allowed, barred): (Vec<_>, Vec<_>) = rewritten.into_iter().partition(|file| self.scope.allows(&file.path));
        let mut transaction = Transaction::new(self);
        if let ([], [first, ..]) = (&allowed[..], &barred[..]) {
            self.require_writable(&first.path)?;
        }
        if !barred.is_empty() {
            let paths: Vec<_> = barred.iter().map(|file| &file.path).collect();
            transaction.report.warnings.push(format!(
                "matches in files that this task may not change were left alone, in {}",
                some_of(&paths)
            ));
        }
        transaction.report.warnings.extend(side_effects(&allowed));
        transaction.report.matches = Some(allowed.iter().map(|file| file.edits.replacements.len()).sum());
        for file in allowed {
            transaction.edit_text(&file.path, |_, _| Ok(file.text))?;
        }
        transaction.commit(options)
    }

    fn scan<T: Send>(
        &self,
        query: &Compiled,
        candidates: &[Candidate],
        visit: impl Fn(&str, &str, ast_grep_language::SupportLang) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let scan_file = |Candidate { path, named }: &Candidate| {
            let Some(language) = query.wants(path, *named) else { return Ok(None) };
            match self.read_bytes(path).and_then(|bytes| text::decode(&bytes).ok_or_else(|| not_text(path))) {
                Ok((text, _)) => Ok(visit(path, &text, language)),
                Err(failure) if !named && matches!(failure.code, Code::NotText | Code::TooLarge | Code::NotFound) => {
                    Ok(None)
                }
                Err(failure) => Err(failure),
            }
        };
        // One file at a time, since a few large ones would otherwise leave the other cores idle.
        let found: Vec<_> = candidates.par_iter().with_max_len(1).map(scan_file).collect::<Result<_>>()?;
        query.require_a_reading()?;
        if let Some(unknown) = candidates.iter().find(|file| file.named && query.lacks_language(&file.path)) {
            let message = format!("the name {} doesn't tell its language", unknown.path);
            return Err(Failure::new(Code::InvalidInput, message).hint("Give the language with `lang`."));
        }
        Ok(found.into_iter().flatten().collect())
    }
}

fn side_effects(files: &[Rewritten]) -> impl Iterator<Item = String> {
    let edits = || files.iter().map(|file| &file.edits);
    let nested: usize = edits().map(|edits| edits.nested).sum();
    let comments: Vec<_> = edits().flat_map(|edits| &edits.lost_comments).collect();
    let regrouped: Vec<_> = edits().flat_map(|edits| &edits.regrouped).collect();
    let warnings = [
        (nested > 0).then(|| format!("left alone: {} inside other matches", count(nested, "match"))),
        (!comments.is_empty()).then(|| format!("the rewrite drops comments: {}", some_of(&comments))),
        (!regrouped.is_empty()).then(|| {
            format!(
                "the rewrite splits an expression or statement, which now needs brackets, at {}",
                some_of(&regrouped)
            )
        }),
    ];
    warnings.into_iter().flatten()
}
