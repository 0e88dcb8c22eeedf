//! Verifies a rewritten container: each object by execution, and everything else by its bytes.

use super::position::{Found, Part};
use super::target;
use crate::elf;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::processor::{Processor, plain_name};
use crate::verify::{self, FindingKind, Verification, VerifyOptions};
use std::collections::HashMap;

/// The options under which the parts of both inputs are listed.
pub fn listing(options: &VerifyOptions) -> Options {
    let mut listing = Options::new().jobs(options.jobs).pass_through(true);
    listing.processor = options.processor.unwrap_or(listing.processor);
    listing.stop = options.stop.clone();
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
    let (pairs, unpaired) = pair(&old.parts, &new.parts);
    let (total, mut done) = (pairs.iter().map(|pair| size(pair.0)).sum::<f64>(), 0.0);
    for (old, new) in pairs {
        match (&old.1, &new.1) {
            (Part::Object(before), Part::Object(after)) => {
                let options = options.for_share(done / total..(done + size(old)) / total);
                let verified = verify::verify(&before.load(1)?, &after.load(1)?, &options);
                result.append(&new.0, verified.map_err(|error| error.within(&new.0))?);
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
    if let Some(location) = unpaired {
        let detail = "from here on, the two files hold different entries";
        result.add(FindingKind::Difference, location, detail.into());
    }
    Ok(result)
}

type NamedPart = (String, Part);

/// Pairs the parts in order, as far as that goes, and gives the location at which it does not. An
/// object may have taken an A0's other name, or may have gained a twin under it.
fn pair<'a>(
    old: &'a [NamedPart],
    new: &'a [NamedPart],
) -> (Vec<(&'a NamedPart, &'a NamedPart)>, Option<&'a str>) {
    let (mut pairs, mut old) = (Vec::new(), old.iter().peekable());
    // The objects that a twin can be of, by the location that it would have.
    let mut models = HashMap::new();
    for new in new {
        let (place, is_object) = (unnumbered(&new.0), matches!(new.1, Part::Object(_)));
        let is_renamed = |old: &&NamedPart| {
            let (old, plain) = (unnumbered(&old.0), plain_name(&place));
            is_object && plain_name(&old) == plain && !is_strict(&old)
        };
        let model = models.remove(&plain_name(&place)).filter(|_| is_object && is_strict(&place));
        let same = old.next_if(|old| unnumbered(&old.0) == place);
        let Some(found) = same.or(model).or_else(|| old.next_if(is_renamed)) else {
            return (pairs, Some(&old.next().unwrap_or(new).0));
        };
        if is_object && !is_strict(&place) {
            models.insert(plain_name(&place), found);
        }
        pairs.push((found, new));
    }
    (pairs, old.next().map(|part| part.0.as_str()))
}

/// Whether the last part of a location, which names an entry, has the strict name.
fn is_strict(location: &str) -> bool {
    let entry = location.rsplit(": ").next().unwrap_or_default();
    target::a0_name(entry) == Some(Processor::Gfx1250Strict)
}

/// A location without the numbers of offload binaries, since a twin comes in a binary of its own.
fn unnumbered(location: &str) -> String {
    let is_number =
        |part: &&str| part.strip_prefix("binary ").is_some_and(|it| it.parse::<u32>().is_ok());
    location.split(": ").filter(|part| !is_number(part)).collect::<Vec<_>>().join(": ")
}
