//! What brant puts into a request unasked, and leaves out for a server that refuses it.

/// A part of a request that some servers need, and some refuse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// `reasoning_effort`, unless the user chose one.
    Effort,
    TemplateOptions,
    StreamOptions,
    /// The thinking of earlier replies.
    Thinking,
    RequiredCall,
    ForbiddenCall,
}

impl Part {
    /// Each with the words by which a refusal names it. The first that fits is meant.
    const NAMES: &[(Self, &[&str])] = &[
        (Self::TemplateOptions, &["chat_template_kwargs"]),
        (Self::Effort, &["reasoning_effort", "reasoning effort", "reasoning value", "support thinking"]),
        (Self::StreamOptions, &["stream_options"]),
        (Self::Thinking, &["reasoning"]),
        (Self::RequiredCall, &["tool_choice"]),
        (Self::ForbiddenCall, &["tool_choice"]),
    ];
}

/// The parts to leave out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialect(Vec<Part>);

impl Dialect {
    pub fn without(parts: &[Part]) -> Self {
        Self(parts.to_vec())
    }

    pub fn has(&self, part: Part) -> bool {
        !self.0.contains(&part)
    }

    /// The one to try after a request with these optional parts was refused, if any is worth trying.
    pub fn after_refusal(&self, sent: &[Part], complaint: &str) -> Option<Self> {
        let is_named = |(_, words): &&(Part, &[&str])| words.iter().any(|word| complaint.contains(word));
        let mut named = Part::NAMES.iter().filter(is_named).map(|(part, _)| *part).peekable();
        let dropped = match named.peek() {
            // An effort that the user chose is theirs to change.
            Some(Part::Effort) if !sent.contains(&Part::Effort) => Vec::new(),
            Some(_) => Vec::from_iter(named.find(|part| sent.contains(part))),
            None if sent.contains(&Part::RequiredCall) => vec![Part::RequiredCall],
            None if is_about_fields(complaint) => sent.to_vec(),
            None => Vec::new(),
        };
        (!dropped.is_empty()).then(|| Self([self.0.clone(), dropped].concat()))
    }

    pub fn learn(&mut self, other: &Self) {
        let new: Vec<_> = other.0.iter().copied().filter(|part| self.has(*part)).collect();
        self.0.extend(new);
    }
}

fn is_about_fields(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    ["extra inputs", "additional properties", "unknown field", "unknown param", "unrecognized", "unsupported param"]
        .iter()
        .any(|words| complaint.contains(words))
}
