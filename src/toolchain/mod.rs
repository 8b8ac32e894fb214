//! What brant knows of package managers and build tools: which of their files are dependencies, which were made from
//! the project's own sources, and what a command needs in order to find them.

pub mod cargo;
pub mod native;
pub mod node;
pub mod python;
mod reading;

use std::path::Path;

use crate::model::is_lock_file;
pub use crate::protocols::text::name_of;

/// Small ignored files that an installer generates, and that a project doesn't start without.
pub const GENERATED: &[&str] = &[
    "**/*.egg-info",
    "**/_version.py",
    "**/Cargo.lock",
    ".husky/_",
    ".pnp.*",
    ".yarn/cache",
    ".yarn/install-state.gz",
    ".yarn/unplugged",
];

const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "Gemfile",
    "Pipfile",
    "build.gradle",
    "build.gradle.kts",
    "composer.json",
    "deno.json",
    "environment.yml",
    "go.mod",
    "go.work",
    "mix.exs",
    "package.json",
    "pnpm-workspace.yaml",
    "pom.xml",
    "pubspec.yaml",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    ".pre-commit-config.yaml",
];

const OUTPUT_FOLDERS: &[&str] =
    &[".next", "_build", "bin", "build", "builddir", "cjs", "dist", "esm", "lib", "obj", "out", "target"];

/// Patterns of the folders that hold what a tool fetched or made. `lib` and `bin` hold sources as often.
pub const GENERATED_FOLDERS: &[&str] = &[
    ".*",
    "_build",
    "_site",
    "build*",
    "cjs",
    "cmake-build-*",
    "coverage",
    "dist",
    "esm",
    "htmlcov",
    "node_modules",
    "obj",
    "out",
    "site-packages",
    "target",
    "vendor",
    "venv",
];

const SOURCE_EXTENSIONS: &str = "c cc cjs cpp cs css dart ex go h hpp hs java js jsx kt lua mjs php py pyi rb rs scala \
    scss sh sql svelte swift ts tsx vue zig";

pub fn is_source_file(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.split(' ').any(|known| known == extension))
}

/// Whether a change to this file can change what the setup command fetches.
pub fn is_manifest(path: &str) -> bool {
    let name = name_of(path);
    MANIFESTS.contains(&name)
        || is_lock_file(name)
        || name.ends_with(".csproj")
        || (path.contains("requirements") && name.ends_with(".txt"))
}

/// Whether a change to this file can change the rules of a build, which few build tools notice.
pub fn is_build_rule(path: &str) -> bool {
    let name = name_of(path).to_lowercase();
    let beginnings = ["makefile", "gnumakefile", "cmakelists", "meson", "configure", "tsconfig", ".gitattributes"];
    let endings = [".mk", ".cmake", ".gradle", ".gradle.kts", ".ninja"];
    is_manifest(path)
        || beginnings.iter().any(|beginning| name.starts_with(beginning))
        || endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether a package manager filled `folder`.
pub fn holds_packages(folder: &Path) -> bool {
    ["node_modules", "vendor"].iter().any(|name| folder.ends_with(name)) || python::is_environment(folder)
}

/// Whether a build tool filled `folder`, to judge by its name or its files.
pub fn holds_output(folder: &Path) -> bool {
    folder.is_dir() && !holds_packages(folder) && (is_named_as_output(folder) || native::is_build_folder(folder))
}

pub fn is_named_as_output(folder: &Path) -> bool {
    OUTPUT_FOLDERS.iter().any(|name| folder.ends_with(name))
}
