//! Made-up machines: the files through which the kernel driver describes GPUs.

use std::fs;
use std::path::Path;

pub const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology";

#[derive(Clone, Copy)]
pub struct Gpu {
    /// Such as 120500 for gfx1250.
    pub version: u32,
    pub revision: u32,
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// Puts a machine with one CPU, which is node 0, below `root`.
pub fn describe(root: &Path, gpus: &[Gpu]) {
    // A properties file has a name and a number on each line.
    let put = |path: &str, pairs: &str| {
        let lines: String = pairs.split(',').map(|pair| format!("{}\n", pair.trim())).collect();
        write(&root.join(TOPOLOGY).join(path), lines);
    };
    let node = |node: usize, id: usize, heap: u32, properties: &str| {
        let common = "mem_banks_count 1, caches_count 0";
        let memory = "size_in_bytes 8589934592, flags 0, width 64, mem_clk_max 1000";
        put(&format!("nodes/{node}/gpu_id"), &id.to_string());
        put(&format!("nodes/{node}/properties"), &format!("{properties}, {common}"));
        put(
            &format!("nodes/{node}/mem_banks/0/properties"),
            &format!("heap_type {heap}, {memory}"),
        );
    };
    let link = |from: usize, index: usize, to: usize| {
        let pci = format!("type 2, node_from {from}, node_to {to}, weight 20, flags 1");
        put(&format!("nodes/{from}/io_links/{index}/properties"), &pci);
    };
    write(&root.join("dev/kfd"), "");
    put("generation_id", "1");
    put("system_properties", "platform_oem 0, platform_id 0, platform_rev 0");
    const SYSTEM_MEMORY: u32 = 0;
    const VISIBLE_TO_THE_CPU: u32 = 1;
    let cpu = format!("cpu_cores_count 1, simd_count 0, io_links_count {}", gpus.len());
    node(0, 0, SYSTEM_MEMORY, &cpu);
    for (number, Gpu { version, revision }) in (1..).zip(gpus) {
        const AQL_DOORBELLS: u32 = 2 << 12;
        let properties = format!(
            "cpu_cores_count 0, simd_count 8, io_links_count 1, gfx_target_version {version},
            capability {}, vendor_id 4098, device_id 1, unique_id {number}, location_id {},
            drm_render_minor {}, wave_front_size 32, max_waves_per_simd 16, simd_per_cu 2,
            cu_per_simd_array 2, simd_arrays_per_engine 2, array_count 2, num_xcc 1,
            lds_size_in_kb 64, max_slots_scratch_cu 32, num_cp_queues 8, num_sdma_engines 0,
            max_engine_clk_fcompute 1000, fw_version 999",
            AQL_DOORBELLS | revision << 22,
            number << 8,
            127 + number,
        );
        node(number, 100 + number, VISIBLE_TO_THE_CPU, &properties);
        link(0, number - 1, number);
        link(number, 0, 0);
    }
}
