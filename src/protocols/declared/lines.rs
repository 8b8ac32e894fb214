//! A command's output as lines of text, the same however its bytes are split into reads.

use encoding_rs::{Decoder, Encoding, UTF_16LE};

/// A longer line is broken.
const MAX_LINE_BYTES: usize = 64 << 10;

/// How to read a line that isn't UTF-8.
#[derive(Clone, Copy)]
pub enum CodePage {
    Web(&'static Encoding),
    /// One of the console's pages, such as 437 or 850, which the web never adopted.
    Console(&'static oem_cp::code_table_type::TableType),
}

impl CodePage {
    pub fn numbered(number: u16) -> Option<Self> {
        let web = codepage::to_encoding(number).filter(|encoding| encoding.is_ascii_compatible()).map(Self::Web);
        web.or_else(|| oem_cp::code_table::DECODING_TABLE_CP_MAP.get(&number).map(Self::Console))
    }

    fn decode(self, line: &[u8]) -> String {
        let mut text = match (std::str::from_utf8(line), self) {
            (Ok(text), _) => text.to_owned(),
            (Err(_), Self::Web(encoding)) => encoding.decode_without_bom_handling(line).0.into_owned(),
            (Err(_), Self::Console(table)) => table.decode_string_lossy(line),
        };
        text.retain(|c| c != '\u{feff}');
        text
    }
}

pub struct Lines {
    code_page: CodePage,
    /// The first two bytes, until both are there. They say whether the stream is UTF-16.
    start: Option<Vec<u8>>,
    wide: Option<Decoder>,
    line: Vec<u8>,
    follows_return: bool,
}

impl Lines {
    pub fn new(code_page: CodePage) -> Self {
        Self { code_page, start: Some(Vec::new()), wide: None, line: Vec::new(), follows_return: false }
    }

    /// The lines that these bytes complete. A carriage return ends one too, since that is how progress is redrawn.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        if let Some(mut start) = self.start.take() {
            start.extend_from_slice(bytes);
            let Some(&[first, second]) = start.first_chunk() else {
                self.start = Some(start);
                return Vec::new();
            };
            let marked = Encoding::for_bom(&[first, second]).map(|(encoding, _)| encoding);
            // `cmd /u` and `wsl.exe` write UTF-16 without a BOM.
            self.wide = marked.or((second == 0).then_some(UTF_16LE)).map(Encoding::new_decoder);
            return self.push(&start);
        }
        let Some(decoder) = &mut self.wide else { return self.split(bytes) };
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(bytes, &mut text, false);
        self.split(text.as_bytes())
    }

    pub fn finish(mut self) -> Vec<String> {
        let start = self.start.take().unwrap_or_default();
        let mut lines = self.split(&start);
        lines.extend((!self.line.is_empty()).then(|| self.code_page.decode(&self.line)));
        lines
    }

    fn split(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        // Zeros are what is left of UTF-16 that one program wrote amid another's output.
        for &byte in bytes.iter().filter(|byte| **byte != 0) {
            let follows_return = std::mem::replace(&mut self.follows_return, byte == b'\r');
            let is_break = match byte {
                b'\n' | b'\r' => !follows_return,
                _ => self.line.len() >= MAX_LINE_BYTES && (byte & 0xC0 != 0x80 || self.line.len() > MAX_LINE_BYTES + 3),
            };
            lines.extend(is_break.then(|| self.code_page.decode(&std::mem::take(&mut self.line))));
            self.line.extend((byte != b'\n' && byte != b'\r').then_some(byte));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_encoding_gives_the_same_lines_however_it_is_split() {
        let text = "5%\r9%\r\n\nGröße";
        let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let cases = [
            (850, text.into()),
            (850, wide(text)),
            (850, wide(&format!("\u{feff}{text}"))),
            (850, b"5%\r9%\r\n\nGr\x94\xe1e".to_vec()),
            (1252, b"5%\r9%\r\n\nGr\xf6\xdfe".to_vec()),
        ];
        for (page, bytes) in cases {
            for size in 1..bytes.len() {
                let mut lines = Lines::new(CodePage::numbered(page).unwrap());
                let read: Vec<_> = bytes.chunks(size).flat_map(|chunk| lines.push(chunk)).collect();
                assert_eq!([read, lines.finish()].concat(), ["5%", "9%", "", "Größe"]);
            }
        }
    }
}
