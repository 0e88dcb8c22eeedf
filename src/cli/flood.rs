//! Keeps a flood of like messages from burying the one that differs. The JSON report has them all.

use std::collections::BTreeMap;
use std::fmt::Display;

const SHOWN_OF_A_KIND: usize = 5;

/// How many messages a run has had, by level and kind.
#[derive(Default)]
pub struct Flood(BTreeMap<(&'static str, String), (usize, String)>);

impl Flood {
    /// The line for `message`, or nothing if enough with this `cause` have been shown.
    pub fn line(&mut self, level: &'static str, cause: &str, message: impl Display) -> String {
        // Causes that differ only in a count or an address are of one kind.
        let words = cause.split(' ').filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
        let (count, _) =
            self.0.entry((level, words.collect())).or_insert_with(|| (0, cause.to_owned()));
        *count += 1;
        if *count > SHOWN_OF_A_KIND { String::new() } else { format!("{level}: {message}\n") }
    }

    /// A line for each kind of which some were held back.
    pub fn rest(&self) -> String {
        let cut = self.0.iter().filter(|(_, (count, _))| *count > SHOWN_OF_A_KIND);
        cut.map(|((level, _), (count, cause))| {
            let (more, cause) = (count - SHOWN_OF_A_KIND, hotswap::printable(cause));
            format!("{level}: {more} more of this kind, which --report lists: {cause}\n")
        })
        .collect()
    }
}
