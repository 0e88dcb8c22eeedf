//! Verifies a rewritten container: each object by execution, and everything else by its bytes.

use super::format::Format;
use super::walk::{Found, Part, Purpose, Walk};
use crate::elf;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::verify::{self, FindingKind, Verification, VerifyOptions};

pub fn verify(original: &[u8], rewritten: &[u8], options: &VerifyOptions) -> Result<Verification> {
    let mut listing = Options::new().jobs(options.jobs);
    listing.processor = options.processor.unwrap_or(listing.processor);
    if !Format::of(original).is_container() {
        // Another processor's code runs on no model of A0, so it would pass with any fault.
        if let Ok((_, found)) = elf::identify(original)
            && let Some(what) = listing.mismatch(found)
        {
            return Err(Error::WrongInput(format!(
                "the original is {what}; to verify it as such, give its ISA names"
            )));
        }
        return verify::verify(original, rewritten, options);
    }
    let list = |bytes, name| -> Result<Found> {
        Ok(Walk::run(bytes, &listing, Purpose::List).map_err(|error| error.within(name))?.1)
    };
    let (old, new) = (list(original, "the original")?, list(rewritten, "the rewritten file")?);

    let mut result = Verification::empty();
    for location in new.stale_hashes.iter().filter(|stale| !old.stale_hashes.contains(stale)) {
        let detail = "the bundle's hash is stale, so a cache may bring back the old code";
        result.add(FindingKind::Difference, location, detail.into());
    }
    for code in new.skipped.iter().filter(|code| code.may_run) {
        result.add(FindingKind::NotVerified, &code.location, code.message.clone());
    }
    let size = |(_, part): &(String, Part)| match part {
        Part::Object(bytes) => bytes.len() as f64,
        Part::Kept(_) => 0.0,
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
                let verified = verify::verify(before, after, &options);
                result.append(&old.0, verified.map_err(|error| error.within(&old.0))?);
                done += size(old);
            }
            (Part::Kept(before), Part::Kept(after)) if before == after => {}
            _ => result.add(FindingKind::Difference, &old.0, "its bytes have changed".into()),
        }
    }
    Ok(result)
}
