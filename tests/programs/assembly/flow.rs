//! Control flow within a function, and bank modes.

use super::addresses::RELOCATED;
use super::{Generator, Place, pair};

impl Generator<'_> {
    pub fn repeat(&mut self, place: Place) -> String {
        let (counter, top) = (self.pairs[3 * place.level] + place.loops, self.label());
        let body = self.block(Place { loops: place.loops + 1, ..place });
        format!(
            "s_mov_b32 s{counter}, 2\n{top}:\n{body}\ns_sub_co_u32 s{counter}, s{counter}, 1\n\
             s_cmp_lg_u32 s{counter}, 0\ns_cbranch_scc1 {top}"
        )
    }

    pub fn choose(&mut self, place: Place) -> String {
        let (toss, other, end) = (self.toss(), self.label(), self.label());
        let (first, second) = (self.block(place), self.block(place));
        format!(
            "{toss}\ns_cbranch_scc1 {other}\n{first}\ns_branch {end}\n{other}:\n{second}\n{end}:"
        )
    }

    /// Goes to a label of the code in one of the ways that reach any distance.
    pub fn long_jump(&mut self, label: &str) -> String {
        let ([to, spare], here, ahead) = (self.temporaries(), self.label(), self.label());
        let (whole, high) = (pair(to), to + 1);
        match self.random.below(6) {
            0 => format!("s_add_pc_i64 {label}-{here}\n{here}:"),
            // Tensile's form, which takes the distance's sign at run time.
            1 => format!(
                "s_get_pc_i64 {whole}\n{here}:\ns_add_co_i32 s{spare}, {label}-{here}-4, 4\n\
                 s_cmp_ge_i32 s{spare}, 0\ns_cbranch_scc1 {ahead}\ns_abs_i32 s{spare}, s{spare}\n\
                 s_sub_co_u32 s{to}, s{to}, s{spare}\ns_sub_co_ci_u32 s{high}, s{high}, 0\n\
                 s_set_pc_i64 {whole}\n{ahead}:\ns_wait_xcnt 0\ns_add_co_u32 s{to}, s{to}, s{spare}\n\
                 s_add_co_ci_u32 s{high}, s{high}, 0\ns_set_pc_i64 {whole}"
            ),
            _ => format!("{}\ns_set_pc_i64 {whole}", self.address(label, to, spare)),
        }
    }

    /// Two blocks that run in the other order than they lie, and that only long jumps reach.
    pub fn jump(&mut self, place: Place) -> String {
        let [first, second, end] = [(); 3].map(|()| self.label());
        let [to_first, to_second, to_end] = [&first, &second, &end].map(|it| self.long_jump(it));
        let (one, two) = (self.block(place), self.mark());
        format!("{to_first}\n{second}:\n{two}\n{to_end}\n{first}:\n{one}\n{to_second}\n{end}:")
    }

    /// Leaves one of two addresses in a pair, as the argument says.
    pub fn either_address(&mut self, labels: [&str; 2], into: usize, spares: [usize; 2]) -> String {
        let (toss, [other, spare], joined) = (self.toss(), spares, self.label());
        let first = self.address(labels[0], into, spare);
        if self.random.one_in(2) {
            let (second, into, other) =
                (self.address(labels[1], other, spare), pair(into), pair(other));
            return format!("{first}\n{second}\n{toss}\ns_cselect_b64 {into}, {into}, {other}");
        }
        let second = self.address(labels[1], into, spare);
        format!("{first}\n{toss}\ns_cbranch_scc0 {joined}\n{second}\n{joined}:")
    }

    pub fn join(&mut self, place: Place) -> String {
        let ([to, other, spare], first, second) = (self.temporaries(), self.label(), self.label());
        let address = self.either_address([&first, &second], to, [other, spare]);
        let (one, two) = (self.block(place), self.block(place));
        format!("{address}\ns_set_pc_i64 {}\n{first}:\n{one}\n{second}:\n{two}", pair(to))
    }

    /// Leaves in `into` one of two addresses from a table: the first, if the index is known. Also
    /// returns the table if it is to lie in the function, for the caller to put where nothing runs.
    pub fn look_up(
        &mut self,
        labels: [&str; 2],
        into: usize,
        spares: [usize; 2],
    ) -> (String, String) {
        let ([entry, spare], chosen) = (spares, self.random.below(2));
        let (first, second) = (labels[chosen], labels[1 - chosen]);
        let is_known = !self.has_unknown_jumps || self.random.one_in(3);
        // Nothing would say where a table in the code ends, if its index were unknown.
        let home =
            self.random.pick(&[RELOCATED, ".rodata", ".rodata", ""][..3 + usize::from(is_known)]);
        let size = if home == RELOCATED || self.random.one_in(2) { 8 } else { 4 };
        let (name, table) = self.table(|name| match home {
            RELOCATED => format!(".quad {first}, {second}"),
            _ => format!(".{size}byte {first}-{name}, {second}-{name}"),
        });
        let base = self.address(&name, into, spare);
        let index = match is_known {
            true => format!("s_mov_b32 s{spare}, {}", size * chosen),
            false => self.index(spare, 2, size, false),
        };
        let (whole, distance) = (pair(into), pair(entry));
        let load = match (home, size) {
            (RELOCATED, _) => format!(
                "s_load_b64 {distance}, {whole}, s{spare}\ns_wait_kmcnt 0\ns_mov_b64 {whole}, {distance}"
            ),
            (_, 8) => format!(
                "s_load_b64 {distance}, {whole}, s{spare}\ns_wait_kmcnt 0\ns_add_nc_u64 {whole}, {whole}, {distance}"
            ),
            _ => format!(
                "s_load_b32 s{entry}, {whole}, s{spare}\ns_wait_kmcnt 0\ns_ashr_i32 s{0}, s{entry}, 31\n\
                 s_add_co_u32 s{into}, s{into}, s{entry}\ns_add_co_ci_u32 s{1}, s{1}, s{0}",
                entry + 1,
                into + 1
            ),
        };
        let code = format!("{base}\n{index}\n{load}");
        if home.is_empty() {
            return (code, table);
        }
        self.pieces.push(format!("{home}\n.p2align 3\n{table}"));
        (code, String::new())
    }

    pub fn switch(&mut self, place: Place) -> String {
        let ([to, entry, spare], first, second) = (self.temporaries(), self.label(), self.label());
        let (address, table) = self.look_up([&first, &second], to, [entry, spare]);
        let (one, two) = (self.block(place), self.block(place));
        format!("{address}\ns_set_pc_i64 {}\n{table}\n{first}:\n{one}\n{second}:\n{two}", pair(to))
    }

    /// Jumps into a row of cases of one size, which must keep their distances.
    pub fn computed_jump(&mut self) -> String {
        const CASE_BYTES: usize = 12;
        let ([to, by, count], cases) = (self.temporaries(), self.label());
        let index = self.index(by, 4, CASE_BYTES, !self.has_unknown_jumps);
        let (whole, distance) = (pair(to), pair(by));
        let jump = match self.random.one_in(3) {
            true => format!("s_add_pc_i64 {distance}"),
            false => format!(
                "ADDRESS {to}, {cases}\ns_add_nc_u64 {whole}, {whole}, {distance}\ns_set_pc_i64 {whole}"
            ),
        };
        format!(
            "v_mov_b32 v2, 0\ns_mov_b32 s{count}, 0\n{index}\ns_mov_b32 s{}, 0\n{jump}\n{cases}:\n.rept 4\n\
             ds_load_2addr_b32 v[10:11], v2 offset1:5\ns_add_co_u32 s{count}, s{count}, 1\n.endr\n\
             s_wait_dscnt 0\nSHOW s{count}",
            by + 1
        )
    }

    /// Runs a block in the second bank: always, on one path, or as MODE gets it at run time.
    pub fn in_bank(&mut self, place: Place) -> String {
        let ([mode, banks], toss, joined) = (self.temporaries(), self.toss(), self.label());
        let enter = match self.random.below(5) {
            0 => format!("{toss}\ns_cbranch_scc0 {joined}\ns_set_vgpr_msb 0x55\n{joined}:"),
            1 => format!(
                "s_getreg_b32 s{mode}, hwreg(HW_REG_WAVE_MODE)\n{toss}\ns_cselect_b32 s{banks}, 0x55000, 0\n\
                 s_or_b32 s{mode}, s{mode}, s{banks}\ns_setreg_b32 hwreg(HW_REG_WAVE_MODE), s{mode}\ns_nop 0"
            ),
            // The switch may be lost, and the program is right either way.
            2 => {
                "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), 0x550f0\ns_set_vgpr_msb 0x5555"
                    .into()
            }
            _ => "s_set_vgpr_msb 0x55".into(),
        };
        let body = self.block(Place { is_banked: true, ..place });
        // A store whose two data come from different banks.
        let mixed = "v_mov_b32 v12, 21\ns_set_vgpr_msb 0x40\nv_mov_b32 v12, 22\ns_set_vgpr_msb 0x4000\n\
             LANE_ADDRESS 10\ns_set_vgpr_msb 0x10\nds_store_2addr_b32 v10, v12, v12 offset1:3\n\
             s_set_vgpr_msb 0x1000\nds_load_b32 v11, v10 offset:12\ns_wait_dscnt 0\nSHOW v11";
        let mixed = if self.random.one_in(4) { mixed } else { "" };
        format!("{enter}\n{body}\ns_set_vgpr_msb 0x5500\n{mixed}")
    }
}
