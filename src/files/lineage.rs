//! Keeps `.evo/lineage.json` in the user's folder.

use std::io::ErrorKind;
use std::path::Path;

use super::{EditOptions, Files};
use crate::model::{Code, Failure, OrFail, Result};
use crate::protocols::lineage::{Lineage, PATH};

const MAX_BYTES: u64 = 32 << 20;

impl Files {
    fn lineage_bytes(&self) -> Result<Option<Vec<u8>>> {
        match self.dir.metadata(PATH) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Ok(about) if !about.is_file() || about.len() > MAX_BYTES => {
                Err(self.unusable_lineage("it is not a file of at most 32 MiB".into()))
            }
            _ => self.dir.read(PATH).map(Some).map_err(|error| self.unusable_lineage(error.to_string())),
        }
    }

    fn unusable_lineage(&self, why: String) -> Failure {
        Failure::new(
            Code::InvalidInput,
            format!("{} can't be read as a lineage: {why}", self.root.join(PATH).display()),
        )
        .hint("Repair it, or move it aside. It has not been changed.")
    }

    pub(crate) fn require_sound_lineage(&self) -> Result<()> {
        Lineage::parse(self.lineage_bytes()?.as_deref()).map(drop).map_err(|why| self.unusable_lineage(why))
    }

    /// brant's processes take turns by a lock on the folder. Anser takes none, so a change of its own starts this over.
    pub(crate) fn update_lineage(&self, change: impl Fn(&mut Lineage)) -> Result<()> {
        let folder = Path::new(PATH).parent().unwrap_or(Path::new("."));
        let turn =
            self.dir.create_dir_all(folder).and_then(|()| self.dir.open(folder)).map(cap_std::fs::File::into_std);
        let _turn =
            turn.and_then(|turn| turn.lock().map(|()| turn)).or_fail(Code::Io, self.root.join(folder).display())?;
        loop {
            let before = self.lineage_bytes()?;
            let mut lineage = Lineage::parse(before.as_deref()).map_err(|why| self.unusable_lineage(why))?;
            change(&mut lineage);
            let text = lineage.into_text();
            if self.lineage_bytes()? == before {
                let mut transaction = super::transaction::Transaction::new(self);
                transaction
                    .put_bytes(&transaction.resolve(PATH, super::paths::LastLink::Follow)?, text.into_bytes())?;
                return transaction.commit(EditOptions::default().force(true)).map(drop);
            }
        }
    }
}
