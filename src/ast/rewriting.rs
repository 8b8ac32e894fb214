//! Turns matches into edits, and notices what an edit does beyond what its pattern says.

use std::cell::OnceCell;
use std::ops::Range;

use ast_grep_core::matcher::MatcherExt;
use ast_grep_core::meta_var::MetaVariable;
use ast_grep_core::replacer::Replacer;
use ast_grep_core::tree_sitter::StrDoc;
use ast_grep_core::{Matcher, NodeMatch};
use ast_grep_language::SupportLang;

use super::{Node, Tree, parse};
use crate::protocols::text::headline;

/// Stands for a line break in a string, which ast-grep would indent with the code around it. No text file has one.
const HIDDEN_BREAK: &str = "\0";

/// Words in the names of the nodes whose operands bind by precedence, in any of the grammars.
const OPERATIONS: &str = "arrow_function as_expression assignment_expression await binary cast_expression \
    conditional_expression infix lambda _operator range_expression reference_expression ternary unary";

const BLOCKS: &str = "block compound_statement module program source_file statement_list";

pub struct Replacement {
    pub range: Range<usize>,
    pub text: String,
    /// The first line of each comment that the match had, and the new text lacks.
    pub lost_comments: Vec<String>,
    /// Where in `text` are the captures which are operations themselves.
    operands: Vec<Range<usize>>,
}

/// Adds a replacement for each outermost match, and returns the number of all matches.
pub fn collect(
    tree: &Tree,
    matcher: &impl Matcher,
    fix: &impl Replacer<StrDoc<SupportLang>>,
    replacements: &mut Vec<Replacement>,
) -> usize {
    let (root, hidden) = (tree.root(), OnceCell::new());
    let (mut matches, mut done) = (0, 0);
    for found in root.find_all(matcher) {
        matches += 1;
        if found.range().start < done {
            continue;
        }
        let has_long_string = !long_strings(&found).is_empty();
        let twin = has_long_string.then(|| same_node(hidden.get_or_init(|| with_hidden_breaks(tree)), &found));
        let edit = match twin.flatten().and_then(|node| matcher.match_node(node)) {
            Some(twin) => twin.make_edit(matcher, fix),
            None => found.make_edit(matcher, fix),
        };
        done = edit.position + edit.deleted_length;
        let text = String::from_utf8_lossy(&edit.inserted_text).replace(HIDDEN_BREAK, "\n");
        let text = without_stray_commas(&found, text);
        let (lost_comments, operands) = (lost_comments(&found, &text), operands(&found, &text));
        replacements.push(Replacement { range: edit.position..done, text, lost_comments, operands });
    }
    matches
}

/// `f($$$A, 1)` makes them of a list that is empty or ends in a comma. What the match had already may be in a string.
fn without_stray_commas(found: &NodeMatch<'_, StrDoc<SupportLang>>, new: String) -> String {
    let (env, old) = (found.get_env(), found.text());
    let is_open_list = |variable| {
        let MetaVariable::MultiCapture(name) = variable else { return false };
        env.get_multiple_matches(&name).last().is_none_or(|last| last.text() == ",")
    };
    if !env.get_matched_variables().any(is_open_list) {
        return new;
    }
    let strays = [(",,", ","), ("(, ", "("), ("[, ", "["), ("{, ", "{"), (", )", ")")];
    let made = strays.iter().filter(|(stray, _)| !old.contains(stray));
    made.fold(new, |new, (stray, mended)| new.replace(stray, mended))
}

/// A rewrite's own text, such that the strings in it are not indented either.
pub fn template(text: &str, language: SupportLang) -> String {
    parse(text, language).map_or_else(|| text.to_owned(), |tree| hide_breaks(&tree.root()))
}

/// Where the replacements begin whose operators bind otherwise in the result, as `a + b` does in `$X * 2`.
pub fn regrouped(text: &str, replacements: &[Replacement], language: SupportLang) -> Vec<usize> {
    let (mut result, mut done, mut starts) = (String::new(), 0, Vec::new());
    for replacement in replacements {
        result.push_str(&text[done..replacement.range.start]);
        starts.push(result.len());
        result.push_str(&replacement.text);
        done = replacement.range.end;
    }
    let Some(tree) = parse(&(result + &text[done..]), language) else { return Vec::new() };
    let root = tree.root().get_inner_node();
    let is_split = |start: usize, part: &Range<usize>| {
        let wanted = start + part.start..start + part.end;
        let around = (!wanted.is_empty()).then(|| root.descendant_for_byte_range(wanted.start, wanted.end)).flatten();
        let Some(around) = around.filter(|around| around.byte_range() != wanted) else { return false };
        // Among statements, it must begin where one does.
        let is_astray = || around.children(&mut around.walk()).all(|child| child.start_byte() != wanted.start);
        is_operation(around.kind()) || (BLOCKS.split(' ').any(|word| around.kind().contains(word)) && is_astray())
    };
    let is_regrouped = |(replacement, start): &(&Replacement, usize)| {
        let whole = replacement.text.len() - replacement.text.trim_start().len()..replacement.text.trim_end().len();
        replacement.operands.iter().chain([&whole]).any(|part| is_split(*start, part))
    };
    replacements.iter().zip(starts).filter(is_regrouped).map(|(replacement, _)| replacement.range.start).collect()
}

fn is_operation(kind: &str) -> bool {
    OPERATIONS.split(' ').any(|word| kind.contains(word))
}

fn operands(found: &NodeMatch<'_, StrDoc<SupportLang>>, new: &str) -> Vec<Range<usize>> {
    let env = found.get_env();
    let place = |variable| {
        let MetaVariable::Capture(name, _) = variable else { return None };
        let text = env.get_match(&name).filter(|node| is_operation(&node.kind()))?.text();
        // Its lines may have been indented anew, so they are found one by one.
        let start = new.find(text.lines().next()?)?;
        let after = |at: usize, line: &str| Some(at + new[at..].find(line)? + line.len());
        Some(start..text.lines().map(str::trim).try_fold(start, after)?)
    };
    env.get_matched_variables().filter_map(place).collect()
}

fn lost_comments(found: &Node<'_>, new: &str) -> Vec<String> {
    let comments = outermost(found, |node| node.kind().ends_with("comment"));
    // A rule that matches a comment means to change it.
    let inner = comments.iter().filter(|comment| comment.range() != found.range());
    inner.map(|comment| headline(&comment.text(), usize::MAX)).filter(|line| !new.contains(line)).collect()
}

/// The strings that span lines. In YAML their indentation has to follow the code's.
fn long_strings<'a>(node: &Node<'a>) -> Vec<Node<'a>> {
    if *node.lang() == SupportLang::Yaml || !node.text().contains('\n') {
        return Vec::new();
    }
    outermost(node, |node| {
        let kind = node.kind();
        let is_literal = ["string", "heredoc", "nowdoc", "text_block", "sigil"].iter().any(|word| kind.contains(word));
        is_literal && !kind.contains("concatenated") && node.text().contains('\n')
    })
}

fn outermost<'a>(node: &Node<'a>, is_wanted: impl Fn(&Node<'a>) -> bool) -> Vec<Node<'a>> {
    let (mut found, mut pending) = (Vec::new(), vec![node.clone()]);
    while let Some(node) = pending.pop() {
        if is_wanted(&node) { found.push(node) } else { pending.extend(node.children()) }
    }
    found.reverse();
    found
}

fn hide_breaks(root: &Node<'_>) -> String {
    let mut text = root.get_doc().src.clone();
    for string in long_strings(root) {
        text.replace_range(string.range(), &string.text().replace('\n', HIDDEN_BREAK));
    }
    text
}

/// The same tree over the changed text, whose bytes have kept their places.
fn with_hidden_breaks(tree: &Tree) -> Tree {
    let root = tree.root();
    Tree::doc(StrDoc { src: hide_breaks(&root), lang: *root.lang(), tree: root.get_doc().tree.clone() })
}

fn same_node<'a>(tree: &'a Tree, node: &Node<'_>) -> Option<Node<'a>> {
    let wanted = node.range();
    let holds_it = |child: &Node<'_>| child.range().start <= wanted.start && wanted.end <= child.range().end;
    let mut way_down = std::iter::successors(Some(tree.root()), |outer| outer.children().find(holds_it));
    way_down.find(|other| other.range() == wanted && other.kind_id() == node.kind_id())
}
