//! A place in the program's source.

use std::fmt;
use std::sync::Arc;

/// The source file and line that an instruction was compiled from. `Display` gives `file:line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub(crate) file: Arc<str>,
    pub(crate) line: u64,
}

impl SourceLine {
    /// The file's path, as the debug data spells it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u64 {
        self.line
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", crate::text::printable(&self.file), self.line)
    }
}
