//! Syntax highlighting, through each grammar's own query.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, LazyLock, OnceLock};

use ast_grep_core::tree_sitter::LanguageExt;
use ast_grep_language::SupportLang;
use dashmap::DashMap;
use tree_sitter_highlight::{HighlightConfiguration, HighlightEvent, Highlighter};

use super::language_of;

/// The queries' names for what they capture, each with the kind that it is shown as.
const KINDS: &[(&str, &str)] = &[
    ("attribute", "constant"),
    ("boolean", "constant"),
    ("comment", "comment"),
    ("conditional", "keyword"),
    ("constant", "constant"),
    ("constructor", "type"),
    ("embedded", PLAIN),
    ("escape", "constant"),
    ("function", "function"),
    ("include", "keyword"),
    ("keyword", "keyword"),
    ("number", "constant"),
    ("property", PLAIN),
    ("repeat", "keyword"),
    ("string", "string"),
    ("tag", "type"),
    ("text.literal", "string"),
    ("text.title", "function"),
    ("type", "type"),
    ("variable", PLAIN),
    ("variable.builtin", "constant"),
];

pub const PLAIN: &str = "";

/// A stretch of text, and its kind.
pub type Token = (Range<usize>, &'static str);

/// Tokens that cover all of `text`, in order. Absent if the language is unknown, or once `stop` is not zero.
pub fn highlight(path: &str, text: &str, stop: &AtomicUsize) -> Option<Vec<Token>> {
    // Compiling a query takes far longer than running it.
    static COMPILED: LazyLock<DashMap<SupportLang, Arc<OnceLock<Option<HighlightConfiguration>>>>> =
        LazyLock::new(DashMap::new);
    let language = language_of(path)?;
    let compiled = COMPILED.entry(language).or_default().clone();
    let configuration = compiled.get_or_init(|| compile(language)).as_ref()?;

    let mut highlighter = Highlighter::new();
    let mut open = Vec::new();
    let mut tokens: Vec<Token> = Vec::new();
    for event in highlighter.highlight(configuration, text.as_bytes(), None, Some(stop), |_| None).ok()? {
        match event.ok()? {
            HighlightEvent::HighlightStart(capture) => open.push(KINDS[capture.0].1),
            HighlightEvent::HighlightEnd => drop(open.pop()),
            HighlightEvent::Source { start, end } => {
                let kind = open.last().copied().unwrap_or(PLAIN);
                match tokens.last_mut() {
                    Some((range, last)) if *last == kind => range.end = end,
                    _ => tokens.push((start..end, kind)),
                }
            }
        }
    }
    Some(tokens)
}

fn compile(language: SupportLang) -> Option<HighlightConfiguration> {
    let query = queries(language)?.join("\n");
    let mut configuration = HighlightConfiguration::new(language.get_ts_language(), "", &query, "", "").ok()?;
    configuration.configure(&KINDS.iter().map(|(capture, _)| capture).collect::<Vec<_>>());
    Some(configuration)
}

/// A later query overrides an earlier one.
fn queries(language: SupportLang) -> Option<&'static [&'static str]> {
    use tree_sitter_javascript::{HIGHLIGHT_QUERY as JAVASCRIPT, JSX_HIGHLIGHT_QUERY as JSX};
    Some(match language {
        SupportLang::Bash => &[tree_sitter_bash::HIGHLIGHT_QUERY],
        SupportLang::C => &[tree_sitter_c::HIGHLIGHT_QUERY],
        SupportLang::Cpp => &[tree_sitter_c::HIGHLIGHT_QUERY, tree_sitter_cpp::HIGHLIGHT_QUERY],
        SupportLang::CSharp => &[tree_sitter_c_sharp::HIGHLIGHTS_QUERY],
        SupportLang::Css => &[tree_sitter_css::HIGHLIGHTS_QUERY],
        SupportLang::Dart => &[tree_sitter_dart::HIGHLIGHTS_QUERY],
        SupportLang::Elixir => &[tree_sitter_elixir::HIGHLIGHTS_QUERY],
        SupportLang::Go => &[tree_sitter_go::HIGHLIGHTS_QUERY],
        SupportLang::Haskell => &[tree_sitter_haskell::HIGHLIGHTS_QUERY],
        SupportLang::Html => &[tree_sitter_html::HIGHLIGHTS_QUERY],
        SupportLang::Java => &[tree_sitter_java::HIGHLIGHTS_QUERY],
        SupportLang::JavaScript => &[JAVASCRIPT, JSX],
        SupportLang::Json => &[tree_sitter_json::HIGHLIGHTS_QUERY],
        SupportLang::Kotlin => &[tree_sitter_kotlin_sg::HIGHLIGHTS_QUERY],
        SupportLang::Lua => &[tree_sitter_lua::HIGHLIGHTS_QUERY],
        SupportLang::Markdown => &[tree_sitter_md::HIGHLIGHT_QUERY_BLOCK],
        SupportLang::Nix => &[tree_sitter_nix::HIGHLIGHTS_QUERY],
        SupportLang::Php => &[tree_sitter_php::HIGHLIGHTS_QUERY],
        SupportLang::Python => &[tree_sitter_python::HIGHLIGHTS_QUERY],
        SupportLang::Ruby => &[tree_sitter_ruby::HIGHLIGHTS_QUERY],
        SupportLang::Rust => &[tree_sitter_rust::HIGHLIGHTS_QUERY],
        SupportLang::Scala => &[tree_sitter_scala::HIGHLIGHTS_QUERY],
        SupportLang::Swift => &[tree_sitter_swift::HIGHLIGHTS_QUERY],
        SupportLang::Tsx => &[JAVASCRIPT, JSX, tree_sitter_typescript::HIGHLIGHTS_QUERY],
        SupportLang::TypeScript => &[JAVASCRIPT, tree_sitter_typescript::HIGHLIGHTS_QUERY],
        SupportLang::Yaml => &[tree_sitter_yaml::HIGHLIGHTS_QUERY],
        SupportLang::Zig => &[tree_sitter_zig::HIGHLIGHTS_QUERY],
        // HCL's crate has no query, and Solidity's doesn't compile.
        SupportLang::Hcl | SupportLang::Solidity => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_fits_its_grammar() {
        for &language in SupportLang::all_langs().iter().filter(|&&language| queries(language).is_some()) {
            assert!(compile(language).is_some(), "{language}");
        }
    }

    #[test]
    fn tokens_cover_the_text() {
        let text = "def é():\n    return f'a{b}' # c\n";
        let tokens = highlight("a.py", text, &AtomicUsize::new(0)).unwrap();
        let shown: String = tokens.into_iter().map(|(range, kind)| format!("{kind}[{}]", &text[range])).collect();
        assert_eq!(
            shown,
            "keyword[def][ ]function[é][():\n    ]keyword[return][ ]string[f'a][{b}]string['][ ]comment[# c][\n]"
        );
        assert_eq!(highlight("a.unknown", text, &AtomicUsize::new(0)), None);
    }
}
