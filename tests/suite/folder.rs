//! Runs the command in a folder of its own.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A folder that holds `scene.xml`, in which the command runs.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn with(scene: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("scene.xml"), scene).unwrap();
        Self(folder)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stiction"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    /// The exit status, standard output and standard error.
    pub fn call(&self, line: &str) -> (i32, String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let (status, out, errors) = self.call(&format!("{line} --json"));
        assert_eq!((status, errors.as_str()), (0, ""));
        let json: Value = serde_json::from_str(&out).unwrap();
        assert!(json["warnings"].is_array());
        json
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.0.path().join(name), contents).unwrap();
        self
    }
}
