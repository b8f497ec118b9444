//! Writes files whole or not at all.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{Error, Result, input_error};

/// The longest chain of symbolic links that is followed, as on Linux.
const MOST_LINKS: usize = 40;

/// A file that takes its place only on [`commit`](Self::commit). Dropped before that, it leaves no trace.
///
/// Create it before a long run, so that an unwritable path is found at once.
pub(crate) struct OutputFile {
    /// As the user gave it.
    path: PathBuf,
    writer: BufWriter<File>,
    /// The temporary file and the path that it will replace. A device or pipe is written directly.
    pending: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    /// Opens a temporary file beside `path`, or beside what `path` links to.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() || path.file_name().is_none() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(input_error!("`{}` is not the name of a file; give a file to write", path.display()));
        }
        Self::open(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => input_error!("{}: its folder does not exist; create it first", path.display()),
            // The text of the error itself would name the temporary file.
            kind => input_error!("{}: cannot write here ({kind}); choose another path", path.display()),
        })
    }

    fn open(path: &Path) -> io::Result<Self> {
        let target = follow_links(path);
        let permissions = match path.metadata() {
            Ok(metadata) => {
                // Opening also refuses a read-only file, which a rename would replace.
                let file = OpenOptions::new().append(true).open(path)?;
                if !metadata.is_file() || is_descriptor(&target) {
                    return Ok(Self { path: path.to_owned(), writer: BufWriter::new(file), pending: None });
                }
                Some(metadata.permissions())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let (file, temporary) = temporary_beside(&target, permissions)?;
        Ok(Self { path: path.to_owned(), writer: BufWriter::new(file), pending: Some((temporary, target)) })
    }

    /// Its path, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its path, unless it is a device or pipe.
    pub fn lasting_path(&self) -> Option<&Path> {
        self.pending.as_ref().map(|_| self.path.as_path())
    }

    /// The error to report when a write to this file fails.
    pub fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Run(format!("{}: writing failed: {cause}", self.path.display()))
    }

    /// Finishes the file and moves it into place.
    pub fn commit(mut self) -> Result<()> {
        self.finish().map_err(|error| self.failure(error))
    }

    fn finish(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        let Some((temporary, target)) = self.pending.take() else { return Ok(()) };
        self.writer.get_ref().sync_all()?;
        Ok(temporary.persist(target)?)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Whether a path names an open descriptor. `/dev/stdout` leads to one, and the file behind it must not be replaced.
fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc")
}

/// The end of a chain of symbolic links, which need not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        match fs::read_link(&path) {
            Ok(next) if !is_descriptor(&path) => path = path.parent().unwrap_or(Path::new("")).join(next),
            _ => break,
        }
    }
    path
}

/// A new file in the folder of `target`, with the given permissions or else the usual ones.
fn temporary_beside(target: &Path, permissions: Option<Permissions>) -> io::Result<(File, TempPath)> {
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let create = |path: &Path| File::create_new(path);
    let (file, path) =
        tempfile::Builder::new().prefix(".stiction-").suffix(".tmp").make_in(folder, create)?.into_parts();
    if let Some(permissions) = permissions {
        file.set_permissions(permissions)?;
    }
    Ok((file, path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(path: &Path, text: &str) -> OutputFile {
        let mut file = OutputFile::create(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    #[test]
    fn the_old_file_stands_until_the_commit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.csv");
        write(&path, "old").commit().unwrap();
        drop(write(&path, "abandoned"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        let file = write(&path, "new");
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        file.commit().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
    }

    #[test]
    fn a_bad_path_is_refused_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let message = |path: &Path| OutputFile::create(path).err().unwrap().to_string();
        assert!(message(folder.path()).contains("not the name of a file"));
        assert!(message(&folder.path().join("missing/out.csv")).contains("folder does not exist"));
    }

    #[cfg(unix)]
    #[test]
    fn links_and_permissions_are_kept() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let folder = tempfile::tempdir().unwrap();
        let (link, real) = (folder.path().join("link"), folder.path().join("real"));
        symlink("real", &link).unwrap();
        write(&link, "first").commit().unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        write(&link, "second").commit().unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "second");
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}
