//! What was done to one code object. Addresses are those of the loaded image, as a disassembler
//! shows them.

use super::{Action, Change, Cost, Kernel, Site, SiteCount, Verdict};
use crate::error::FailedSite;
use crate::options::Detail;
use crate::text::printable;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// What was done to one code object.
#[derive(Clone, Debug)]
pub struct ObjectReport {
    pub(crate) detail: Detail,
    pub(crate) location: String,
    pub(crate) size: (u64, Option<u64>),
    pub(crate) is_changed: bool,
    pub(crate) gains_entry_prefix: bool,
    /// Whether the runtime does not find it under the device name that was asked for.
    pub(crate) is_misnamed: bool,
    pub(crate) counts: Vec<SiteCount>,
    pub(crate) sites: Vec<Site>,
    pub(crate) failures: Vec<FailedSite>,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) growth: Vec<KernelGrowth>,
    pub(crate) costs: Vec<Cost>,
    /// `None` if none was asked for, or there is no output.
    pub(crate) address_map: Option<Vec<MappedRange>>,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) changes: Vec<Change>,
}

impl ObjectReport {
    /// This is no `Default`, with which a caller could turn an error into a safe verdict.
    pub(crate) fn empty(detail: Detail) -> ObjectReport {
        ObjectReport {
            detail,
            location: String::new(),
            size: (0, None),
            is_changed: false,
            gains_entry_prefix: false,
            is_misnamed: false,
            counts: Vec::new(),
            sites: Vec::new(),
            failures: Vec::new(),
            warnings: Vec::new(),
            growth: Vec::new(),
            costs: Vec::new(),
            address_map: None,
            kernels: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Where in the input it lies, such as `bundle 3: hipv4-amdgcn-amd-amdhsa--gfx1250`. Empty if
    /// it is the input itself.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// Whether the object, as it came, can run on A0.
    pub fn verdict(&self) -> Verdict {
        let any = |wanted: fn(Action) -> bool| self.counts.iter().any(|it| wanted(it.action));
        if !self.failures.is_empty() || any(|action| action == Action::Trapped) {
            Verdict::Unfixable
        } else if self.gains_entry_prefix
            || self.is_misnamed
            || any(|action| action != Action::Warned)
        {
            Verdict::NeedsRewrite
        } else {
            Verdict::Safe
        }
    }

    /// Whether the rewrite changes its bytes. A safe object's revision tag may change.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Its size in bytes, and that of its rewritten form unless there are [failures](Self::failures).
    pub fn size(&self) -> (u64, Option<u64>) {
        self.size
    }

    /// The sites that cannot be fixed, in address order. Only [`check`](crate::check) gives any.
    pub fn failures(&self) -> &[FailedSite] {
        &self.failures
    }

    /// Every kernel, by address. Empty below [`Detail::Code`].
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The replaced code, by address. Empty below [`Detail::Code`].
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The sites, counted; sorted by rule and action.
    pub fn counts(&self) -> &[SiteCount] {
        &self.counts
    }

    /// One entry for each rule that matched an instruction, in address order. Empty with
    /// [`Detail::Counts`].
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// What the user should know although the rewrite succeeded.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The kernels that now declare more registers.
    pub fn growth(&self) -> &[KernelGrowth] {
        &self.growth
    }

    /// The kernels and functions that the fixes make slower, those that lose most first. Empty with
    /// [`Detail::Counts`].
    pub fn costs(&self) -> &[Cost] {
        &self.costs
    }

    /// The input's code that now lies elsewhere, in address order. Everything else has not moved.
    /// `None` with [`Detail::Counts`], and if there are failures.
    pub fn address_map(&self) -> Option<&[MappedRange]> {
        self.address_map.as_deref()
    }

    /// Where the input's instruction at `address` is in the output, or where its replacement begins.
    /// `None` without an [address map](Self::address_map).
    pub fn new_address(&self, address: u64) -> Option<u64> {
        let map = self.address_map()?;
        let earlier = &map[..map.partition_point(|range| range.old <= address)];
        Some(match earlier.last().filter(|range| range.input().contains(&address)) {
            Some(range) if range.is_replaced => range.new,
            Some(range) => range.new + (address - range.old),
            None => address,
        })
    }
}

/// Something that the user should know. `Display` gives it on one line.
#[derive(Clone, Debug)]
pub struct Warning {
    pub(crate) rule: Option<&'static str>,
    pub(crate) place: Option<(Arc<str>, u64)>,
    pub(crate) message: Cow<'static, str>,
}

impl Warning {
    /// The id of the rule that it comes from, if any.
    pub fn rule(&self) -> Option<&str> {
        self.rule
    }

    /// The kernel or function, unless it concerns the whole object.
    pub fn function(&self) -> Option<&str> {
        self.place.as_ref().map(|place| &*place.0)
    }

    /// The address in the input, unless it concerns the whole object.
    pub fn address(&self) -> Option<u64> {
        self.place.as_ref().map(|place| place.1)
    }

    /// The text. Its wording may change between versions.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some((function, address)) = &self.place {
            write!(f, "{} at {address:#x}: ", printable(function))?;
        }
        self.rule.iter().try_for_each(|rule| write!(f, "{rule}: "))?;
        f.write_str(&self.message)
    }
}

/// A kernel that declares more registers than before. Each pair is (before, after).
#[derive(Clone, Debug)]
pub struct KernelGrowth {
    pub(crate) kernel: String,
    pub(crate) vgprs: (u32, u32),
    pub(crate) sgprs: Option<(u32, u32)>,
    pub(crate) waves: (u32, u32),
}

impl KernelGrowth {
    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// The VGPRs that it declares.
    pub fn vgprs(&self) -> (u32, u32) {
        self.vgprs
    }

    /// The SGPRs that it declares; only the metadata has that count.
    pub fn sgprs(&self) -> Option<(u32, u32)> {
        self.sgprs
    }

    /// How many of its waves fit on one SIMD, going by VGPRs.
    pub fn waves_per_simd(&self) -> (u32, u32) {
        self.waves
    }
}

/// A run of the input's code and where it went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedRange {
    pub(crate) old: u64,
    pub(crate) new: u64,
    pub(crate) old_size: u32,
    pub(crate) new_size: u32,
    pub(crate) is_replaced: bool,
}

impl MappedRange {
    /// Its addresses in the input.
    pub fn input(&self) -> std::ops::Range<u64> {
        self.old..self.old + u64::from(self.old_size)
    }

    /// Its addresses in the output.
    pub fn output(&self) -> std::ops::Range<u64> {
        self.new..self.new + u64::from(self.new_size)
    }

    /// Whether other instructions stand for it. If not, it was copied, and only distances changed.
    pub fn is_replaced(&self) -> bool {
        self.is_replaced
    }
}
