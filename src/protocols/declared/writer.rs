//! What the interpreters' quoting has in common.

/// Follows an interpreter's quoting through the author's text.
pub trait Writer {
    fn text(&mut self, text: &str);
    /// `next` is the author's text after it, up to the next placeholder.
    fn value(&mut self, value: &str, next: &str) -> Result<(), String>;
    fn literal(&mut self, value: &str, next: &str) -> Result<(), String> {
        self.value(value, next)
    }
    fn written(&self) -> &str;
    fn finish(self: Box<Self>) -> String;
}

/// It means the same anywhere, to any interpreter.
pub fn is_plain(value: &str) -> bool {
    !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
}

pub const ONLY_PLAIN: &str = "stands where nothing can be quoted, so it may hold only letters, digits and `_-./`";
