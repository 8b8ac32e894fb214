//! Syntax trees, through ast-grep: structural search and rewrite, parse errors, outlines and highlighting.
//! It works on text, and knows nothing of the disk.

mod data;
mod fault;
mod grammars;
#[cfg(feature = "cli")]
mod highlight;
mod indentation;
mod outline;
mod query;
mod rewriting;
mod syntax;

#[cfg(feature = "cli")]
pub use highlight::{PLAIN, Token, highlight};
pub use outline::outline;
pub use query::{AstMatch, Compiled, Edits, Query};
pub use syntax::{Gate, gate};

use ast_grep_core::AstGrep;
use ast_grep_core::tree_sitter::StrDoc;
use ast_grep_language::SupportLang;

type Tree = AstGrep<StrDoc<SupportLang>>;
type Node<'a> = ast_grep_core::Node<'a, StrDoc<SupportLang>>;

fn language_of(path: &str) -> Option<SupportLang> {
    ast_grep_core::Language::from_path(path).filter(|&language| grammars::is_built(language))
}

fn parse(text: &str, language: SupportLang) -> Option<Tree> {
    grammars::is_built(language).then(|| Tree::try_new(text, language).ok())?
}
