//! Finds the folders that the programs on `PATH` need.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

/// Distributions link these only to folders that every sandbox has, and they are long to read.
const SYSTEM_PROGRAMS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
/// What a program in `bin` loads from beside it.
const BESIDE: [&str; 6] = ["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];
/// Each marks a folder that holds nothing but a toolchain: conda's, Go's, Maven's, Java's or Gradle's.
const WHOLE: [&str; 5] = ["conda-meta", "pkg/tool", "bin/m2.conf", "lib/jrt-fs.jar", "lib/plugins"];
const MOST_LINKS: usize = 8;

/// A folder of programs, with all that they and the programs that it links to load.
pub fn installation(folder: &Path, home: &Path) -> Vec<PathBuf> {
    if is_windows_drive(folder) {
        return Vec::new();
    }
    let mut needed = surroundings(folder, home);
    let is_searched = !SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system));
    let mut pending = if is_searched { links_in(folder) } else { Vec::new() };
    for _ in 0..MOST_LINKS {
        for target in std::mem::take(&mut pending).iter().filter_map(|link| target_of(link)) {
            let Some(beside) = target.parent().filter(|_| is_program(&target) && !is_windows_drive(&target)) else {
                continue;
            };
            match target.ancestors().filter(|above| above.ends_with("node_modules")).last() {
                Some(packages) => needed.push(packages.to_owned()),
                None if beside.ends_with("bin") && !needed.iter().any(|known| known == beside) => {
                    needed.extend(surroundings(beside, home));
                    // A virtual environment's interpreter is one more link.
                    pending.push(beside.join("python"));
                }
                None => needed.push(target.clone()),
            }
            pending.push(target);
        }
    }
    needed
}

/// WSL puts Windows' folders on PATH, and their programs would run outside any sandbox.
fn is_windows_drive(path: &Path) -> bool {
    path.starts_with("/mnt") && path.iter().nth(2).is_some_and(|drive| drive.len() == 1)
}

fn surroundings(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let is_prefix =
        |prefix: &&Path| folder.ends_with("bin") && !home.starts_with(prefix) && *prefix != home.join(".local");
    match folder.parent().filter(is_prefix) {
        Some(prefix) if WHOLE.iter().any(|mark| prefix.join(mark).exists()) => {
            vec![prefix.to_owned(), folder.to_owned()]
        }
        Some(prefix) => BESIDE.iter().map(|name| prefix.join(name)).chain([folder.to_owned()]).collect(),
        None => vec![folder.to_owned()],
    }
}

fn links_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|entry| entry.path()).collect()
}

/// One step along a link, since each step must be there inside the sandbox too.
fn target_of(link: &Path) -> Option<PathBuf> {
    let mut target = link.parent()?.to_owned();
    for step in link.read_link().ok()?.components() {
        match step {
            Component::ParentDir => drop(target.pop()),
            Component::CurDir => {}
            step => target.push(step),
        }
    }
    Some(target)
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
}
