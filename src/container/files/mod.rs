//! Inputs that need not fit in memory: wheels, tarballs, images, and any other file.
//!
//! Memory follows the largest member. What a compressed file expands to goes to unnamed files in
//! the folder that `TMPDIR` names.
//!
//! ```
//! use hotswap::files::{Contents, Scope};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let input = Contents::open("fixtures/gemm_fp8.co".as_ref())?;
//! let scope = Scope::excluding(["tests"])?;
//! let (output, report) = scope.rewrite(&input, &hotswap::Options::new())?;
//! let mut bytes = Vec::new();
//! output.unwrap_or(input).write_to(&mut bytes)?;
//! assert_eq!(report.size().1, Some(bytes.len() as u64));
//! # Ok(())
//! # }
//! ```

mod contents;
mod image;

pub use super::target::strict_kpack_path;
pub use contents::Contents;
pub use image::{Image, NewFile};

use super::position::Purpose;
use super::{compare, run};
use crate::error::Error;
use crate::options::Options;
use crate::report::Report;
use crate::verify::{Verification, VerifyOptions};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use std::path::Path;

/// Which files of an archive are worked on. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Scope(GlobSet);

impl Scope {
    /// Leaves out each file that one of these globs matches, and all in a folder that one matches.
    /// A glob matches the last parts of a path, or with a leading `/` the whole of it.
    pub fn excluding(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Scope, Error> {
        let mut set = GlobSetBuilder::new();
        for glob in globs {
            let text = glob.as_ref().trim_start_matches("./").trim_end_matches('/');
            let whole = text.strip_prefix('/').map_or_else(|| format!("**/{text}"), Into::into);
            for pattern in [format!("{whole}/**"), whole] {
                let built = GlobBuilder::new(&pattern).literal_separator(true).build();
                let invalid =
                    |error: globset::Error| format!("bad glob {text:?}: {}", error.kind());
                set.add(built.map_err(invalid).map_err(Error::InvalidOption)?);
            }
        }
        set.build().map(Scope).map_err(|error| Error::InvalidOption(error.to_string()))
    }

    /// Whether a file with this relative path is left out.
    pub fn excludes(&self, path: impl AsRef<Path>) -> bool {
        self.0.is_match(path)
    }

    /// Like [`check`](crate::check).
    pub fn check(&self, input: &Contents, options: &Options) -> Result<Report, Error> {
        run::check(&input.0, options, &|path| self.excludes(path))
    }

    /// Like [`rewrite`](crate::rewrite). There is no output if it would equal the input. An output
    /// refers to the input's file, which must not change until that has been written.
    pub fn rewrite(
        &self,
        input: &Contents,
        options: &Options,
    ) -> Result<(Option<Contents>, Report), Error> {
        let (output, report) = run::rewrite(&input.0, options, &|path| self.excludes(path))?;
        Ok((output.map(Contents), report))
    }

    /// Like [`verify`](crate::verify()).
    pub fn verify(
        &self,
        original: &Contents,
        rewritten: &Contents,
        options: &VerifyOptions,
    ) -> Result<Verification, Error> {
        run::verify(&original.0, &rewritten.0, options, &|path| self.excludes(path))
    }

    /// The same for an image in a folder.
    pub fn check_image(&self, image: &Image, options: &Options) -> Result<Report, Error> {
        let (_, found) = image.walk(options, Purpose::Check, &|path| self.excludes(path))?;
        Ok(run::report(found, (image.size(), None)))
    }

    /// Gives the files that change. Written in this order, they leave a whole image at every step.
    pub fn rewrite_image(
        &self,
        image: &Image,
        options: &Options,
    ) -> Result<(Vec<NewFile>, Report), Error> {
        let (edits, found) = image.walk(options, Purpose::Rewrite, &|path| self.excludes(path))?;
        let (files, size) = image.new_files(edits);
        Ok((files, run::report(found, (image.size(), Some(size)))))
    }

    /// The same for two images in folders.
    pub fn verify_images(
        &self,
        original: &Image,
        rewritten: &Image,
        options: &VerifyOptions,
    ) -> Result<Verification, Error> {
        compare::containers(original, rewritten, options, |image, listing| {
            Ok(image.walk(listing, Purpose::List, &|path| self.excludes(path))?.1)
        })
    }
}

/// The `RECORD` of an installed Python package, with the right hash and size in each line for
/// whose path `file` gives contents. `None` if they are right already.
pub fn updated_record(
    record: &[u8],
    mut file: impl FnMut(&str) -> Result<Option<Contents>, Error>,
) -> Result<Option<Vec<u8>>, Error> {
    super::inventories::record::updated(record, |path| Ok(file(path)?.map(|contents| contents.0)))
}
