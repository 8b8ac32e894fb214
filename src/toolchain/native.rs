//! CMake and Meson, whose tests run in a build folder that must be made first.

use std::path::Path;

use super::reading::read;
use crate::protocols::text::shell_quote;

pub fn is_build_folder(folder: &Path) -> bool {
    folder.join("CMakeCache.txt").exists() || folder.join("meson-private").exists()
}

/// The command that makes the user's build folder `name` again, if `check` needs it and doesn't make it.
pub fn rebuild_command(checkout: &Path, name: &str, check: &str) -> Option<String> {
    let mut words = check.split(|c: char| c.is_whitespace() || "=;&'\"".contains(c)).map(Path::new);
    let uses_folder = words.any(|word| word.strip_prefix(".").unwrap_or(word).starts_with(name));
    let configures = [" -B", " -S", "--preset", "cmake ..", "meson setup"].iter().any(|step| check.contains(step));
    if !uses_folder || configures {
        return None;
    }
    let (folder, quoted) = (checkout.join(name), shell_quote(name));
    if folder.join("meson-private").exists() {
        return Some(format!("{{ test -d {quoted} || meson setup {quoted}; }} && meson compile -C {quoted}"));
    }
    let cache = read(&folder.join("CMakeCache.txt"))?;
    let options: String = cache.lines().filter_map(option).map(|option| format!(" {}", shell_quote(&option))).collect();
    Some(format!("cmake -S . -B {quoted}{options} && cmake --build {quoted}"))
}

/// The argument for a line of CMake's cache that the user may have chosen.
fn option(line: &str) -> Option<String> {
    let (name, rest) = line.split_once(':').filter(|_| !line.starts_with(['#', '/']))?;
    let (kind, value) = rest.split_once('=').filter(|(_, value)| !value.is_empty())?;
    // CMake's own switches are many, and what it has found out about the machine it will find again.
    let is_the_projects = !name.starts_with("CMAKE_") && matches!(kind, "BOOL" | "UNINITIALIZED");
    match name {
        "CMAKE_GENERATOR" => Some(format!("-G{value}")),
        "CMAKE_BUILD_TYPE" | "CMAKE_C_COMPILER" | "CMAKE_CXX_COMPILER" | "CMAKE_CXX_STANDARD" | "CMAKE_PREFIX_PATH" => {
            Some(format!("-D{name}={value}"))
        }
        _ => is_the_projects.then(|| format!("-D{name}={value}")),
    }
}
