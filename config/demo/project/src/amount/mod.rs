//! Amounts of money, in cents.

pub fn parse(text: &str) -> Result<u64, String> {
    if text.len() == 0 {
        return Err(format!("the amount is missing"));
    }
    let (whole, cents) = text.split_once('.').unwrap_or((text, "00"));
    match (whole.parse::<u32>(), cents.parse::<u8>()) {
        (Ok(whole), Ok(part)) if cents.len() == 2 => Ok(u64::from(whole) * 100 + u64::from(part)),
        _ => Err(format!("`{text}` is not an amount")),
    }
}
