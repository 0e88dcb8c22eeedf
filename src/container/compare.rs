//! Verifies a rewritten container: each object by execution, and everything else by its bytes.

use super::position::{Found, Part};
use crate::elf;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::verify::{self, FindingKind, Verification, VerifyOptions};

/// The options under which the parts of both inputs are listed.
pub fn listing(options: &VerifyOptions) -> Options {
    let mut listing = Options::new().jobs(options.jobs).pass_through(true);
    listing.processor = options.processor.unwrap_or(listing.processor);
    listing
}

pub fn objects(original: &[u8], rewritten: &[u8], options: &VerifyOptions) -> Result<Verification> {
    // Another processor's code runs on no model of A0, so it would pass with any fault.
    if let Ok((_, found)) = elf::identify(original)
        && let Some(what) = listing(options).mismatch(found)
    {
        return Err(Error::WrongInput(format!(
            "the original is {what}; to verify it as such, give its ISA names"
        )));
    }
    verify::verify(original, rewritten, options)
}

/// `list` gives the parts of one input.
pub fn containers<T>(
    original: T,
    rewritten: T,
    options: &VerifyOptions,
    list: impl Fn(T, &Options) -> Result<Found>,
) -> Result<Verification> {
    let list = |input, name| list(input, &listing(options)).map_err(|error| error.within(name));
    let (old, new) = (list(original, "the original")?, list(rewritten, "the rewritten file")?);

    let mut result = Verification::empty();
    let known: std::collections::HashSet<_> = old.stale_hashes.iter().collect();
    for (location, why) in new.stale_hashes.iter().filter(|stale| !known.contains(stale)) {
        result.add(FindingKind::Difference, location, (*why).into());
    }
    for code in new.skipped.iter().filter(|code| code.may_run) {
        result.add(FindingKind::NotVerified, &code.location, code.message.clone());
    }
    let size = |(_, part): &(String, Part)| match part {
        Part::Object(bytes) => bytes.size() as f64,
        _ => 0.0,
    };
    let (total, mut done) = (old.parts.iter().map(size).sum::<f64>(), 0.0);
    for index in 0..old.parts.len().max(new.parts.len()) {
        let (old, new) = match (old.parts.get(index), new.parts.get(index)) {
            (Some(old), Some(new)) if old.0 == new.0 => (old, new),
            (old, new) => {
                let location = old.or(new).map_or("", |part| &part.0);
                let detail = "from here on, the two files hold different entries";
                result.add(FindingKind::Difference, location, detail.into());
                break;
            }
        };
        match (&old.1, &new.1) {
            (Part::Object(before), Part::Object(after)) => {
                let options = options.for_share(done / total..(done + size(old)) / total);
                let verified = verify::verify(&before.load(1)?, &after.load(1)?, &options);
                result.append(&old.0, verified.map_err(|error| error.within(&old.0))?);
                done += size(old);
            }
            (Part::Kept(before), Part::Kept(after)) if before == after => {}
            (Part::Attributes(before), Part::Attributes(after)) if before == after => {}
            (Part::Attributes(_), _) => {
                let detail = "its owner, mode, time, link or other attributes have changed";
                result.add(FindingKind::Difference, &old.0, detail.into());
            }
            _ => result.add(FindingKind::Difference, &old.0, "its bytes have changed".into()),
        }
    }
    Ok(result)
}
