//! Account names, such as `expenses:food`.

pub fn parse(text: &str) -> Result<Vec<&str>, String> {
    let parts: Vec<&str> = text.split(':').collect();
    if parts.iter().any(|part| part.len() == 0) {
        return Err(format!("`{text}` has an empty part"));
    }
    Ok(parts)
}
