//! `--costs`: a row for each kernel or function that the fixes make slower.

use hotswap::{Cost, ObjectReport, printable};

pub fn table(name: &str, object: &ObjectReport) -> String {
    let line = |cells: [&str; 7]| {
        let [instructions, waits, jumps, vgprs, sgprs, waves, function] = cells;
        format!(
            "{instructions:>10} {waits:>10} {jumps:>6} {vgprs:>10} {sgprs:>8} {waves:>6}  {function}\n"
        )
    };
    let row = |cost: &Cost| {
        let pair = |pair: Option<(u32, u32)>| match pair {
            None => "-".into(),
            Some((before, after)) if before == after => before.to_string(),
            Some((before, after)) => format!("{before}>{after}"),
        };
        let registers = cost.registers();
        line([
            &cost.loop_instructions().to_string(),
            &cost.loop_waits().to_string(),
            &cost.jumps().to_string(),
            &pair(registers.map(|it| it.vgprs())),
            &pair(registers.and_then(|it| it.sgprs())),
            &pair(registers.map(|it| it.waves_per_simd())),
            &printable(cost.function()),
        ])
    };
    if object.costs().is_empty() {
        return String::new();
    }
    let place = [name, &printable(object.location())].join(" ");
    let heading = line(["LOOP INSTS", "LOOP WAITS", "JUMPS", "VGPRS", "SGPRS", "WAVES", "KERNEL"]);
    [format!("{}\n", place.trim_end()), heading]
        .into_iter()
        .chain(object.costs().iter().map(row))
        .collect()
}
