//! The ways to make an address, to carry it about, and to read data with it.

use super::{Generator, pair};

/// Words of data that would mislead a disassembler.
const WORDS: [&str; 7] = [
    "0xbf851eb8", // s_clause, and the float -1.04
    "0xd8dc0900", // the first half of ds_load_2addr_b32
    "0xbf848000", // an endless s_monitor_sleep
    "0xbfb00000", // s_endpgm
    "0xbe80481e", // s_set_pc_i64 s[30:31]
    "0xba000001", // s_call_i64 past the next word
    "0",
];

pub const RELOCATED: &str = ".section .data.rel.ro,\"aw\"";

impl Generator<'_> {
    /// Leaves the address of `label` in the pair `into`, and uses the pair `spare`.
    pub fn address(&mut self, label: &str, into: usize, spare: usize) -> String {
        let (whole, high, other, here) = (pair(into), into + 1, pair(spare), self.label());
        let code = match self.random.below(9) {
            0 => format!(
                "s_get_pc_i64 {whole}\ns_add_co_u32 s{into}, s{into}, {label}@rel32@lo+4\n\
                 s_add_co_ci_u32 s{high}, s{high}, {label}@rel32@hi+12"
            ),
            1 => format!(
                "s_call_i64 {whole}, {here}\n{here}:\ns_add_nc_u64 {whole}, {whole}, {label}@rel64+4"
            ),
            2 => format!(
                "s_get_pc_i64 {other}\ns_wait_xcnt 0\nv_nop\n\
                 s_add_nc_u64 {whole}, {other}, {label}@rel64+12"
            ),
            // The first sum points at something else, as when a compiler folds a constant.
            3 => {
                let by = 4 * (1 + self.random.below(16));
                format!(
                    "s_get_pc_i64 {whole}\ns_add_nc_u64 {whole}, {whole}, {label}@rel64+4-{by}\n\
                     s_add_nc_u64 {whole}, {whole}, {by}"
                )
            }
            4 => format!(
                "s_mov_b32 s{spare}, {label}@rel32@lo-16\ns_mov_b32 s{}, {label}@rel32@hi-8\n\
                 s_get_pc_i64 {whole}\ns_add_nc_u64 {whole}, {whole}, {other}",
                spare + 1
            ),
            5 => {
                self.pieces.push(format!("{RELOCATED}\n.p2align 3\n{here}: .quad {label}"));
                format!("ADDRESS {spare}, {here}\ns_load_b64 {whole}, {other}, 0\ns_wait_kmcnt 0")
            }
            _ => format!("ADDRESS {into}, {label}"),
        };
        code + &self.carry(into, spare)
    }

    /// Takes a value out of its pair and brings it back, or does nothing.
    pub fn carry(&mut self, value: usize, spare: usize) -> String {
        let (whole, high, other) = (pair(value), value + 1, pair(spare));
        let (lane, spoil) = (self.random.below(30), format!("s_mov_b64 {whole}, 0"));
        match self.random.below(7) {
            0 => format!("\ns_mov_b64 {other}, {whole}\n{spoil}\ns_mov_b64 {whole}, {other}"),
            1 => format!(
                "\ns_mov_b32 s{spare}, s{high}\ns_mov_b32 m0, s{value}\n{spoil}\n\
                 s_mov_b32 s{value}, m0\ns_mov_b32 s{high}, s{spare}"
            ),
            2 => format!(
                "\nv_writelane_b32 v8, s{value}, {lane}\nv_writelane_b32 v8, s{high}, {0}\n{spoil}\n\
                 v_readlane_b32 s{high}, v8, {0}\nv_readlane_b32 s{value}, v8, {lane}",
                lane + 1
            ),
            _ => String::new(),
        }
    }

    /// Sets `into` to `scale` times a number below `count`, which is a power of two.
    pub fn index(&mut self, into: usize, count: usize, scale: usize, is_known: bool) -> String {
        match is_known {
            true => format!("s_mov_b32 s{into}, {}", scale * self.random.below(count)),
            false => format!(
                "s_lshr_b32 s{into}, s0, {}\ns_and_b32 s{into}, s{into}, {}\n\
                 s_mul_i32 s{into}, s{into}, {scale}",
                self.random.below(30),
                count - 1
            ),
        }
    }

    pub fn misleading_words(&mut self, count: usize) -> String {
        let words: Vec<_> = (0..count).map(|_| self.random.pick(&WORDS)).collect();
        format!(".long {}", words.join(", "))
    }

    /// A table's label and text, perhaps under an object symbol.
    pub fn table(&mut self, contents: impl FnOnce(&str) -> String) -> (String, String) {
        let (label, has_symbol) = (self.label(), self.random.one_in(2));
        let name = if has_symbol { label.replace(".L", "table") } else { label };
        let text = format!("{name}:\n{}", contents(&name));
        match has_symbol {
            true => {
                (name.clone(), format!(".type {name},@object\n{text}\n.size {name}, . - {name}"))
            }
            false => (name, text),
        }
    }

    /// Shows words of a table that lies in the function, between functions, or with the data.
    pub fn read_table(&mut self) -> String {
        let words = self.misleading_words(4);
        let ((name, table), after) = (self.table(|_| words), self.label());
        let home = self.random.pick(&["", "", ".text", ".rodata"]);
        let [base, spare] = self.temporaries();
        let mut code = self.address(&name, base, spare);
        // An unknown jump may reach whatever is not seen to be data, so then every word is read.
        code += &match if self.has_unknown_jumps { 0 } else { self.random.below(4) } {
            0 => {
                (0..4).map(|word| format!("\nSHOW_WORD_AT {base}, {spare}, {}", 4 * word)).collect()
            }
            1 => format!("\nSHOW_WORD_AT {base}, {spare}, {}", 4 * self.random.below(4)),
            2 => format!(
                "\n{}\nSHOW_WORD_AT {base}, {spare}, s{spare}",
                self.index(spare, 4, 4, false)
            ),
            _ => format!(
                "\nv_mov_b32 v2, 8\nglobal_load_b32 v2, v2, {}\ns_wait_loadcnt 0\nSHOW v2",
                pair(base)
            ),
        };
        if home.is_empty() {
            return format!("{code}\ns_branch {after}\n{table}\n{after}:");
        }
        // An open end that led into the table would make it code as well.
        let fence = if self.has_open_ends && home == ".text" { "s_code_end" } else { "" };
        self.pieces.push(format!("{home}\n.p2align 2\n{fence}\n{table}"));
        code
    }
}
