//! Git's binary patches: base 85 over zlib, holding either the new file or a delta.

use std::io::Read;

use super::reader::{MAX_PATCH_BYTES, Reader};
use crate::model::{Code, Failure, Result};

const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

#[derive(Debug, PartialEq)]
pub struct BinaryChange {
    forward: Payload,
    /// Undoes the change, and so proves that the file is the one that the patch was made from.
    backward: Option<Payload>,
}

#[derive(Debug, PartialEq)]
struct Payload {
    is_delta: bool,
    compressed: Vec<u8>,
}

impl BinaryChange {
    pub(super) fn parse(reader: &mut Reader<'_>) -> Result<Self> {
        let forward = Payload::parse(reader)?.ok_or_else(|| reader.invalid("expected `literal` or `delta`"))?;
        Ok(Self { forward, backward: Payload::parse(reader)? })
    }

    pub fn apply(&self, old: &[u8]) -> Result<Vec<u8>> {
        let fits =
            |new: &Vec<u8>| self.backward.as_ref().is_none_or(|backward| backward.apply(new).as_deref() == Some(old));
        self.forward.apply(old).filter(fits).ok_or_else(|| {
            Failure::new(Code::NoMatch, "the binary patch is damaged, or was made from another version of the file")
                .hint("Make the diff again from the file as it is now.")
        })
    }
}

impl Payload {
    fn parse(reader: &mut Reader<'_>) -> Result<Option<Self>> {
        let kind = reader.take(|line| ["literal ", "delta "].iter().position(|kind| line.starts_with(kind)));
        let Some(kind) = kind else { return Ok(None) };
        let mut compressed = Vec::new();
        while let Some(line) = reader.peek().filter(|line| !line.is_empty()) {
            compressed.extend(decode_line(line.as_bytes()).ok_or_else(|| reader.invalid("this is not git's base 85"))?);
            reader.at += 1;
        }
        reader.skip_blank_lines();
        Ok(Some(Self { is_delta: kind == 1, compressed }))
    }

    fn apply(&self, old: &[u8]) -> Option<Vec<u8>> {
        let mut data = Vec::new();
        flate2::read::ZlibDecoder::new(&self.compressed[..])
            .take(MAX_PATCH_BYTES as u64 + 1)
            .read_to_end(&mut data)
            .ok()?;
        if data.len() > MAX_PATCH_BYTES {
            return None;
        }
        if self.is_delta { apply_delta(old, &data) } else { Some(data) }
    }
}

fn decode_line(line: &[u8]) -> Option<Vec<u8>> {
    let (length, digits) = match line.split_first()? {
        (letter @ b'A'..=b'Z', digits) => (letter - b'A' + 1, digits),
        (letter @ b'a'..=b'z', digits) => (letter - b'a' + 27, digits),
        _ => return None,
    };
    let mut bytes = Vec::new();
    for group in digits.as_chunks::<5>().0 {
        let add = |value: u32, digit: &u8| value.checked_mul(85)?.checked_add(memchr::memchr(*digit, DIGITS)? as u32);
        bytes.extend(group.iter().try_fold(0, add)?.to_be_bytes());
    }
    bytes.get(..length.into()).map(<[u8]>::to_vec)
}

/// The delta format is that of gitformat-pack(5).
fn apply_delta(old: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let (old_size, new_size) = (read_size(&mut delta)?, read_size(&mut delta)?);
    if old_size != old.len() || new_size > MAX_PATCH_BYTES {
        return None;
    }
    let mut new = Vec::new();
    while let Some(&command) = delta.split_off_first() {
        if command & 0x80 == 0 {
            new.extend_from_slice(delta.split_off(..usize::from(command))?);
        } else {
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| command >> bit & 1 == 1) {
                fields[bit] = *delta.split_off_first()?;
            }
            let fields = u64::from_le_bytes(fields);
            let (offset, size) = (fields as u32 as usize, (fields >> 32) as usize);
            new.extend_from_slice(old.get(offset..)?.get(..if size == 0 { 0x1_0000 } else { size })?);
        }
        if new.len() > new_size {
            return None;
        }
    }
    (new.len() == new_size).then_some(new)
}

fn read_size(delta: &mut &[u8]) -> Option<usize> {
    let mut size = 0;
    for shift in [0, 7, 14, 21] {
        let byte = *delta.split_off_first()?;
        size |= usize::from(byte & 0x7F) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}
