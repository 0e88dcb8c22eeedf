//! Reads one MessagePack value, within limits.

use crate::error::{Error, Result, malformed};
use rmpv::Value;

/// A tree takes some forty times the room of its encoding. A kpack entry has about 100 bytes.
const MAX_SIZE: usize = 16 << 20;
/// The reader counts two levels for each map.
const MAX_DEPTH: usize = 64;

pub fn read(bytes: &[u8], what: &str) -> Result<Value> {
    let mut allowed = &bytes[..bytes.len().min(MAX_SIZE)];
    rmpv::decode::read_value_with_max_depth(&mut allowed, MAX_DEPTH).map_err(|error| {
        if allowed.is_empty() && bytes.len() > MAX_SIZE {
            return Error::TooLarge(format!("{what} passes the limit of 16 MiB"));
        }
        malformed(format!("{what} cannot be read: {error}"))
    })
}
