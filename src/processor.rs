//! Processors, by comgr's ISA names and by ELF machine number.

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Gfx1250,
    /// The A0 stepping as a compile target.
    Gfx1250Strict,
    Gfx1251,
    Generic,
}

const PROCESSORS: [(Processor, &str, u8); 4] = [
    (Processor::Gfx1250, "gfx1250", 0x49),
    (Processor::Gfx1250Strict, "gfx1250-strict", 0xeb),
    (Processor::Gfx1251, "gfx1251", 0x5a),
    (Processor::Generic, "gfx12-5-generic", 0x5b),
];

impl Processor {
    /// From the low byte of `e_flags`.
    pub fn from_machine(machine: u8) -> Option<Processor> {
        PROCESSORS.iter().find(|entry| entry.2 == machine).map(|entry| entry.0)
    }

    pub fn machine(self) -> u8 {
        PROCESSORS[self as usize].2
    }

    /// How the newer triples, such as `amdgpu12.50-amd-amdhsa`, start.
    pub fn architecture(self) -> &'static str {
        match self {
            Processor::Gfx1250 => "amdgpu12.50-",
            Processor::Gfx1250Strict => "amdgpu12.50s-",
            Processor::Gfx1251 => "amdgpu12.51-",
            Processor::Generic => "amdgpu12.5-",
        }
    }

    pub fn name(self) -> &'static str {
        PROCESSORS[self as usize].1
    }
}

pub const B0_FEATURE: &str = ":gfx1250-b0-specific+";
pub const A0_FEATURE: &str = ":gfx1250-b0-specific-";

/// A target id, or a text that holds some, with `gfx1250` for `gfx1250-strict` and no stepping.
pub fn plain_name(name: &str) -> String {
    let (plain, strict) = (Processor::Gfx1250, Processor::Gfx1250Strict);
    let name = name.replace(B0_FEATURE, "").replace(A0_FEATURE, "");
    name.replace(strict.name(), plain.name()).replace(strict.architecture(), plain.architecture())
}

/// The same with `gfx1250-strict` for `gfx1250`.
pub fn strict_name(name: &str) -> String {
    let (plain, strict) = (Processor::Gfx1250, Processor::Gfx1250Strict);
    let name = plain_name(name).replace(plain.name(), strict.name());
    name.replace(plain.architecture(), strict.architecture())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stepping {
    A0,
    B0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IsaName {
    pub processor: Processor,
    pub stepping: Option<Stepping>,
}

impl IsaName {
    pub fn parse(name: &str) -> Result<IsaName> {
        // The last three are how newer LLVMs spell the triple.
        const TRIPLES: [&str; 4] = [
            "amdgcn-amd-amdhsa--",
            "amdgcn-amd-amdhsa-unknown-",
            "amdgpu12.50-amd-amdhsa--",
            "amdgpu12.50-amd-amdhsa-unknown-",
        ];
        let invalid = |why: &str| Error::InvalidOption(format!("bad ISA name {name:?}: {why}"));
        let target = TRIPLES.iter().find_map(|triple| name.strip_prefix(triple));
        let mut parts = target
            .ok_or_else(|| invalid("expected one like amdgcn-amd-amdhsa--gfx1250"))?
            .split(':');
        let processor =
            parts.next().and_then(|part| PROCESSORS.iter().find(|entry| entry.1 == part));
        let processor = processor.ok_or_else(|| invalid("the processor is not one of gfx12.5"))?.0;

        let (mut seen, mut stepping) = (Vec::new(), None);
        for part in parts {
            let feature = part
                .strip_suffix(['+', '-'])
                .ok_or_else(|| invalid("a feature must end in + or -"))?;
            match feature {
                _ if seen.contains(&feature) => return Err(invalid("a feature is given twice")),
                "sramecc" | "xnack" => {}
                "gfx1250-b0-specific" if processor == Processor::Gfx1250 => {
                    stepping = Some(if part.ends_with('+') { Stepping::B0 } else { Stepping::A0 });
                }
                "gfx1250-b0-specific" => return Err(invalid("only gfx1250 has steppings")),
                _ => {
                    return Err(invalid("the features are sramecc, xnack and gfx1250-b0-specific"));
                }
            }
            seen.push(feature);
        }
        Ok(IsaName { processor, stepping })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_steppings_among_other_features() {
        for (name, processor, stepping) in [
            ("amdgcn-amd-amdhsa--gfx1250", Processor::Gfx1250, None),
            (
                "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+:xnack-",
                Processor::Gfx1250,
                Some(Stepping::B0),
            ),
            (
                "amdgcn-amd-amdhsa--gfx1250:sramecc+:gfx1250-b0-specific-",
                Processor::Gfx1250,
                Some(Stepping::A0),
            ),
            ("amdgcn-amd-amdhsa--gfx12-5-generic", Processor::Generic, None),
            ("amdgpu12.50-amd-amdhsa--gfx1250", Processor::Gfx1250, None),
            ("amdgpu12.50-amd-amdhsa-unknown-gfx1250", Processor::Gfx1250, None),
        ] {
            assert_eq!(IsaName::parse(name).unwrap(), IsaName { processor, stepping });
            assert!(name.contains(processor.name()));
        }
    }

    #[test]
    fn refuses_what_comgr_refuses() {
        for target in [
            "",
            "gfx942",
            "gfx1250:",
            "gfx1250:xnack",
            "gfx1250:turbo+",
            "gfx1251:gfx1250-b0-specific+",
            "gfx1250:gfx1250-b0-specific+:gfx1250-b0-specific-",
        ] {
            assert!(IsaName::parse(&format!("amdgcn-amd-amdhsa--{target}")).is_err(), "{target}");
        }
        assert!(IsaName::parse("gfx1250").is_err());
    }
}
