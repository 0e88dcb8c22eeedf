//! Tells at exit if a runtime may have skipped the tool. One that is built with
//! rocprofiler-register does so in silence, once the program has turned `TOOL_SWITCH` off.

use crate::install::runtimes_served;
use hotswap_boundary::{contain, is_on, log};
use std::collections::BTreeSet;

const TOOL_SWITCH: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = report;

extern "C" fn report() {
    let _ = contain(|| {
        if !is_on(TOOL_SWITCH) && runtimes_mapped() > runtimes_served() {
            let text = format!(
                "{TOOL_SWITCH} is off, and an HSA runtime in this process never started the tool\n\
                if the program used that runtime, NOTHING was rewritten for it"
            );
            log("error: ", &text);
        }
    });
}

fn runtimes_mapped() -> usize {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let paths = maps.lines().filter_map(|line| Some(line.split_once('/')?.1));
    paths.filter(|path| path.contains("/libhsa-runtime64")).collect::<BTreeSet<_>>().len()
}
