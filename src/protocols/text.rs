//! Bytes to text and back, without loss, and text cut to size.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16LE, WINDOWS_1252};

use crate::model::{Code, Failure, Result};

const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";
/// A byte that isn't UTF-8 travels through text as this private-use character plus its value.
const STRAY_BYTES: u32 = 0x10_FE00;

/// How a file's text is stored. Encoding what was decoded gives the same bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// UTF-8, perhaps with a few stray bytes.
    #[default]
    Utf8,
    Utf8Bom,
    Utf16Le,
    Utf16Be,
    /// A guess: Latin-1 and its Windows superset. The bytes of any other encoding also survive the round trip.
    Windows1252,
}

/// The text in `bytes`, or `None` if they are binary.
pub fn decode(bytes: &[u8]) -> Option<(String, Encoding)> {
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((wide, bom_bytes)) if wide != UTF_8 => {
            let text = wide.decode_without_bom_handling_and_without_replacement(&bytes[bom_bytes..])?;
            let encoding = if wide == UTF_16LE { Encoding::Utf16Le } else { Encoding::Utf16Be };
            (!text.contains('\0')).then(|| (text.into_owned(), encoding))
        }
        _ if is_binary(bytes) => None,
        Some((_, bom_bytes)) => Some((from_bytes(&bytes[bom_bytes..]), Encoding::Utf8Bom)),
        None if is_mostly_utf8(bytes) => Some((from_bytes(bytes), Encoding::Utf8)),
        None => Some((WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(), Encoding::Windows1252)),
    }
}

pub fn is_utf16(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

impl Encoding {
    pub fn encode(self, text: &str) -> Result<Vec<u8>> {
        let utf16 = || "\u{FEFF}".encode_utf16().chain(text.encode_utf16());
        match self {
            Self::Utf8 => Ok(to_bytes(text)),
            Self::Utf8Bom => Ok([UTF8_BOM, &to_bytes(text)].concat()),
            Self::Utf16Le => Ok(utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Ok(utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Windows1252 => to_windows_1252(text),
        }
    }
}

/// Any bytes as text, such that [`to_bytes`] gives them back.
pub fn from_bytes(bytes: &[u8]) -> String {
    let stray = |byte: &u8| char::from_u32(STRAY_BYTES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if may_hold_strays(chunk.valid()) {
            for c in chunk.valid().chars() {
                match stray_byte(c) {
                    Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(stray)),
                    None => text.push(c),
                }
            }
        } else {
            text.push_str(chunk.valid());
        }
        text.extend(chunk.invalid().iter().filter_map(stray));
    }
    text
}

pub fn to_bytes(text: &str) -> Vec<u8> {
    if !may_hold_strays(text) {
        return text.as_bytes().to_vec();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stray_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

fn may_hold_strays(text: &str) -> bool {
    memchr::memchr(0xF4, text.as_bytes()).is_some()
}

fn stray_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(STRAY_BYTES)?).ok()
}

fn to_windows_1252(text: &str) -> Result<Vec<u8>> {
    let (bytes, _, lossy) = WINDOWS_1252.encode(text);
    if !lossy {
        return Ok(bytes.into_owned());
    }
    let foreign = text.chars().find(|c| !c.is_ascii() && WINDOWS_1252.encode(&c.to_string()).2).unwrap_or('?');
    Err(Failure::new(
        Code::NotText,
        format!("the file is not UTF-8, and was read as Latin-1, which has no `{foreign}`"),
    )
    .hint("Write that character as an escape, or convert the file to UTF-8 with `iconv` first."))
}

fn is_binary(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(8192)];
    let controls = start.iter().filter(|byte| matches!(byte, 1..=6 | 14..=25 | 28..=31)).count();
    // A PDF may be all ASCII, and is still no use as text.
    memchr::memchr(0, bytes).is_some() || bytes.starts_with(b"%PDF-") || (controls > 4 && controls * 20 > start.len())
}

/// One damaged byte must not turn a whole UTF-8 file into Latin-1.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let valid = || bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii()).count();
    let stray = || bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    std::str::from_utf8(bytes).is_ok() || valid() >= stray()
}

/// A file that a person wrote, in any usual encoding, as text with LF endings. `None` if it is binary.
pub fn decode_document(bytes: &[u8]) -> Option<String> {
    decode(bytes).map(|(text, _)| text.replace("\r\n", "\n"))
}

/// The start of `text`, within `limit` bytes and a mark.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// The first line of `text` that says anything, clipped.
pub fn headline(text: &str, limit: usize) -> String {
    clip(text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default(), limit).into_owned()
}

/// The start and end of `text` within `limit` bytes, with a line that says how much is left out.
pub fn head_and_tail(text: &str, limit: usize) -> Cow<'_, str> {
    const MARK_BYTES: usize = 48;
    if text.len() <= limit {
        return text.into();
    }
    let room = limit.saturating_sub(MARK_BYTES);
    let head = &text[..text.floor_char_boundary(room / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - (room - room / 3))..];
    // Whole lines read better, unless a line is so long that little would remain.
    let head =
        head.rsplit_once('\n').map(|(lines, _)| lines).filter(|lines| lines.len() > head.len() / 2).unwrap_or(head);
    let tail =
        tail.split_once('\n').map(|(_, lines)| lines).filter(|lines| lines.len() > tail.len() / 2).unwrap_or(tail);
    format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len()).into()
}

/// `text` without escape sequences and control characters, so that a terminal only shows it.
pub fn printable(text: &str) -> String {
    // The library drops tabs and carriage returns, and an unfinished sequence swallows the rest of what it is given.
    let strip = |cell: &str| if cell.contains('\x1b') { strip_ansi_escapes::strip_str(cell) } else { cell.to_owned() };
    let plain = |state: &str| state.split('\t').map(strip).collect::<Vec<_>>().join("\t");
    // A line that was redrawn with a carriage return shows its last state.
    let last_state = |line: &str| line.rsplit('\r').map(plain).find(|state| !state.is_empty()).unwrap_or_default();
    let mut shown = text.split('\n').map(last_state).collect::<Vec<_>>().join("\n");
    shown.retain(|c| !c.is_control() || c == '\n' || c == '\t');
    shown
}

/// `text` as one word of a POSIX shell. A NUL passes, and is refused where the command is started.
pub fn shell_quote(text: &str) -> Cow<'_, str> {
    shlex::Quoter::new().allow_nul(true).quote(text).expect("shlex refuses nothing but NUL")
}

/// `text` without the names, passwords and tokens that stand before the hosts of its addresses.
pub fn without_credentials(text: &str) -> String {
    static LOGIN: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r#"(https?://)[^/\s"'<>]*@"#).expect("the pattern is valid"));
    if text.contains('@') { LOGIN.replace_all(text, "$1").into_owned() } else { text.to_owned() }
}

/// A path's last step.
pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 10;
    let shown: Vec<_> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_decodes_encodes_to_the_same_bytes() {
        let pieces: [&[u8]; 10] = [
            b"a",
            b"\r\n",
            b"\xE9",
            b"\x81",
            "é".as_bytes(),
            UTF8_BOM,
            b"\xFF\xFE",
            b"b\0",
            "\u{10FEE9}".as_bytes(),
            b"\xF4",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut decoded = 0;
        for _ in 0..5000 {
            let bytes: Vec<u8> =
                (0..rng.usize(0..6)).flat_map(|_| pieces[rng.usize(..pieces.len())]).copied().collect();
            assert_eq!(to_bytes(&from_bytes(&bytes)), bytes);
            if let Some((text, encoding)) = decode(&bytes) {
                assert_eq!(encoding.encode(&text).unwrap(), bytes);
                decoded += 1;
            }
        }
        assert!(decoded > 3000);
    }

    #[test]
    fn encodings_are_told_apart() {
        assert_eq!(decode(b"caf\xE9"), Some(("café".into(), Encoding::Windows1252)));
        assert_eq!(decode(b"\xFF\xFEh\0i\0"), Some(("hi".into(), Encoding::Utf16Le)));
        assert_eq!(decode(b"\xEF\xBB\xBFhi"), Some(("hi".into(), Encoding::Utf8Bom)));
        assert_eq!(decode(b"%PDF-1.7\n"), None);
        assert_eq!(decode(b"\x89PNG\r\n\x1a\n\0"), None);
    }

    #[test]
    fn head_and_tail_keeps_its_bound() {
        for text in ["é".repeat(5000), "line\n".repeat(5000)] {
            for limit in [100, 101, 2048] {
                assert!(head_and_tail(&text, limit).len() <= limit);
            }
        }
    }

    #[test]
    fn terminals_get_only_text() {
        assert_eq!(printable("\x1b[31mred\x1b[0m\r\n\x1b]0;title\x0710%\r99%\x08\u{9b}\n"), "red\n99%\n");
        assert_eq!(printable("\x1b[1ma\tb\r\x1b[K\n\x1b]unfinished\nc"), "a\tb\n\nc");
    }
}
