use std::cell::RefCell;
use std::fs;

use super::*;

const OLD: &[(&str, &str)] = &[("changed", "old"), ("dir/gone", "old"), ("file", "old")];
const NEW: &[(&str, &str)] = &[("changed", "new"), ("dir", "new"), ("file/inside", "new"), ("made/deep", "new")];

fn folder(files: &[(&str, &str)]) -> (tempfile::TempDir, Files) {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files {
        fs::create_dir_all(folder.path().join(parent(path))).unwrap();
        fs::write(folder.path().join(path), content).unwrap();
    }
    let files = Files::open(folder.path()).unwrap();
    (folder, files)
}

/// Every file with its content, and every empty folder.
fn contents(files: &Files) -> BTreeMap<String, String> {
    let entries = ignore::WalkBuilder::new(&files.root).standard_filters(false).build().flatten();
    let leaves = entries.filter(|entry| !fs::read_dir(entry.path()).is_ok_and(|mut inside| inside.next().is_some()));
    let name = |path: &Path| path.strip_prefix(&files.root).unwrap().display().to_string();
    leaves.map(|leaf| (name(leaf.path()), fs::read_to_string(leaf.path()).unwrap_or_default())).collect()
}

fn with(files: &[(&str, &str)], more: &[(&str, &str)]) -> BTreeMap<String, String> {
    files.iter().chain(more).map(|&(path, content)| (path.to_owned(), content.to_owned())).collect()
}

fn swaps(files: &Files) -> Swaps {
    let written: Vec<_> = with(NEW, &[]).into_keys().collect();
    files.swaps_from(&folder(NEW).1, &written, &["dir/gone".into(), "file".into()]).unwrap()
}

#[test]
fn files_and_folders_take_each_others_places() {
    let (_folder, files) = folder(OLD);
    files.install(&swaps(&files), |_| Ok(())).unwrap();
    assert_eq!(contents(&files), with(NEW, &[]));
}

#[test]
fn a_save_at_the_last_moment_undoes_everything_and_stays() {
    for saved in ["changed", "dir/gone", "made/deep"] {
        let (folder, files) = folder(OLD);
        let save = |installation: &Installation| match installation.stage {
            Stage::Exchanging => {
                fs::create_dir_all(folder.path().join(parent(saved)))?;
                fs::write(folder.path().join(saved), "saved")
            }
            _ => Ok(()),
        };
        assert_eq!(files.install(&swaps(&files), save).unwrap_err().code, Code::Conflict);
        assert_eq!(contents(&files), with(OLD, &[(saved, "saved")]));
    }
}

#[test]
fn a_kill_after_any_step_is_undone_from_the_record_and_later_edits_stay() {
    for done in 0..=6 {
        let (folder, files) = folder(OLD);
        let swaps = swaps(&files);
        let recorded = RefCell::new(String::new());
        let die = |installation: &Installation| {
            if matches!(installation.stage, Stage::Exchanging) {
                recorded.replace(serde_json::to_string(installation).unwrap());
                installation.steps[..done].iter().for_each(|step| files.move_in(step, &swaps).unwrap());
                std::panic::resume_unwind(Box::new("killed"));
            }
            Ok(())
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| files.install(&swaps, die))).is_err());
        let edits: &[_] = if done == 4 { &[("changed", "edited")] } else { &[] };
        edits.iter().for_each(|(path, content)| fs::write(folder.path().join(path), content).unwrap());
        files.clear_up(&serde_json::from_str(&recorded.take()).unwrap()).unwrap();
        assert_eq!(contents(&files), with(OLD, edits), "after {done} steps");
    }
}
