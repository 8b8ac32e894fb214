//! A file's definitions with their lines, so that a model can read just the part it needs.

use super::{Node, language_of, parse};
use crate::protocols::text::clip;

const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 6;

/// The grammars name their nodes alike: a word for the thing, then one for "is defined here".
const THINGS: &[&str] = &[
    "function",
    "method",
    "class",
    "struct",
    "enum",
    "trait",
    "impl",
    "interface",
    "mod",
    "module",
    "namespace",
    "type",
    "macro",
    "constructor",
    "record",
    "object",
    "protocol",
    "union",
    "contract",
];
const DEFINES: &[&str] = &["item", "definition", "declaration", "specifier"];

/// Lines such as `10-42 fn load() {`, within `limit` bytes. Inner definitions go first when room is short.
pub fn outline(path: &str, text: &str, limit: usize) -> Option<String> {
    let tree = parse(text, language_of(path).filter(|_| text.len() <= MAX_BYTES)?)?;
    let mut entries = Vec::new();
    collect(&tree.root(), 0, 0, &mut entries);
    let size =
        |level: usize| entries.iter().filter(|(own, _)| *own <= level).map(|(_, line)| line.len() + 1).sum::<usize>();
    let deepest = (1..=2).rfind(|&level| size(level) <= limit).unwrap_or(0);
    let mut outline = String::new();
    for (_, line) in entries.iter().filter(|(level, _)| *level <= deepest) {
        if outline.len() + line.len() >= limit {
            outline.push_str("[more definitions follow; search_code finds them]\n");
            break;
        }
        outline.extend([line, "\n"]);
    }
    Some(outline).filter(|outline| !outline.is_empty())
}

fn collect(parent: &Node<'_>, depth: usize, level: usize, entries: &mut Vec<(usize, String)>) {
    for node in parent.named_children().filter(|_| depth < MAX_DEPTH) {
        let is_listed = is_definition(&node, depth);
        if is_listed {
            let (first, last) = (node.start_pos().line() + 1, node.end_pos().line() + 1);
            let text = node.text();
            let heading = text.lines().map(str::trim).find(|line| !line.starts_with('@')).unwrap_or_default();
            entries.push((level, format!("{first}-{last} {}{}", "  ".repeat(level), clip(heading, 100))));
        }
        if !["function", "method", "constructor"].iter().any(|callable| node.kind().contains(callable)) {
            collect(&node, depth + 1, level + usize::from(is_listed), entries);
        }
    }
}

fn is_definition(node: &Node<'_>, depth: usize) -> bool {
    let kind = node.kind();
    let words: Vec<_> = kind.split('_').collect();
    match words[..] {
        ["method" | "class" | "module"] | ["singleton", "method"] | ["section"] => true,
        ["variable", "declarator"] => {
            depth <= 2 && node.field("value").is_some_and(|value| value.kind().contains("function"))
        }
        [.., "specifier"] if node.field("body").is_none() => false,
        [ref things @ .., last] => DEFINES.contains(&last) && things.iter().any(|word| THINGS.contains(word)),
        [] => false,
    }
}
