//! The device functions of a random program, and its calls.

use super::{Generator, MAX_REPEATS, Place, setup};
use crate::random::program::Piece::{Body, Fixed};
use crate::random::program::Statement;
use crate::random::template::KINDS;

/// A device function that can be called. It takes the memory pointers, a recursion depth and these.
#[derive(Clone)]
pub(super) struct Callee {
    pub name: String,
    parameters: Vec<(char, &'static str)>,
    /// The mask of its warp operations, if it has any: the whole warp, or the lanes that it is told call it.
    pub mask: Option<&'static str>,
}

impl Callee {
    pub fn can_be_called_at(&self, place: &Place) -> bool {
        match self.mask {
            Some("-1") => place.mask.as_deref() == self.mask,
            Some(_) => place.mask.is_some(),
            None => true,
        }
    }

    fn signature(&self, name: &str) -> String {
        let values = self
            .parameters
            .iter()
            .enumerate()
            .map(|(index, (_, name))| format!(", .param .{name} value{index}"));
        let values: String = values.collect();
        format!(
            "(.param .align 8 .b8 result[16]) {name}(.param .align 8 .b8 pointers[32], .param .b32 depth, .param .b32 lanes{values})"
        )
    }
}

impl Generator {
    pub(super) fn device_function(&mut self, name: String) -> Statement {
        let count = [1, 2, 3, 12][self.random.usize(..4)];
        let parameters: Vec<_> =
            (0..count).map(|_| [KINDS[0], KINDS[1], KINDS[3], KINDS[4]][self.random.usize(..4)]).collect();
        let parameters = self
            .callees
            .last()
            .filter(|_| self.random.bool())
            .map_or(parameters, |last| last.parameters.clone());
        let mask = [Some("%lanes"), Some("-1"), None, None, None][self.random.usize(..5)];
        let callee = Callee { name, parameters, mask };
        let noinline = if self.random.bool() { "\n.pragma \"noinline\";" } else { "" };
        let mut pieces = vec![Fixed(format!(".func {}\n{{{noinline}", callee.signature(&callee.name)))];
        let pressure = [1, 1, 3][self.random.usize(..3)];
        pieces.extend(self.variables(pressure));
        for (index, name) in ["input", "totals", "scratch", "shared"].into_iter().enumerate() {
            pieces
                .push(setup(&format!("%{name}"), format!("ld.param.b64 %{name}, [pointers+{}];", 8 * index)));
        }
        pieces.push(setup("%lanes", "ld.param.b32 %lanes, [lanes];".into()));
        pieces.push(Fixed(
            "ld.param.b32 %depth, [depth]; mov.u32 %first, %nctaid.x; mov.b32 %second, 9;".into(),
        ));
        pieces.extend(self.initial_values());
        pieces.push(setup("%generic", "cvta.global.u64 %generic, %scratch;".into()));
        let mut statements: Vec<Statement> = Vec::new();
        for (index, (letter, name)) in callee.parameters.iter().enumerate() {
            statements.push(
                self.fill(&format!("ld.param.{name} ${}, [value{index}];", letter.to_ascii_uppercase()))
                    .into(),
            );
        }
        let [end, skip] = self.labels();
        // Its caller may have a copy in flight.
        let mut place =
            Place { depth: 1, repeats: MAX_REPEATS / 8, in_use: vec!["stage"], ..Place::default() };
        match callee.mask {
            Some(mask) => (place.mask, place.spread) = (Some(mask.into()), true),
            None => place.escapes.push(end.clone()),
        }
        self.budget = self.random.u32(2..14);
        while self.budget > 0 {
            statements.push(self.statement(&place));
        }
        if callee.mask.is_none() && self.random.u8(..3) == 0 {
            let call = self.call(&callee, &callee.name, "sub.s32 %t0, %depth, 1;", &place);
            let recursion = format!("setp.eq.s32 %q0, %depth, 0; @%q0 bra {skip}; {call}\n{skip}:");
            statements.insert(self.random.usize(..=statements.len()), recursion.into());
        }
        let finish = "add.s32 %t0, %sum, $r; st.param.b32 [result], %t0; st.param.b32 [result+4], $r; st.param.b64 [result+8], $d;";
        pieces.extend([Body(statements), self.fixed(&format!("{end}:\n{finish} ret;\n}}"))]);
        self.callees.push(callee);
        Statement(pieces)
    }

    /// `depth` leaves the depth of recursion in `%t0`.
    pub(super) fn call(&mut self, callee: &Callee, through: &str, depth: &str, place: &Place) -> String {
        let mask = place.mask.as_deref().unwrap_or("0");
        let mut text = format!(
            "{{\n.param .align 8 .b8 passed[32]; .param .b32 levels; .param .align 8 .b8 returned[16];
             st.param.b64 [passed], %input; st.param.b64 [passed+8], %totals; st.param.b64 [passed+16], %scratch;
             st.param.b64 [passed+24], %shared; {depth} st.param.b32 [levels], %t0;
             .param .b32 callers; st.param.b32 [callers], {mask};"
        );
        let mut list = String::from("passed, levels, callers");
        for (index, (letter, name)) in callee.parameters.iter().enumerate() {
            text += &format!(".param .{name} argument{index}; st.param.{name} [argument{index}], ${letter};");
            list += &format!(", argument{index}");
        }
        let prototype = match through.starts_with('%') {
            true => {
                let [label] = self.labels();
                text += &format!("{label}: .callprototype {};", callee.signature("_"));
                format!(", {label}")
            }
            false => String::new(),
        };
        self.fill(&format!(
            "{text} call (returned), {through}, ({list}){prototype};
             ld.param.b32 $R, [returned]; ld.param.b32 $R, [returned+4]; ld.param.b64 $D, [returned+8];\n}}"
        ))
    }

    pub(super) fn any_call(&mut self, place: &Place) -> Statement {
        let callee = self.callees[self.random.usize(..self.callees.len())].clone();
        if !callee.can_be_called_at(place) {
            return self.simple(place);
        }
        let depth = "and.b32 %t0, <$r|1>, <1|2>;";
        let twin = self.callees.iter().find(|other| {
            other.name != callee.name
                && other.parameters == callee.parameters
                && other.mask.or(callee.mask).is_none()
        });
        match twin.map(|twin| twin.name.clone()).filter(|_| self.random.bool()) {
            Some(twin) => {
                let choose = self.fill(&format!(
                    "mov.u64 %w0, {twin}; mov.u64 %w1, {}; selp.b64 %w0, %w0, %w1, $p;",
                    callee.name
                ));
                format!("{choose} {}", self.call(&callee, "%w0", depth, place)).into()
            }
            None => self.call(&callee, &callee.name, depth, place).into(),
        }
    }
}
