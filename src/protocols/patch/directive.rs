//! The `***` lines of the formats in `envelope`.

#[derive(Clone, Copy, PartialEq)]
pub enum Directive<'a> {
    Begin,
    End,
    EndOfFile,
    Create(&'a str),
    Add(&'a str),
    Delete(&'a str),
    Rename(&'a str),
    Update(&'a str),
    MoveTo(&'a str),
    Unknown,
}

pub fn directive(line: &str) -> Option<Directive<'_>> {
    let rest = line.strip_prefix("*** ")?;
    let (name, value) = rest
        .split_once(':')
        .map_or((rest.trim_end_matches([' ', '*', '\r']), None), |(name, value)| (name, Some(value.trim())));
    if name.len() > 40 || !name.chars().all(|c| c.is_ascii_alphabetic() || c == ' ') {
        return None;
    }
    let name = name.trim().to_lowercase();
    Some(match (name.as_str(), value) {
        ("begin patch", None) => Directive::Begin,
        ("end patch", None) => Directive::End,
        ("end of file", None) => Directive::EndOfFile,
        ("create file", Some(path)) => Directive::Create(path),
        ("add file", Some(path)) => Directive::Add(path),
        ("delete file", Some(path)) => Directive::Delete(path),
        ("rename file", Some(paths)) => Directive::Rename(paths),
        ("update file", Some(path)) => Directive::Update(path),
        ("move to", Some(path)) => Directive::MoveTo(path),
        (_, Some(_)) => Directive::Unknown,
        // A banner such as `*** IMPORTANT ***` is content.
        (_, None) => return None,
    })
}

pub fn starts_at(line: &str) -> bool {
    directive(line).is_some()
}
