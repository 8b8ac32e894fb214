//! What a path holds: a file or a link.

pub const LINK_MODE: u32 = 0o120_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A file without a mode gets the usual one for new files.
    File {
        bytes: Vec<u8>,
        mode: Option<u32>,
    },
    Link(Vec<u8>),
}

impl Entry {
    pub fn bytes(&self) -> &[u8] {
        let (Self::File { bytes, .. } | Self::Link(bytes)) = self;
        bytes
    }

    /// The same content as git's `mode` describes it.
    pub fn with_git_mode(&self, git_mode: u32) -> Self {
        let bytes = self.bytes().to_vec();
        let own = if let Self::File { mode, .. } = self { *mode } else { None };
        match (git_mode, git_mode & 0o100 != 0) {
            (LINK_MODE, _) => Self::Link(bytes),
            // Git knows only whether a file runs, so whoever may read it may run it.
            (_, true) => Self::File { bytes, mode: Some(own.map_or(0o755, |own| own | (own & 0o444) >> 2)) },
            (_, false) => Self::File { bytes, mode: own.map(|own| own & !0o111) },
        }
    }
}
