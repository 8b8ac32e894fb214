//! Patterns and YAML rules, checked before they meet any file.

use std::ops::Range;
use std::sync::OnceLock;

use ast_grep_config::{GlobalRules, RuleCollection, RuleConfig};
use ast_grep_core::matcher::PatternNode;
use ast_grep_core::replacer::TemplateFix;
use ast_grep_core::{Language, Pattern};
use ast_grep_language::SupportLang;
use serde::{Deserialize, Serialize};

use super::{Node, grammars, language_of, parse, rewriting};
use crate::model::{Code, Failure, Result, Rewrite};
use crate::protocols::text::clip;

const MAX_PATTERN_BYTES: usize = 16 << 10;

/// What a structural search looks for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Query {
    /// An ast-grep pattern.
    Pattern {
        /// Code in which `$NAME` stands for a node and `$$$NAME` for a list.
        pattern: String,
        /// The language. Without it, each file's extension decides.
        lang: Option<String>,
    },
    /// ast-grep rules in YAML.
    Rules(String),
}

/// A place where a [`Query`] matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AstMatch {
    /// The file, from the directory that was searched.
    pub path: String,
    /// The first line, from 1.
    pub line: usize,
    /// The first byte in that line, from 1.
    pub column: usize,
    /// The last line.
    pub end_line: usize,
    /// The matched code, cut at 2,000 bytes.
    pub text: String,
}

/// What a rewrite does to one file.
pub struct Edits {
    /// Sorted and apart.
    pub replacements: Vec<(Range<usize>, String)>,
    /// How many matches lay inside others, and were left.
    pub nested: usize,
    /// Each with its place.
    pub lost_comments: Vec<String>,
    /// The places where operators bind otherwise than the rewrite reads.
    pub regrouped: Vec<String>,
}

/// A query that is ready for files.
pub struct Compiled(Kind);

enum Kind {
    Pattern {
        source: String,
        to: Option<String>,
        only: Option<SupportLang>,
        /// The pattern as each language reads it, made when the first such file is met.
        readings: Vec<(SupportLang, OnceLock<Result<Reading>>)>,
    },
    Rules(RuleCollection<SupportLang>),
}

struct Reading {
    pattern: Pattern,
    fix: Option<TemplateFix>,
    /// A file without this text can't match, and needn't be parsed.
    literal: String,
}

impl Compiled {
    pub fn search(query: &Query) -> Result<Self> {
        match query {
            Query::Pattern { pattern, lang } => Self::pattern(pattern, None, lang.as_deref()),
            Query::Rules(yaml) => Self::rules(parse_rules(yaml)?),
        }
    }

    pub fn rewrite(rewrite: &Rewrite) -> Result<Self> {
        match rewrite {
            Rewrite::Pattern { pattern, to, lang } => Self::pattern(pattern, Some(to), lang.as_deref()),
            Rewrite::Rules(yaml) => {
                let rules = parse_rules(yaml)?;
                match rules.iter().find(|rule| rule.fixer.is_empty()) {
                    Some(rule) => Err(invalid(format!("the rule `{}` has no `fix`", rule.id))
                        .hint("Add `fix:` with the replacement.")),
                    None => Self::rules(rules),
                }
            }
        }
    }

    fn rules(rules: Vec<RuleConfig<SupportLang>>) -> Result<Self> {
        Ok(Self(Kind::Rules(RuleCollection::try_new(rules).map_err(|error| invalid(error.to_string()))?)))
    }

    fn pattern(source: &str, to: Option<&String>, lang: Option<&str>) -> Result<Self> {
        if source.len() > MAX_PATTERN_BYTES {
            return Err(Failure::new(Code::TooLarge, "the pattern is over the limit of 16 KiB"));
        }
        let only = lang.map(grammars::named).transpose()?;
        let readings = grammars::all().map(|language| (language, OnceLock::new())).collect();
        let compiled = Self(Kind::Pattern { source: source.to_owned(), to: to.cloned(), only, readings });
        // A pattern that no language can read is wrong whatever the files are.
        let likely = [SupportLang::Rust, SupportLang::Python, SupportLang::TypeScript];
        let languages = only.map_or_else(|| likely.into_iter().chain(grammars::all()).collect(), |only| vec![only]);
        if !languages.iter().any(|language| matches!(compiled.reading(*language), Some(Ok(_)))) {
            compiled.require_a_reading()?;
        }
        Ok(compiled)
    }

    /// Forgets the languages that were tried, so that only those of real files count from here on.
    pub fn for_files(mut self) -> Self {
        if let Kind::Pattern { readings, .. } = &mut self.0 {
            readings.iter_mut().for_each(|(_, reading)| drop(reading.take()));
        }
        self
    }

    /// Fails if the pattern made sense in none of the languages that it met.
    pub fn require_a_reading(&self) -> Result<()> {
        let Kind::Pattern { readings, .. } = &self.0 else { return Ok(()) };
        let tried: Vec<_> =
            readings.iter().filter_map(|(language, reading)| Some((*language, reading.get()?))).collect();
        // Data and prose formats read almost anything as a string, which says nothing about the pattern.
        let is_code = |language| {
            !matches!(language, SupportLang::Markdown | SupportLang::Yaml | SupportLang::Html | SupportLang::Json)
        };
        let any_code = tried.iter().any(|(language, _)| is_code(*language));
        let telling = tried.iter().filter(|(language, _)| is_code(*language) || !any_code);
        let failures: Option<Vec<_>> = telling.map(|(_, reading)| reading.as_ref().err()).collect();
        let most_specific =
            failures.into_iter().flatten().min_by_key(|failure| !failure.message.starts_with("the rewrite"));
        most_specific.cloned().map_or(Ok(()), Err)
    }

    /// Whether a file of this name could match. A file that the caller named is read in the given language.
    pub fn wants(&self, path: &str, named: bool) -> Option<SupportLang> {
        let own = language_of(path);
        match &self.0 {
            Kind::Pattern { only: Some(only), .. } => (named || own == Some(*only)).then_some(*only),
            Kind::Pattern { .. } => own.filter(|language| matches!(self.reading(*language), Some(Ok(_)))),
            Kind::Rules(_) => own.filter(|own| !self.rules_for(path, *own).is_empty()),
        }
    }

    pub fn lacks_language(&self, path: &str) -> bool {
        matches!(self.0, Kind::Pattern { only: None, .. }) && language_of(path).is_none()
    }

    pub fn find(&self, path: &str, text: &str, language: SupportLang) -> Vec<AstMatch> {
        let Some(tree) = self.parse_if_promising(text, language) else { return Vec::new() };
        let describe = |node: &Node<'_>| AstMatch {
            path: path.to_owned(),
            line: node.start_pos().line() + 1,
            column: node.start_pos().byte_point().1 + 1,
            end_line: node.end_pos().line() + 1,
            text: clip(&text[node.range()], 2000).into_owned(),
        };
        let root = tree.root();
        let mut matches = Vec::new();
        if let Some(Ok(reading)) = self.reading(language) {
            matches.extend(root.find_all(&reading.pattern).map(|found| describe(&found)));
        }
        for rule in self.rules_for(path, language) {
            matches.extend(root.find_all(&rule.matcher).map(|found| describe(&found)));
        }
        matches.sort_by_key(|found| (found.line, found.column));
        matches
    }

    /// Nothing if nothing matches.
    pub fn edits(&self, path: &str, text: &str, language: SupportLang) -> Option<Edits> {
        let tree = self.parse_if_promising(text, language)?;
        let (mut found, mut matches) = (Vec::new(), 0);
        if let Some(Ok(Reading { pattern, fix: Some(fix), .. })) = self.reading(language) {
            matches += rewriting::collect(&tree, pattern, fix, &mut found);
        }
        for rule in self.rules_for(path, language) {
            matches += rule.fixer.first().map_or(0, |fix| rewriting::collect(&tree, &rule.matcher, fix, &mut found));
        }
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|edit| (edit.range.start, std::cmp::Reverse(edit.range.end)));
        found.dedup_by(|later, earlier| later.range.start < earlier.range.end);
        let place = |at: usize| format!("{path}:{}", memchr::memchr_iter(b'\n', &text.as_bytes()[..at]).count() + 1);
        let comments =
            found.iter().flat_map(|edit| edit.lost_comments.iter().map(|comment| (comment, edit.range.start)));
        Some(Edits {
            nested: matches - found.len(),
            lost_comments: comments.map(|(comment, at)| format!("`{}` at {}", clip(comment, 60), place(at))).collect(),
            regrouped: rewriting::regrouped(text, &found, language).into_iter().map(place).collect(),
            replacements: found.into_iter().map(|edit| (edit.range, edit.text)).collect(),
        })
    }

    fn parse_if_promising(&self, text: &str, language: SupportLang) -> Option<super::Tree> {
        let literal =
            self.reading(language).and_then(|reading| reading.as_ref().ok()).map_or("", |reading| &reading.literal);
        memchr::memmem::find(text.as_bytes(), literal.as_bytes()).and_then(|_| parse(text, language))
    }

    fn reading(&self, language: SupportLang) -> Option<&Result<Reading>> {
        let Kind::Pattern { source, to, readings, .. } = &self.0 else { return None };
        let (_, reading) = readings.iter().find(|(known, _)| *known == language)?;
        Some(reading.get_or_init(|| Reading::new(source, to.as_deref(), language)))
    }

    fn rules_for(&self, path: &str, language: SupportLang) -> Vec<&RuleConfig<SupportLang>> {
        let Kind::Rules(rules) = &self.0 else { return Vec::new() };
        rules.get_rule_from_lang(path.as_ref(), language)
    }
}

impl Reading {
    fn new(source: &str, to: Option<&str>, language: SupportLang) -> Result<Self> {
        let unreadable =
            |why: &str| invalid(format!("the pattern `{}` is not valid {language}: {why}", clip(source, 200)));
        let pattern = Pattern::try_new(source, language).map(|it| as_call(source, language, it)).map_err(|error| {
            let text = error.to_string();
            unreadable(text.split(". ").next().unwrap_or(&text))
        })?;
        // Errors deeper down are let through, since `$$$` in a list of fields or arms is one.
        if pattern.has_error() || !brackets_balance(&pattern.node) {
            return Err(unreadable("it doesn't parse as one piece of code"));
        }
        let fix = to.map(|to| TemplateFix::with_transform(&rewriting::template(to, language), &language, &[]));
        let defined = pattern.defined_vars();
        if let Some(undefined) =
            fix.iter().flat_map(TemplateFix::used_vars).filter(|name| !defined.contains(name)).min()
        {
            return Err(invalid(format!("the rewrite uses ${undefined}, which the pattern doesn't define"))
                .hint("Use only metavariables that the pattern has, with the same number of `$`."));
        }
        if let Some(name) = to
            .and_then(|to| defined.iter().find(|name| is_list(source, name) != is_list(to, name) && mentions(to, name)))
        {
            return Err(invalid(format!("the rewrite and the pattern disagree on whether {name} is a list"))
                .hint(format!("Write it as ${name} in both, or as $$${name} in both.")));
        }
        Ok(Self { literal: pattern.fixed_string().into_owned(), pattern, fix })
    }
}

/// Alone, `f($X)` is a conversion to Go's grammar and a type to C's. In code it is nearly always a call.
fn as_call(source: &str, language: SupportLang, plain: Pattern) -> Pattern {
    let (kind, context) = match language {
        SupportLang::Go => ("type_conversion_expression", format!("func f() {{ _ = {source} }}")),
        SupportLang::C => ("macro_type_specifier", format!("void f() {{ return {source}; }}")),
        _ => return plain,
    };
    let is_misread =
        matches!(plain.node, PatternNode::Internal { kind_id, .. } if kind_id == language.kind_to_id(kind));
    is_misread.then(|| Pattern::contextual(&context, "call_expression", language).ok()).flatten().unwrap_or(plain)
}

/// What comes before each use of the metavariable `name`, less one `$`.
fn uses<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    text.match_indices(name)
        .filter(move |(at, _)| !goes_on(&text[at + name.len()..]))
        .filter_map(|(at, _)| text[..at].strip_suffix('$'))
}

fn mentions(text: &str, name: &str) -> bool {
    uses(text, name).next().is_some()
}

fn is_list(text: &str, name: &str) -> bool {
    uses(text, name).any(|before| before.ends_with("$$"))
}

/// The parser supplies a missing bracket without a word, and the pattern then matches too much.
fn brackets_balance(node: &PatternNode) -> bool {
    let (mut depth, mut pending) = (0, vec![node]);
    while let Some(node) = pending.pop() {
        match node {
            PatternNode::Internal { children, .. } => pending.extend(children),
            PatternNode::Terminal { text, is_named: false, .. } => {
                depth +=
                    text.matches(['(', '[', '{']).count() as isize - text.matches([')', ']', '}']).count() as isize;
            }
            PatternNode::Terminal { .. } | PatternNode::MetaVar { .. } => {}
        }
    }
    depth <= 0
}

fn parse_rules(yaml: &str) -> Result<Vec<RuleConfig<SupportLang>>> {
    #[derive(serde::Deserialize)]
    struct Rule {
        language: String,
    }
    // What else is wrong with the YAML is for ast-grep to say.
    for rule in serde_saphyr::from_multiple::<Rule>(yaml).unwrap_or_default() {
        grammars::named(&rule.language)?;
    }
    let hint = "A rule needs `id`, `language` and `rule`, as in ast-grep's documentation.";
    let rules = ast_grep_config::from_yaml_string(yaml, &GlobalRules::default()).map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        invalid(causes.map(|cause| cause.to_string().trim_end_matches('.').to_owned()).collect::<Vec<_>>().join(": "))
            .hint(hint)
    })?;
    if rules.is_empty() { Err(invalid("the YAML holds no rule".into()).hint(hint)) } else { Ok(rules) }
}

fn invalid(message: String) -> Failure {
    Failure::new(Code::InvalidPattern, message)
}
