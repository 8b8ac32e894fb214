//! The names of a session's stages.

pub fn stage_name(session: &str, stage: u32) -> String {
    format!("{session}_stage{stage}")
}

/// The session and the stage that `name` would mean, if it is not a session's own name.
pub fn split_stage(name: &str) -> Option<(&str, u32)> {
    let (session, stage) = name.rsplit_once("_stage")?;
    let stage = stage.parse().ok().filter(|stage| *stage > 1 && !session.is_empty())?;
    (stage_name(session, stage) == name).then_some((session, stage))
}
