//! Paths as the two sides of WSL spell them.

use std::path::{Path, PathBuf};

/// How one WSL distribution sees its Windows host.
#[derive(Clone, Debug)]
pub struct Wsl {
    /// Empty if it is not known.
    pub distribution: String,
    /// Where the drives are mounted.
    pub mounts: PathBuf,
}

pub fn is_windows_path(path: &str) -> bool {
    matches!(path.as_bytes(), [drive, b':'] | [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic())
        || path.starts_with(r"\\")
        || path.to_lowercase().starts_with("//wsl")
}

impl Wsl {
    /// `settings` is the text of /etc/wsl.conf.
    pub fn new(distribution: &str, settings: &str) -> Self {
        let section = settings.split('[').find_map(|section| section.strip_prefix("automount]")).unwrap_or_default();
        let root = section.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "root");
        let mounts =
            root.and_then(|(_, value)| value.split('#').next()).map_or("/mnt", |value| value.trim().trim_matches('"'));
        Self { distribution: distribution.to_owned(), mounts: mounts.into() }
    }

    /// `None` for a network share or another distribution, which has no path here.
    pub fn to_linux(&self, path: &str) -> Option<PathBuf> {
        let path = path.strip_prefix(r"\\?\UNC").or_else(|| path.strip_prefix(r"\\?\")).unwrap_or(path);
        let mut parts = path.split(['\\', '/']).filter(|part| !part.is_empty());
        let top = match parts.next()?.to_lowercase().as_str() {
            "wsl$" | "wsl.localhost" => parts
                .next()
                .filter(|name| self.distribution.is_empty() || name.eq_ignore_ascii_case(&self.distribution))
                .map(|_| PathBuf::from("/"))?,
            drive => self.mounts.join(drive.strip_suffix(':').filter(|letter| letter.len() == 1)?),
        };
        Some(parts.fold(top, |path, part| path.join(part)))
    }

    pub fn to_windows(&self, path: &Path) -> String {
        let parts = |path: &Path| path.to_string_lossy().replace('/', "\\");
        let mut inside = path.strip_prefix(&self.mounts).unwrap_or(Path::new("")).iter();
        match inside.next().and_then(|drive| drive.to_str()).filter(|drive| drive.len() == 1) {
            Some(drive) => format!("{}:\\{}", drive.to_uppercase(), parts(inside.as_path())),
            None => format!(r"\\wsl.localhost\{}{}", self.distribution, parts(path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_cross_in_both_directions() {
        let wsl = Wsl::new("Ubuntu", "");
        for (windows, linux) in [(r"D:\my repo\a", "/mnt/d/my repo/a"), (r"\\wsl.localhost\Ubuntu\home\me", "/home/me")]
        {
            assert!(is_windows_path(windows) && !is_windows_path(linux));
            assert_eq!((wsl.to_linux(windows), wsl.to_windows(Path::new(linux))), (Some(linux.into()), windows.into()));
        }
        let linux = ["c:/x/", r"\\?\C:\x", r"\\wsl$\ubuntu\x", r"\\wsl$\Debian\x", r"\\server\share"]
            .map(|path| wsl.to_linux(path));
        assert_eq!(linux, [Some("/mnt/c/x".into()), Some("/mnt/c/x".into()), Some("/x".into()), None, None]);
        assert_eq!(
            Wsl::new("U", "[boot]\nroot=/no\n[automount]\r\nroot = \"/\" # short\r\n").to_linux(r"C:\x"),
            Some("/c/x".into())
        );
    }
}
