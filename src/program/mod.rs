//! The code of an object as units that can be examined, and moved, on their own.

mod idiom;
mod listing;
mod marks;
mod partition;
mod piece;
mod references;
mod scalars;
mod stream;

pub use idiom::Idiom;
pub use listing::{Extent, Listing, without_padding};
pub use marks::{MarkTable, Marks};
pub use partition::{Fact, Partition, Unit};
pub use piece::{Entry, Piece};
pub use references::{Branch, Reference, ReferenceKind, References};
pub use scalars::{ScalarEffect, ScalarSet};
pub use stream::{InstId, Stream};
