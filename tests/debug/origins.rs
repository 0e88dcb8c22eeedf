//! Finds the old instruction that each new one comes from. The report says where copies and
//! replacements lie, and LLVM's disassembly must agree; all else is found by following branches.

use crate::support::llvm::disassemble;
use crate::support::loader::{Image, load};
use hotswap::ObjectReport;
use std::collections::{BTreeMap, BTreeSet};

pub struct Origins {
    /// The old address, by the new one.
    pub old: BTreeMap<u64, u64>,
    /// The fill in the old body of a function that has moved.
    pub vacated: Vec<u64>,
    pub hops: usize,
    pub jumps_over: usize,
}

const PADDING: [&str; 3] = ["s_code_end", "s_nop 0", "v_illegal"];

type Code = BTreeMap<u64, String>;

fn mnemonic(text: &str) -> &str {
    text.split(' ').next().unwrap()
}

fn target(code: &Code, image: &Image, address: u64) -> Option<u64> {
    let name = mnemonic(code.get(&address)?);
    let is_branch = name == "s_branch" || name.starts_with("s_cbranch") || name == "s_call_i64";
    is_branch
        .then(|| (address + 4).wrapping_add_signed(4 * i64::from(image.u32_at(address) as i16)))
}

impl Origins {
    pub fn find(input: &[u8], output: &[u8], report: &ObjectReport) -> Origins {
        let (old_code, code): (Code, Code) =
            (disassemble(input).into_iter().collect(), disassemble(output).into_iter().collect());
        let (old_image, image) = (load(input), load(output));
        let within = |range: std::ops::Range<u64>| code.range(range).map(|(&address, _)| address);
        let target = |address| target(&code, &image, address);

        let (mut old, mut replacements) = (BTreeMap::new(), BTreeMap::new());
        for range in report.address_map().unwrap() {
            let (from, to) = (range.input(), range.output());
            let site = *old_code.range(from.clone()).next_back().unwrap().0;
            for address in within(to.clone()) {
                let copied = from.start + (address - to.start);
                let is_copy = !range.is_replaced() || copied < site;
                assert!(!is_copy || mnemonic(&code[&address]) == mnemonic(&old_code[&copied]));
                old.insert(address, if is_copy { copied } else { site });
            }
            replacements.extend(range.is_replaced().then_some((to.start, (from.start, to.end))));
        }
        for (name, &(start, size)) in &image.symbols {
            let origin = match name.strip_suffix(".stub") {
                Some(kernel) => old_image.entry(kernel),
                None if name.starts_with("__hotswap_veneer") => start,
                None => continue,
            };
            old.extend(within(start..start + size).map(|address| (address, origin)));
        }

        // A function that stays has its old instructions, but for the sites.
        let mut vacated = Vec::new();
        let is_code = |symbol: &(&String, &(u64, u64))| old_code.contains_key(&symbol.1.0);
        let mut staying = BTreeSet::new();
        for (name, &(start, size)) in old_image.symbols.iter().filter(is_code) {
            let new_start = image.address(name);
            let gains_prefix = code[&new_start].starts_with("s_mov_b64 s[64:65]");
            // From the first splice on, a function that keeps its start has moved too.
            let map = report.address_map().unwrap().iter();
            let splices =
                map.filter(|it| !it.is_replaced() || it.input().start == it.output().start);
            let starts =
                splices.map(|it| it.input().start).filter(|at| (start..start + size).contains(at));
            let kept = start..if new_start == start && !gains_prefix {
                starts.min().unwrap_or(start + size)
            } else {
                start
            };
            staying.extend(within(kept.clone()));
            if kept.is_empty() {
                vacated.extend(within(start..start + size).filter(|at| code[at] == "s_code_end"));
                let prefix = within(new_start..u64::MAX).take_while(|at| !old.contains_key(at));
                let prefix = prefix.take_while(|at| target(*at).is_none());
                old.extend(prefix.map(|address| (address, start)).collect::<Vec<_>>());
            }
        }
        let mut branches_back = BTreeSet::new();
        for &address in code.keys() {
            let is_site = staying.contains(&address) || !old.contains_key(&address);
            let trampoline =
                target(address).and_then(|start| Some((start, replacements.get(&start)?)));
            if let Some((start, &(site, end))) = trampoline.filter(|_| is_site)
                && target(end).is_some_and(|back| back > address && back - address <= 20)
                && !old.contains_key(&end)
                && (address == site || !staying.contains(&address))
            {
                let last = *old.range(start..end).next_back().unwrap().1;
                old.extend(within(start..end + 4).map(|address| (address, last)));
                old.insert(address, site);
                branches_back.insert(end);
            }
        }
        old.extend(staying.iter().map(|&address| (address, address)));

        // Padding can bring the rest of a function back to its old addresses, which the map leaves out.
        let is_mapped = |at: &u64| {
            report
                .address_map()
                .unwrap()
                .iter()
                .any(|it| it.input().contains(at) || it.output().contains(at))
        };
        for (&address, text) in code.iter().filter(|(_, text)| !PADDING.contains(&&text[..])) {
            if !old.contains_key(&address)
                && old_code.get(&address) == Some(text)
                && !is_mapped(&address)
            {
                old.insert(address, address);
            }
        }

        // A hop stands for the one jump that it carries, or else for its target.
        let mut carried: BTreeMap<u64, Vec<(u64, u64)>> = BTreeMap::new();
        for &branch in old.keys().filter(|branch| !branches_back.contains(branch)) {
            let chain = std::iter::successors(target(branch), |&hop| {
                target(hop).filter(|_| !old.contains_key(&hop))
            });
            let chain: Vec<_> = chain.collect();
            for &hop in chain.iter().rev().skip(1) {
                carried.entry(hop).or_default().push((branch, *chain.last().unwrap()));
            }
        }
        for (&hop, branches) in &carried {
            let (branch, goal) = branches[0];
            let is_one_jump = branches.len() == 1 && mnemonic(&code[&branch]) != "s_call_i64";
            old.insert(hop, old[if is_one_jump { &branch } else { &goal }]);
        }

        let mut jumps_over = 0;
        for (&address, text) in &code {
            if old.contains_key(&address) || PADDING.contains(&&text[..]) {
                continue;
            }
            assert_eq!(mnemonic(text), "s_branch", "{address:#x} comes from nowhere");
            old.insert(address, old[&target(address).unwrap()]);
            jumps_over += 1;
        }
        let is_named = |at: &u64| {
            image.symbols.values().any(|&(start, size)| (start..start + size).contains(at))
        };
        vacated.retain(|address| !old.contains_key(address) && !is_named(address));
        Origins { old, vacated, hops: carried.len(), jumps_over }
    }
}
