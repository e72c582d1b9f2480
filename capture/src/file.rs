//! The checks that videos and stills share.

use std::{fs::File, path::Path};

use crate::Fault;

/// Opens a regular file that is not empty, and gives its length in bytes.
pub(crate) fn open(path: &Path) -> Result<(File, u64), Fault> {
    // Look first: opening a pipe would block until someone writes to it.
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        Err(Fault::Directory)
    } else if !metadata.is_file() {
        Err(Fault::NotAFile)
    } else if metadata.len() == 0 {
        Err(Fault::Empty)
    } else {
        Ok((File::open(path)?, metadata.len()))
    }
}
