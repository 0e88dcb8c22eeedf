//! The kernel, its functions, and the ways to call them.

use super::{Generator, Place, pair};

/// How a function ends.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Return,
    /// It shows the two words at its return address, and returns past them.
    ReturnPastData,
    /// It jumps to another function, which returns.
    TailCall,
    /// It ends the wave.
    Never,
}

const CONVENTIONAL_LINK: usize = 30;

impl Generator<'_> {
    pub fn kernel(&mut self) -> String {
        let place = Place { level: 0, loops: 0, room: 2 + self.random.below(2), is_banked: false };
        let ending = match self.has_open_ends && self.random.one_in(3) {
            true => {
                let callee =
                    self.function(Place { room: 0, ..place }, CONVENTIONAL_LINK, Ending::Never);
                self.call_to(&callee, CONVENTIONAL_LINK)
            }
            false => "s_endpgm".into(),
        };
        format!("BEGIN_KERNEL\n{}\nEND_CODE k", self.body(place, &ending))
    }

    /// A function's code. It keeps values in registers of its level, whatever it calls.
    fn body(&mut self, place: Place, ending: &str) -> String {
        let (sgpr, vgpr) =
            (self.pairs[3 * place.level + 1], 64 + 15 * place.level + self.random.below(15));
        let (one, two, end) = (self.random.word(), self.random.word(), self.label());
        let mut code = format!("s_mov_b32 s{sgpr}, {one:#x}\nv_mov_b32 v{vgpr}, {two:#x}\n");
        code += &self.block(place);
        if self.is_large && place.level == 0 {
            code += &self.far_apart(place);
        }
        // Never taken, as the branch to an unreachable block.
        let is_in_reach = place.level > 0 || !self.is_large;
        if self.has_open_ends && is_in_reach && self.random.one_in(3) {
            code += &format!("\ns_cmp_lg_u32 s0, s0\ns_cbranch_scc1 {end}");
        }
        format!("{code}\nSHOW s{sgpr}\nSHOW v{vgpr}\n{ending}\n{end}:")
    }

    /// Sites with no room in reach, and a branch that reaches only until they grow.
    fn far_apart(&mut self, place: Place) -> String {
        let (far, end, toss) = (self.label(), self.label(), self.toss());
        let (jump, middle, last) = (self.long_jump(&far), self.block(place), self.block(place));
        format!(
            "\n{jump}\nFILLER\n{far}:\n{middle}\nv_mov_b32 v2, 0\n{toss}\ns_cbranch_scc1 {end}\n.rept 20\n\
             ds_store_2addr_b32 v2, v2, v2 offset1:3\n.endr\nFILLER 32720\n{end}:\n{last}"
        )
    }

    /// Writes a function that `caller` calls with the return address in `link`. Returns its label.
    fn function(&mut self, caller: Place, link: usize, ending: Ending) -> String {
        let place = Place { level: caller.level + 1, loops: 0, ..caller };
        let (label, has_symbol) = (self.label(), !self.random.one_in(5));
        let name = if has_symbol { label.replace(".L", "function") } else { label };
        let (whole, high, lanes) = (pair(link), link + 1, 4 + place.level);
        // Any callee may use the conventional pair, so its value waits in lanes or in another pair.
        let own = pair(self.pairs[3 * place.level + 2]);
        let (save, restore) = match (link, self.random.one_in(2)) {
            (CONVENTIONAL_LINK, true) => (
                format!(
                    "v_writelane_b32 v{lanes}, s{link}, 0\nv_writelane_b32 v{lanes}, s{high}, 1"
                ),
                format!("v_readlane_b32 s{link}, v{lanes}, 0\nv_readlane_b32 s{high}, v{lanes}, 1"),
            ),
            (CONVENTIONAL_LINK, false) => {
                (format!("s_mov_b64 {own}, {whole}"), format!("s_mov_b64 {whole}, {own}"))
            }
            _ => Default::default(),
        };
        let [to, spare] = self.temporaries();
        let ending = match ending {
            Ending::Return => format!("{restore}{}\ns_set_pc_i64 {whole}", self.carry(link, spare)),
            Ending::ReturnPastData => format!(
                "{restore}\nSHOW_WORD_AT {link}, {spare}\nSHOW_WORD_AT {link}, {spare}, 4\n\
                 s_add_nc_u64 {whole}, {whole}, 8\ns_set_pc_i64 {whole}"
            ),
            Ending::TailCall => {
                let next = self.function(Place { room: 0, ..caller }, link, Ending::Return);
                format!("{restore}\n{}\ns_set_pc_i64 {}", self.address(&next, to, spare), pair(to))
            }
            Ending::Never => "s_endpgm".into(),
        };
        let body = self.body(place, &ending);
        self.pieces.push(match has_symbol {
            true => format!("BEGIN_FUNCTION {name}\n{save}\n{body}\nEND_CODE {name}"),
            false => format!(".text\n{name}:\n{save}\n{body}"),
        });
        name
    }

    fn call_to(&mut self, callee: &str, link: usize) -> String {
        if !self.is_large && self.random.one_in(3) {
            return format!("s_call_i64 {}, {callee}", pair(link));
        }
        let [to, spare] = self.temporaries();
        format!("{}\ns_swap_pc_i64 {}, {}", self.address(callee, to, spare), pair(link), pair(to))
    }

    pub fn call(&mut self, place: Place) -> String {
        let link = self.random.pick(&[CONVENTIONAL_LINK, self.pairs[3 * place.level + 5]]);
        let (kind, after) = (self.random.below(10), self.label());
        let ending = [Ending::ReturnPastData, Ending::TailCall, Ending::Never].get(kind);
        // One function may be called in two bank modes.
        let in_two_modes = kind > 6 && self.has_banks && !place.is_banked;
        let inner = Place { is_banked: place.is_banked || in_two_modes, ..place };
        let callee = self.function(inner, link, *ending.unwrap_or(&Ending::Return));
        let call = self.call_to(&callee, link);
        let [to, other, spare] = self.temporaries();
        let (whole, swap) = (pair(to), format!("s_swap_pc_i64 {}, {}", pair(link), pair(to)));
        let also = if self.is_stripped || callee.starts_with(".L") { &call } else { "" };
        match kind {
            0 => format!("{call}\n{}", self.misleading_words(2)),
            2 => format!("s_cmp_eq_u32 s0, s0\ns_cbranch_scc1 {after}\n{call}\n{after}:"),
            3 => {
                let second = self.function(place, link, Ending::Return);
                format!("{}\n{swap}", self.either_address([&callee, &second], to, [other, spare]))
            }
            4 => {
                let second = self.function(place, link, Ending::Return);
                let (address, table) = self.look_up([&callee, &second], to, [other, spare]);
                // Something must be seen to run the table's other entry, or it could be data.
                let also = self.call_to(&second, link);
                format!("{address}\n{swap}\ns_branch {after}\n{table}\n{after}:\n{also}")
            }
            // The pointer goes through memory, as a callback does. Without a symbol, something else
            // must be seen to run the function, or it could be data.
            5 => format!(
                "{also}\nADDRESS {to}, {callee}\nv_mov_b64 v[10:11], {whole}\nv_mov_b32 v2, 0x100000\n\
                 global_store_b64 v2, v[10:11], s[2:3]\ns_wait_storecnt 0\n\
                 global_load_b64 v[12:13], v2, s[2:3]\ns_wait_loadcnt 0\n\
                 v_readfirstlane_b32 s{to}, v12\nv_readfirstlane_b32 s{}, v13\n{swap}",
                to + 1
            ),
            6 => format!(
                "ADDRESS {to}, {callee}\ns_wait_xcnt 0\ns_prefetch_inst {whole}, 0, null, 0\n{call}"
            ),
            _ if in_two_modes => {
                let again = self.call_to(&callee, link);
                format!("{call}\ns_set_vgpr_msb 0x55\n{again}\ns_set_vgpr_msb 0x5500")
            }
            _ => call,
        }
    }
}
