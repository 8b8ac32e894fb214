//! The toolsets, and their names.

/// A group of tools that a client is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toolset {
    /// Hands off tasks and plans, and follows them.
    Core,
    /// Patches and structural rewrites.
    Edit,
    /// Optimises a metric.
    Evolve,
    /// Anser's tools.
    Anser,
    /// windows-llm-bridge's tools.
    Wlb,
    /// One tool for each declared tool.
    Tools,
}

pub const TOOLSETS: &[(&str, Toolset)] = &[
    ("core", Toolset::Core),
    ("edit", Toolset::Edit),
    ("evolve", Toolset::Evolve),
    ("anser", Toolset::Anser),
    ("wlb", Toolset::Wlb),
    ("tools", Toolset::Tools),
];

impl std::str::FromStr for Toolset {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let unknown =
            || format!("the toolsets are {}", TOOLSETS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "));
        TOOLSETS.iter().find(|(name, _)| *name == given).map(|(_, toolset)| *toolset).ok_or_else(unknown)
    }
}
