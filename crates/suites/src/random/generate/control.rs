//! The branches and loops of a random program.

use super::{Generator, MAX_DEPTH, MAX_REPEATS, Place};
use crate::random::program::Piece::{self, Fixed};
use crate::random::program::Statement;
use crate::random::template::GROUPS;

impl Generator {
    /// A condition in `%q0`, and whether it is the same in the whole block.
    fn condition(&mut self) -> (String, bool) {
        let template = match self.random.u8(..8) {
            0 | 1 => {
                return (
                    self.fill("and.b32 %t0, <%first|%second|%group>, <1|2|3>; setp.<eq|ne>.s32 %q0, %t0, 0;"),
                    true,
                );
            }
            2 => "<mov|not>.pred %q0, $p;",
            3 => "mov.u32 %t0, %tid.<x|y|z>; shr.u32 %t0, %t0, <0|0|4|5>; setp.<eq|ne>.s32 %q0, %t0, 0;",
            4 => "setp.<lt|ge|ne>.<s32|u32> %q0, $r, $i;",
            5 => "setp.<lt|ge>.u32 %q0, %thread, <32|96|$(128)>;",
            _ => "and.b32 %t0, <$r|%thread>, <1|2|3|12>; setp.<eq|ne>.s32 %q0, %t0, 0;",
        };
        (self.fill(template), false)
    }

    /// The place for the lanes that satisfy a condition, and the vote that finds their mask if one is kept.
    fn narrowed(&mut self, place: &Place) -> (Place, Option<(String, String)>) {
        match place.mask.clone().filter(|_| self.random.u8(..3) == 0) {
            Some(outer) => {
                let inner = format!("%m{}", place.depth);
                (Place { mask: Some(inner.clone()), ..place.diverged() }, Some((inner, outer)))
            }
            None => (place.diverged(), None),
        }
    }

    pub(super) fn conditional(&mut self, place: &Place) -> Vec<Piece> {
        let ([otherwise, end], (test, uniform)) = (self.labels(), self.condition());
        let (inside, masks) = if uniform { (place.inside(), None) } else { self.narrowed(place) };
        let (vote, complement) = masks.map_or_else(Default::default, |(inner, outer)| {
            (
                format!("vote.sync.ballot.b32 {inner}, %q0, {outer};"),
                format!("xor.b32 {inner}, {inner}, {outer};"),
            )
        });
        let mut pieces = vec![Fixed(format!("{test} {vote} @!%q0 bra {otherwise};")), self.body(&inside)];
        if self.random.bool() {
            pieces.extend([
                Fixed(format!("bra {end};\n{otherwise}:\n{complement}")),
                self.body(&inside),
                Fixed(format!("{end}:")),
            ]);
        } else {
            pieces.push(Fixed(format!("{otherwise}:")));
        }
        pieces
    }

    /// Two arms that hold the same warp operation or call, at which the lanes of both meet.
    pub(super) fn meeting(&mut self, place: &Place) -> Vec<Piece> {
        let ([otherwise, end], (test, _)) = (self.labels(), self.condition());
        let (operation, inside) = (self.common_operation(place), place.diverged());
        let mut pieces = vec![Fixed(format!("{test} @!%q0 bra {otherwise};"))];
        for ending in [format!("bra {end};\n{otherwise}:"), format!("{end}:")] {
            pieces.extend([self.body(&inside), Fixed(operation.clone()), self.body(&inside), Fixed(ending)]);
        }
        pieces
    }

    fn common_operation(&mut self, place: &Place) -> String {
        let callees =
            self.callees.iter().filter(|callee| callee.mask.is_some() && callee.can_be_called_at(place));
        if let Some(callee) = self.random.choice(callees.cloned().collect::<Vec<_>>())
            && place.repeats <= MAX_REPEATS / 8
            && self.random.bool()
        {
            return self.call(&callee, &callee.name, "mov.b32 %t0, 0;", place);
        }
        let usable =
            GROUPS.iter().filter(|group| group.needs.contains(&"anywhere") && self.suits(group, place));
        self.one_of(usable.collect(), place).1
    }

    pub(super) fn escape(&mut self, place: &Place) -> Statement {
        let (label, [stay]) = (&place.escapes[self.random.usize(..place.escapes.len())], self.labels());
        if self.random.bool() || place.depth >= MAX_DEPTH {
            return self.fill(&format!("@$q bra {label};")).into();
        }
        let (test, farewell) = (self.fixed(&format!("@$q bra {stay};")), self.body(&place.diverged()));
        Statement(vec![test, farewell, Fixed(format!("bra {label};\n{stay}:"))])
    }

    pub(super) fn uniform_escape(&mut self, place: &Place) -> Statement {
        let (label, counter) = &place.uniform_escapes[self.random.usize(..place.uniform_escapes.len())];
        let test =
            format!("add.s32 %t0, {counter}, <%group|%first>; and.b32 %t0, %t0, 3; setp.eq.s32 %q0, %t0, 1;");
        self.fill(&format!("{test} @%q0 bra {label};")).into()
    }

    /// Statements that any lane may leave early.
    pub(super) fn region(&mut self, place: &Place) -> Vec<Piece> {
        let ([end], mut inside) = (self.labels(), place.diverged());
        inside.escapes.push(end.clone());
        vec![self.body(&inside), Fixed(format!("{end}:"))]
    }

    pub(super) fn switch(&mut self, place: &Place) -> Vec<Piece> {
        let [table, end, first, second, third] = self.labels();
        let mut pieces = vec![self.fixed(&format!(
            "and.b32 %t0, <$r|%thread|%first>, 3;\n{table}: .branchtargets {first}, {second}, <{first}|{end}>, {third}; brx.idx %t0, {table};"
        ))];
        for case in [first, second, third] {
            pieces.extend([
                Fixed(format!("{case}:")),
                self.body(&place.diverged()),
                self.fixed(&format!("<|bra {end};|bra {end};>")),
            ]);
        }
        pieces.push(Fixed(format!("{end}:")));
        pieces
    }

    pub(super) fn counted_loop(&mut self, place: &Place) -> Vec<Piece> {
        let [head, middle, next, end] = self.labels();
        let [counter, limit, pointer] = ["%c", "%n", "%v"].map(|prefix| format!("{prefix}{}", place.depth));
        let most =
            if place.repeats == 1 && self.random.u8(..3) == 0 { 31 } else { [3, 7][self.random.usize(..2)] };
        let (trips, uniform) = match self.random.u8(..3) {
            0 => (format!("mov.b32 {limit}, $({});", most + 2), true),
            1 => (
                format!("add.s32 {limit}, <%first|%second>, %group; and.b32 {limit}, {limit}, {most};"),
                true,
            ),
            _ => (format!("and.b32 {limit}, <$r|%thread>, {most};"), false),
        };
        let is_constant = trips.starts_with("mov");
        let (jumps_in, jumps_out) = (self.random.u8(..8) == 0, self.random.u8(..3) == 0);
        let (mut inside, masks) = match uniform {
            _ if jumps_in || jumps_out => (place.diverged(), None),
            true => (place.inside(), None),
            false => self.narrowed(place),
        };
        inside.repeats *= most + 1;
        inside.whole_grid = place.whole_grid && inside.converged && is_constant;
        if inside.converged && !inside.whole_grid {
            inside.uniform_escapes.extend([&next, &end].map(|label| (label.clone(), counter.clone())));
        }
        inside.escapes.extend([next.clone(), end.clone()].into_iter().filter(|_| jumps_out));
        // Each form gives the start, the step and the test that goes on; all of them end even from the middle.
        let (start, step, test) = match self.random.u8(..6) {
            0 => (
                format!("mov.b32 {counter}, {limit};"),
                "-1".into(),
                format!("setp.gt.s32 %q0, {counter}, 0;"),
            ),
            1 => {
                let base = [0x7fff_fff0_u32, 0xffff_ff00, 0xffff_fffa][self.random.usize(..3)];
                let start =
                    format!("mov.b32 {counter}, {base:#x}; mad.lo.s32 {limit}, {limit}, 3, {base:#x};");
                (start, "3".into(), format!("sub.s32 %t0, {limit}, {counter}; setp.gt.s32 %q0, %t0, 0;"))
            }
            2 => {
                let step = self.random.u32(2..6);
                let start = format!("mov.b32 {counter}, -$(4); mul.lo.s32 {limit}, {limit}, {step};");
                (start, step.to_string(), format!("setp.<lt|le>.s32 %q0, {counter}, {limit};"))
            }
            3 => {
                let start = format!("mov.b32 {counter}, 0; add.s32 {limit}, {limit}, 1;");
                (start, "1".into(), format!("setp.ne.s32 %q0, {counter}, {limit};"))
            }
            _ => (
                format!("mov.b32 {counter}, 0;"),
                "1".into(),
                format!("setp.lt.<s32|u32> %q0, {counter}, {limit};"),
            ),
        };
        let test = self.fill(&test);
        let (seed_mask, vote) = masks.map_or_else(Default::default, |(inner, outer)| {
            (format!("mov.b32 {inner}, {outer};"), format!("vote.sync.ballot.b32 {inner}, %q0, {inner};"))
        });
        let walks = self.random.u8(..3) == 0;
        let (aim, walk) = match walks {
            true => (
                format!("mov.b64 {pointer}, %input;"),
                format!(
                    "ld.global<|.nc>.b32 %t0, [{pointer}+<0|4|200>]; add.s64 {pointer}, {pointer}, <4|12>; add.s32 $R1, $R1, %t0;"
                ),
            ),
            false => Default::default(),
        };
        let guard = format!("{test} {vote} @!%q0 bra {end};");
        let tests_first = self.random.u8(..3) == 0;
        let entry = match (jumps_in, tests_first) {
            (true, _) => format!("@$q bra {middle};"),
            (_, false) => format!("<|{guard}>"),
            _ => String::new(),
        };
        let (at_head, back) = match tests_first {
            true => (guard, format!("bra {head};")),
            false => (String::new(), format!("{test} {vote} @%q0 bra {head};")),
        };
        let pragma = "<|||.pragma \"nounroll\";>";
        let mut pieces = vec![
            self.fixed(&format!(
                "{trips} {start} {seed_mask} {aim} {entry}\n{head}:\n{pragma} {at_head} {walk}"
            )),
            self.body(&inside),
        ];
        if jumps_in {
            pieces.extend([Fixed(format!("{middle}:")), self.body(&inside)]);
        }
        pieces.push(Fixed(format!("{next}:\nadd.s32 {counter}, {counter}, {step}; {back}\n{end}:")));
        pieces
    }
}
