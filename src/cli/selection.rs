//! `--only`: the kernels and sites at which `--rule` and `--preset` hold.

use crate::diff::demangled;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use wildmatch::WildMatch;

#[derive(Clone)]
pub struct Choice {
    pub text: String,
    name: WildMatch,
    addresses: Range<u64>,
    has_matched: Arc<AtomicBool>,
}

impl Choice {
    /// `KERNEL`, `KERNEL@ADDRESS` or `KERNEL@START..END`. No kernel means any.
    pub fn parse(text: &str) -> Result<Choice, String> {
        let address = |digits: &str| {
            let number = digits.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
            number.ok_or("expected an address such as 0x1bc0 after @, or two with .. between them")
        };
        let (name, addresses) = match text.rsplit_once('@') {
            None => (text, 0..u64::MAX),
            Some((name, place)) => match place.split_once("..") {
                Some((start, end)) => (name, address(start)?..address(end)?),
                None => (name, address(place).map(|start| start..start.saturating_add(1))?),
            },
        };
        if addresses.is_empty() {
            return Err("the range holds no address".into());
        }
        let name = WildMatch::new(if name.is_empty() { "*" } else { name });
        Ok(Choice { text: text.into(), name, addresses, has_matched: Arc::default() })
    }

    pub fn has_matched(&self) -> bool {
        self.has_matched.load(Ordering::Relaxed)
    }
}

pub fn addresses_in(choices: &[Choice], symbol: &str) -> Vec<Range<u64>> {
    let readable = demangled(symbol);
    let matching =
        choices.iter().filter(|it| it.name.matches(symbol) || it.name.matches(&readable));
    let noted = matching.inspect(|choice| choice.has_matched.store(true, Ordering::Relaxed));
    noted.map(|choice| choice.addresses.clone()).collect()
}
