//! The user's package caches, which let a build work offline.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use crate::config::Environment;

#[derive(Debug)]
pub struct Cache {
    /// Its usual path under a home folder. Each lies below the level at which its tool keeps credentials.
    pub name: &'static str,
    /// A variable that moves it, and its path from that variable's folder.
    moved_by: Option<(&'static str, &'static str)>,
    /// How a private home gets it where it can't be overlaid.
    without_overlay: Access,
}

#[derive(Clone, Copy, Debug)]
enum Access {
    /// The tool can do with reading.
    Link,
    /// The tool writes locks down to this depth, so folders are made and files copied that far. The rest is linked.
    Mirror(usize),
    /// The tool adds files to folders at this depth, and only reads those that are there.
    Entries(usize),
    /// The tool writes all over it, so it starts with an empty one.
    Nothing,
}

const fn cache(name: &'static str, moved_by: Option<(&'static str, &'static str)>, without_overlay: Access) -> Cache {
    Cache { name, moved_by, without_overlay }
}

pub const CACHES: &[Cache] = &[
    cache(".bun/install/cache", None, Access::Link),
    cache(".cache/go-build", Some(("GOCACHE", "")), Access::Entries(2)),
    cache(".cache/ms-playwright", Some(("PLAYWRIGHT_BROWSERS_PATH", "")), Access::Link),
    cache(".cache/node/corepack", Some(("COREPACK_HOME", "")), Access::Link),
    cache(".cache/pip", Some(("PIP_CACHE_DIR", "")), Access::Link),
    cache(".cache/pre-commit", Some(("PRE_COMMIT_HOME", "")), Access::Mirror(1)),
    cache(".cache/uv", Some(("UV_CACHE_DIR", "")), Access::Nothing),
    cache(".cache/yarn", None, Access::Mirror(1)),
    cache(".cargo/git", None, Access::Link),
    cache(".cargo/registry", None, Access::Link),
    cache(GRADLE, Some(("GRADLE_USER_HOME", "caches")), Access::Nothing),
    cache(".gradle/jdks", Some(("GRADLE_USER_HOME", "jdks")), Access::Mirror(1)),
    cache(".gradle/wrapper", Some(("GRADLE_USER_HOME", "wrapper")), Access::Mirror(4)),
    cache(".local/share/pnpm/store", None, Access::Link),
    cache(".m2/repository", None, Access::Link),
    cache(".m2/wrapper", None, Access::Link),
    cache(".npm/_cacache", Some(("npm_config_cache", "_cacache")), Access::Link),
    cache(".nuget/packages", Some(("NUGET_PACKAGES", "")), Access::Link),
    cache(".yarn/berry/cache", None, Access::Link),
    cache("go/pkg/mod", Some(("GOPATH", "pkg/mod")), Access::Link),
];

const LARGEST_COPY: u64 = 1 << 20;

/// Gradle has a variable for a cache that it may only read.
pub const GRADLE: &str = ".gradle/caches";

impl Cache {
    /// Where the user has it, if they do.
    pub(super) fn find(&self, env: &Environment, home: &Path) -> Option<PathBuf> {
        let named = |(variable, inside)| Some(Path::new(env.get(variable)?).join(inside));
        let modules = (self.name == "go/pkg/mod").then_some(("GOMODCACHE", ""));
        let in_xdg = self.name.strip_prefix(".cache/").map(|inside| ("XDG_CACHE_HOME", inside));
        let moved = [modules, self.moved_by, in_xdg].into_iter().flatten().find_map(named);
        let folder = moved.unwrap_or_else(|| home.join(self.name));
        (folder.is_absolute() && folder.is_dir() && !home.starts_with(&folder)).then_some(folder)
    }

    /// Whether it is worth lending. A link for each of its entries is not, to a project in another language.
    pub(super) fn is_of_use_in(&self, tree: &Path) -> bool {
        !matches!(self.without_overlay, Access::Entries(_))
            || ["go.mod", "go.work"].iter().any(|name| tree.join(name).exists())
    }

    /// Gives a private home what it can have of `source` without an overlay, unless it has this cache already.
    /// Commands read `source` at `seen_at`.
    pub(super) fn lend(&self, source: &Path, seen_at: &Path, home: &Dir) -> io::Result<()> {
        let name = Path::new(self.name);
        if home.symlink_metadata(name).is_ok() {
            return Ok(());
        }
        home.create_dir_all(name.parent().unwrap_or(name))?;
        match self.without_overlay {
            Access::Link => mirror(source, seen_at, home, name, (0, 0)),
            Access::Mirror(depth) => mirror(source, seen_at, home, name, (depth, LARGEST_COPY)),
            Access::Entries(depth) => mirror(source, seen_at, home, name, (depth, 0)),
            Access::Nothing => Ok(()),
        }
    }
}

/// Makes folders down to `depth`, and copies the files in them that are smaller than `copied`.
fn mirror(source: &Path, seen_at: &Path, home: &Dir, path: &Path, (depth, copied): (usize, u64)) -> io::Result<()> {
    if depth == 0 {
        return home.symlink_contents(seen_at, path);
    }
    home.create_dir(path)?;
    for entry in source.read_dir()? {
        let entry = entry?;
        let (about, inside) = (entry.metadata()?, path.join(entry.file_name()));
        match about.is_file() && about.len() < copied {
            true => home.write(inside, std::fs::read(entry.path())?)?,
            false => mirror(
                &entry.path(),
                &seen_at.join(entry.file_name()),
                home,
                &inside,
                (if about.is_dir() { depth - 1 } else { 0 }, copied),
            )?,
        }
    }
    Ok(())
}
