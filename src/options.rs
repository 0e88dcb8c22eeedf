//! What the caller asks for.

use crate::error::{Error, Result};
use crate::processor::{IsaName, Processor, Stepping};
use crate::rules::{Apply, B0_RULES, PRESET_MODES, Preset, RULES, Rule};
use crate::workers::StopFlag;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// How to rewrite. The default is gfx1250 B0 to A0, with every rule in its default mode.
///
/// ```
/// let options = hotswap::Options::new().rule("wmma-k128", "scaled")?.jobs(1);
/// let options = options.preset("cautious".parse()?).placement("inline".parse()?);
/// # assert_eq!("trap".parse::<hotswap::OnFailure>()?, hotswap::OnFailure::Trap);
/// # assert!("sideways".parse::<hotswap::Detail>().is_err());
/// # assert!(options.rule("wmma-k128", "sideways").is_err());
/// # Ok::<(), hotswap::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) processor: Processor,
    source: Stepping,
    target: Stepping,
    /// For each of `RULES`.
    modes: Vec<Mode>,
    pub(crate) preset: Preset,
    pub(crate) keeps_launch: bool,
    pub(crate) device_name: Option<DeviceName>,
    pub(crate) stop: StopFlag,
    pub(crate) selection: Option<Selection>,
    strict_mode: bool,
    pub(crate) jobs: usize,
    pub(crate) placement: Placement,
    pub(crate) entry_trampolines: bool,
    pub(crate) on_failure: OnFailure,
    pub(crate) detail: Detail,
    pub(crate) pass_through: bool,
    /// How far a branch reaches, in bytes. Tests shrink it, so that small inputs need islands.
    pub(crate) branch_reach: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Off,
    OfPreset,
    /// By its index among the rule's modes.
    Chosen(usize),
}

/// Where a replacement goes when it is longer than what it replaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Trampolines for sites outside loops; a function with such a site in a loop has all its
    /// replacements in line.
    #[default]
    Auto,
    /// Trampolines everywhere.
    Trampoline,
    /// Replacements in line, in every function that can move.
    Inline,
}

/// What to do about a site that cannot be fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// Fail the rewrite.
    #[default]
    Error,
    /// Make the site stop its wave with a trap, warn, and go on.
    Trap,
}

/// What the runtime calls an A0. It looks for code under that name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceName {
    /// `gfx1250`. Nothing is renamed.
    #[default]
    Gfx1250,
    /// `gfx1250-strict`. Entries get that name, and code objects are marked as built for it.
    Strict,
    /// Either. Each `gfx1250` entry stays, and gets a `gfx1250-strict` twin.
    Both,
}

/// How much a report holds. Each level adds to the one before, and takes time and memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Detail {
    /// The verdict, failures, warnings, kernels that grew, and how many sites each rule had.
    Counts,
    /// Every site, the address map, and what the fixes cost.
    #[default]
    Sites,
    /// Every kernel, and the code before and after each change.
    Code,
}

/// Implements `FromStr` with the names that the command line uses.
macro_rules! names {
    ($kind:ident: $($name:literal => $variant:ident),+) => {
        impl std::str::FromStr for $kind {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                match name {
                    $($name => Ok($kind::$variant),)+
                    _ => Err(Error::InvalidOption(format!("{name:?} is not one of {}", [$($name),+].join(", ")))),
                }
            }
        }
    };
}

names!(Preset: "cautious" => Cautious, "standard" => Standard, "fast" => Fast);
names!(Placement: "auto" => Auto, "trampoline" => Trampoline, "inline" => Inline);
names!(OnFailure: "error" => Error, "trap" => Trap);
names!(DeviceName: "gfx1250" => Gfx1250, "gfx1250-strict" => Strict, "both" => Both);
names!(Detail: "counts" => Counts, "sites" => Sites, "code" => Code);

/// A rule as the options configure it.
#[derive(Clone, Copy)]
pub(crate) struct ChosenRule {
    pub rule: &'static Rule,
    pub apply: Apply,
    /// A rule that is off still runs, so that the report can tell what was left unfixed.
    pub is_on: bool,
}

type Select = dyn Fn(&str) -> Vec<Range<u64>> + Send + Sync + RefUnwindSafe;

/// Gives the chosen addresses in the function with this symbol.
#[derive(Clone)]
pub(crate) struct Selection(pub Arc<Select>);

impl std::fmt::Debug for Selection {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Selection")
    }
}

impl Default for Options {
    fn default() -> Self {
        Options {
            processor: Processor::Gfx1250,
            source: Stepping::B0,
            target: Stepping::A0,
            modes: vec![Mode::OfPreset; RULES.len()],
            preset: Preset::default(),
            keeps_launch: false,
            device_name: None,
            stop: StopFlag::default(),
            selection: None,
            strict_mode: false,
            jobs: 0,
            placement: Placement::default(),
            entry_trampolines: false,
            on_failure: OnFailure::default(),
            detail: Detail::default(),
            pass_through: false,
            branch_reach: Self::FULL_REACH,
        }
    }
}

impl Options {
    pub(crate) const FULL_REACH: u32 = 1 << 17;

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets source and target by comgr's names, such as `amdgcn-amd-amdhsa--gfx1250`. The suffix
    /// `:gfx1250-b0-specific+` means B0 and `:gfx1250-b0-specific-` A0; without one the source is
    /// B0 and the target A0. Both must name the same gfx12.5 processor.
    pub fn isa(self, source: &str, target: &str) -> Result<Self, Error> {
        let (source, target) = (IsaName::parse(source)?, IsaName::parse(target)?);
        if source.processor != target.processor {
            let (source, target) = (source.processor.name(), target.processor.name());
            return Err(Error::InvalidOption(format!(
                "cannot rewrite {source} code for another processor, {target}"
            )));
        }
        Ok(Options {
            processor: source.processor,
            source: source.stepping.unwrap_or(Stepping::B0),
            target: target.stepping.unwrap_or(Stepping::A0),
            ..self
        })
    }

    /// Sets a rule, or `all`, to `on`, `off` or one of its [modes](Rule::modes). The last call wins.
    /// `all` with `on` gives each rule the mode of the [preset](Self::preset).
    pub fn rule(mut self, id: &str, mode: &str) -> Result<Self, Error> {
        if id != "all" && RULES.iter().all(|rule| rule.id != id) {
            let known: Vec<_> = RULES.iter().map(|rule| rule.id).collect();
            return Err(Error::InvalidOption(format!(
                "no rule is named {id:?}; the rules are {}",
                known.join(", ")
            )));
        }
        for (rule, chosen) in
            RULES.iter().zip(&mut self.modes).filter(|(rule, _)| id == "all" || id == rule.id)
        {
            *chosen = match (mode, rule.modes().position(|name| name == mode)) {
                ("off", _) => Mode::Off,
                (_, Some(index)) if id != "all" => Mode::Chosen(index),
                ("on", _) => Mode::OfPreset,
                _ => {
                    let own = rule.modes().filter(|&name| name != "on" && id != "all");
                    let known = ["on", "off"].into_iter().chain(own).collect::<Vec<_>>().join(", ");
                    return Err(Error::InvalidOption(format!(
                        "{id} has no mode {mode:?}; its modes are {known}"
                    )));
                }
            };
        }
        Ok(self)
    }

    /// Chooses the modes of the rules that [`rule`](Self::rule) does not name, before or after.
    pub fn preset(self, preset: Preset) -> Self {
        Options { preset, ..self }
    }

    /// Keeps each kernel's occupancy and scratch memory as they were. A loader needs that if the
    /// runtime launches kernels by the original's metadata, as HIP does.
    pub fn keep_launch_limits(self, keeps_launch: bool) -> Self {
        Options { keeps_launch, ..self }
    }

    /// Chooses the name under which the runtime is to find the output. With any name given, a
    /// [check](crate::check) tells of code that would not be found under it.
    pub fn device_name(self, name: DeviceName) -> Self {
        Options { device_name: Some(name), ..self }
    }

    /// Ends the work with [`Error::Stopped`] soon after another thread sets `flag`.
    pub fn stop_when(self, flag: Arc<AtomicBool>) -> Self {
        Options { stop: StopFlag(Some(flag)), ..self }
    }

    /// Makes the [rule settings](Self::rule) and the [preset](Self::preset) hold only at chosen
    /// sites, to track down a wrong result. All other code gets the defaults. `select` gets each
    /// function's symbol, and returns the input's addresses that are chosen in it.
    pub fn only(
        self,
        select: impl Fn(&str) -> Vec<Range<u64>> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Options { selection: Some(Selection(Arc::new(select))), ..self }
    }

    /// What holds outside the selection.
    pub(crate) fn unselected(&self) -> Self {
        let Options { modes, preset, .. } = Options::default();
        Options { modes, preset, ..self.clone() }
    }

    /// The most threads to use. 1 keeps all work on the calling thread; 0, the default, allows one
    /// for each core. Small objects stay on the calling thread in any case.
    pub fn jobs(self, jobs: usize) -> Self {
        Options { jobs, ..self }
    }

    /// Chooses where longer replacements go.
    pub fn placement(self, placement: Placement) -> Self {
        Options { placement, ..self }
    }

    /// Starts each kernel with a harmless memory instruction, since on every gfx12.5 processor a
    /// wave's first one must not be in a clause.
    pub fn entry_trampolines(self, entry_trampolines: bool) -> Self {
        Options { entry_trampolines, ..self }
    }

    /// For a B0 target, clears the multicast mask of tensor loads that run outside a cluster.
    pub fn strict_mode(self, strict_mode: bool) -> Self {
        Options { strict_mode, ..self }
    }

    /// Chooses what a site that cannot be fixed leads to.
    pub fn on_failure(self, on_failure: OnFailure) -> Self {
        Options { on_failure, ..self }
    }

    /// Chooses how much the report holds. The output is the same.
    pub fn detail(self, detail: Detail) -> Self {
        Options { detail, ..self }
    }

    /// Takes any input, as a walk over a folder needs. One that is no container and no code object
    /// for the source processor comes back unchanged, and is not an [`Error::WrongInput`].
    pub fn pass_through(self, pass_through: bool) -> Self {
        Options { pass_through, ..self }
    }

    /// Whether an object for `processor` is one that these options are about.
    pub(crate) fn takes(&self, processor: Processor) -> bool {
        processor == self.processor
            || (processor, self.processor) == (Processor::Gfx1250Strict, Processor::Gfx1250)
    }

    /// What an object for `processor` is, if these options do not take it.
    pub(crate) fn mismatch(&self, processor: Processor) -> Option<String> {
        let (found, wanted) = (processor.name(), self.processor.name());
        (!self.takes(processor))
            .then(|| format!("a code object for another GPU ({found}), not for {wanted}"))
    }

    /// Whether an object for `processor` is to become A0 code.
    pub(crate) fn converts_to_a0(&self, processor: Processor) -> bool {
        (processor, self.source, self.target) == (Processor::Gfx1250, Stepping::B0, Stepping::A0)
    }

    pub(crate) fn wants_strict_name(&self) -> bool {
        matches!(self.device_name, Some(DeviceName::Strict | DeviceName::Both))
    }

    /// Refuses settings that contradict each other.
    pub(crate) fn validate(&self) -> Result<()> {
        if self.wants_strict_name() && !self.converts_to_a0(self.processor) {
            let why = "the device name gfx1250-strict needs a rewrite from B0 to A0";
            return Err(Error::InvalidOption(why.into()));
        }
        Ok(())
    }

    pub(crate) fn rules_for(&self, processor: Processor) -> Vec<ChosenRule> {
        let is_strict_b0 =
            processor == Processor::Gfx1250 && self.target == Stepping::B0 && self.strict_mode;
        let rules: &[&Rule] = match () {
            _ if self.converts_to_a0(processor) => &RULES,
            _ if is_strict_b0 => &B0_RULES,
            _ => &[],
        };
        let choose = |&rule: &&'static Rule| {
            let mode = RULES
                .iter()
                .zip(&self.modes)
                .find(|(known, _)| known.id == rule.id)
                .map(|it| *it.1);
            let index = match mode {
                Some(Mode::Chosen(index)) => Some(index),
                _ => {
                    let of_preset =
                        PRESET_MODES.iter().find(|it| it.0 == self.preset && it.1.id == rule.id);
                    rule.modes().position(|name| of_preset.is_some_and(|it| it.2 == name))
                }
            };
            let (_, apply) =
                *index.and_then(|index| rule.modes.get(index)).unwrap_or(&rule.modes[0]);
            ChosenRule { rule, apply, is_on: mode != Some(Mode::Off) }
        };
        rules.iter().map(choose).collect()
    }
}
