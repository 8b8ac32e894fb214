//! Months, such as `2026-03`.

pub fn parse(text: &str) -> Result<(u16, u8), String> {
    let (year, month) = text.split_once('-').ok_or_else(|| format!("`{text}` has no dash"))?;
    match (year.parse(), month.parse()) {
        (Ok(year), Ok(month @ 1..=12)) => Ok((year, month)),
        _ => Err(format!("`{text}` is not a month")),
    }
}
