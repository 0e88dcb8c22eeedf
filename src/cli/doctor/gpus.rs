//! The GPUs, as the kernel driver describes them to the runtime.

use super::root::{Root, entries};
use std::path::Path;
use std::{fs, io};

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
const GFX1250: u64 = 120_500;

pub struct Gpu {
    pub node: u32,
    pub chip: io::Result<Silicon>,
}

pub struct Silicon {
    /// Such as 120500: the major, minor and stepping numbers of the ISA, in decimal pairs.
    version: u64,
    revision: u64,
}

impl Silicon {
    pub fn is_a0(&self) -> bool {
        (self.version, self.revision) == (GFX1250, 0)
    }

    pub fn description(&self) -> String {
        let Silicon { version, revision } = *self;
        let name = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        let stepping = match (version, revision) {
            (GFX1250, 0) => ", stepping A0",
            (GFX1250, _) => ", stepping B0 or later",
            _ => "",
        };
        format!("{name}{stepping} (ASIC revision {revision})")
    }
}

pub fn find(root: &Root) -> Vec<Gpu> {
    let gpu = |folder: &Path| {
        let node = folder.file_name()?.to_str()?.parse().ok()?;
        Some(Gpu { node, chip: chip(folder).transpose()? })
    };
    let mut gpus: Vec<_> = entries(&root.path(NODES), "").iter().filter_map(|it| gpu(it)).collect();
    gpus.sort_by_key(|gpu| gpu.node);
    gpus
}

/// `None` for a node that is no GPU.
fn chip(folder: &Path) -> io::Result<Option<Silicon>> {
    let text = fs::read_to_string(folder.join("properties"))?;
    let property = |name: &str| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let number = value.and_then(|value| value.trim().parse::<u64>().ok());
        number.ok_or_else(|| io::Error::other(format!("it has no {name}")))
    };
    if property("simd_count")? == 0 {
        return Ok(None);
    }
    let version = property("gfx_target_version")?;
    // The runtime gives these bits as the agent's ASIC revision.
    Ok(Some(Silicon { version, revision: property("capability")? >> 22 & 0xf }))
}
