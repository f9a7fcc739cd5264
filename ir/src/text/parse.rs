//! Reads what the printer writes. Values may have any name, and `//` starts a comment.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::spelling::Spelled;
use crate::ssa::{BlockData, Edge, Terminator, USUAL_TRIPS};
use crate::*;

/// The error quotes the line that could not be read.
pub fn parse(text: &str) -> Result<Module, String> {
    let mut module = Module::default();
    let lines: Vec<Vec<&str>> = text.lines().map(tokens).collect();
    let mut reader = None;
    for (number, (line, source)) in lines.iter().zip(text.lines()).enumerate() {
        let read = match (line.as_slice(), &mut reader) {
            ([], _) => Some(()),
            (["}"], Some(_)) => reader.take().map(|done: Reader| _ = module.functions.push(done.function)),
            (line, Some(reader)) => reader.line(line, Pos(number as u32)),
            (["variable", rest @ ..], None) => {
                variable(rest).map(|variable| _ = module.variables.push(variable))
            }
            (_, None) => Reader::start(&lines[number..]).map(|started| reader = Some(started)),
        };
        read.ok_or_else(|| format!("line {}: cannot read `{}`", number + 1, source.trim()))?;
    }
    if reader.is_some() { Err("a function lacks its closing brace".into()) } else { Ok(module) }
}

/// Parentheses are tokens; commas count as spaces.
fn tokens(line: &str) -> Vec<&str> {
    let code = line.split("//").next().unwrap_or("");
    let pieces = code.split([' ', ',']).flat_map(|word| word.split_inclusive(['(', ')']));
    let parts = pieces.flat_map(|piece| {
        let (word, bracket) = piece.split_at(piece.trim_end_matches(['(', ')']).len());
        [word, bracket]
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// Takes a parenthesised list off the front; without one, the list is empty.
fn group<'a, 'b>(rest: &mut &'a [&'b str]) -> Option<&'a [&'b str]> {
    let ["(", tail @ ..] = *rest else { return Some(&[]) };
    let end = tail.iter().position(|&token| token == ")")?;
    *rest = &tail[end + 1..];
    Some(&tail[..end])
}

/// `(arguments) -> (results)`.
fn two_groups<T>(mut rest: &[&str], item: impl Fn(&str) -> Option<T>) -> Option<(Vec<T>, Vec<T>)> {
    let items = |tokens: &[&str]| tokens.iter().map(|token| item(token)).collect::<Option<Vec<T>>>();
    let first = items(group(&mut rest)?)?;
    rest = rest.strip_prefix(&["->"]).unwrap_or(rest);
    Some((first, items(group(&mut rest)?)?))
}

fn signature(rest: &[&str]) -> Option<Signature> {
    let (params, results) = two_groups(rest, |token| {
        Some(match token.split_once('/') {
            Some((size, align)) => Param::bytes(size.parse().ok()?, align.parse().ok()?),
            None => Param::scalar(token.parse().ok()?),
        })
    })?;
    Some(Signature::new(params, results))
}

fn layout(rest: &[&str]) -> Option<StackSlot> {
    let [size, align] = rest else { return None };
    let (size, align) = (size.strip_prefix("size=")?, align.strip_prefix("align=")?);
    Some(StackSlot { size: size.parse().ok()?, align: align.parse().ok()? })
}

fn variable(rest: &[&str]) -> Option<Variable> {
    let [_, name, space, rest @ ..] = rest else { return None };
    let StackSlot { size, align } = layout(rest)?;
    Some(Variable {
        name: name.to_string(),
        pos: Pos(0),
        space: Space::from_spelling(space)?,
        linkage: Linkage::Internal,
        size: size.into(),
        align,
        owner: None,
        managed: false,
        opaque: None,
        init: None,
        addresses: Vec::new(),
    })
}

struct Reader<'a> {
    function: Function,
    names: FxHashMap<&'a str, Value>,
}

impl<'a> Reader<'a> {
    /// Reads the head of a function, and declares its values, which may be used above their definitions.
    fn start(lines: &[Vec<&'a str>]) -> Option<Self> {
        let head = lines[0].strip_suffix(&["{"])?;
        let [kind, name, rest @ ..] = &head[usize::from(head.first()?.ends_with(':'))..] else { return None };
        let (kind, linkage) = match *kind {
            "kernel" => (FunctionKind::Kernel, Linkage::Visible),
            "function" => (FunctionKind::Device, Linkage::Internal),
            _ => return None,
        };
        let mut function = Function::new(name.to_string(), Pos(0), kind, linkage, signature(rest)?);
        function.no_inline = rest.contains(&"no_inline");
        let mut names = FxHashMap::default();
        for token in lines.iter().take_while(|line| **line != ["}"]).flatten() {
            if let Some((name, ty)) = token.split_once(':')
                && name.starts_with(char::is_alphabetic)
                && let Some(ty) = Type::from_spelling(ty)
            {
                names.insert(name, function.values.fresh(ty));
            }
        }
        Some(Self { function, names })
    }

    fn value(&mut self, token: &str) -> Option<Value> {
        let (word, ty) = token.split_once(':').unwrap_or((token, "pred"));
        let bits = match (word, word.strip_prefix("0x")) {
            ("true" | "false", _) => u64::from(word == "true"),
            _ if word.starts_with(char::is_alphabetic) => return self.names.get(word).copied(),
            (_, Some(digits)) => u64::from_str_radix(digits, 16).ok()?,
            (_, None) => word.parse::<i64>().ok()? as u64,
        };
        Some(self.function.values.constant(Type::from_spelling(ty)?, bits))
    }

    fn values(&mut self, tokens: &[&str]) -> Option<Vec<Value>> {
        tokens.iter().map(|token| self.value(token)).collect()
    }

    fn edges(&mut self, mut rest: &[&str]) -> Option<Vec<Edge<Value>>> {
        let mut edges = Vec::new();
        while let Some(target) = rest.split_off_first() {
            edges.push(Edge { target: Block::from_spelling(target)?, args: self.values(group(&mut rest)?)? });
        }
        Some(edges)
    }

    fn line(&mut self, line: &[&str], pos: Pos) -> Option<()> {
        let (&first, mut rest) = line.split_first()?;
        if let Some(block) = Block::from_spelling(first.trim_end_matches(':')) {
            let params = self.values(group(&mut rest)?)?;
            let [cold, no_unroll, light] = ["cold", "no_unroll", "light"].map(|word| rest.contains(&word));
            let count = rest.iter().skip_while(|&&word| word != "trips").nth(1);
            let trips = count.map_or(Some(USUAL_TRIPS), |count| count.parse().ok())?;
            let data = BlockData {
                params,
                cold,
                no_unroll,
                light,
                trips,
                ..BlockData::new(Terminator::Unreachable, pos)
            };
            return (self.function.body.blocks.push(data) == block).then_some(());
        }
        let Some(last) = self.function.body.blocks.len().checked_sub(1).map(Block::new) else {
            return self.declaration(first, rest);
        };
        self.function.body[last].terminator = match (first, rest) {
            ("jump", _) => Terminator::Jump(self.edges(rest)?.pop()?),
            ("branch", [tested, edges @ ..]) => {
                Terminator::Branch(self.value(tested)?, self.edges(edges)?.try_into().ok()?)
            }
            ("switch", [tested, edges @ ..]) => Terminator::Switch(self.value(tested)?, self.edges(edges)?),
            ("return", _) => Terminator::Return(self.values(rest)?),
            ("exit", []) => Terminator::Exit,
            ("trap", []) => Terminator::Trap,
            ("unreachable", []) => Terminator::Unreachable,
            _ => return self.inst(line, pos).map(|inst| self.function.body[last].insts.push(inst)),
        };
        Some(())
    }

    fn declaration(&mut self, id: &str, rest: &[&str]) -> Option<()> {
        let (name, groups) = rest.split_first()?;
        if let Some(id) = SlotId::from_spelling(id) {
            (self.function.slots.push(layout(rest)?) == id).then_some(())
        } else if let Some(id) = CallSiteId::from_spelling(id) {
            let callee = FunctionId::from_spelling(name).map_or(Callee::Indirect, Callee::Direct);
            let unmarked = groups.strip_suffix(&["slow_path"]);
            let signature = signature(unmarked.unwrap_or(groups))?;
            (self.function.calls.push(CallSite { callee, signature, is_slow_path: unmarked.is_some() }) == id)
                .then_some(())
        } else {
            let (arg_groups, result_groups) = two_groups(groups, |token| token.parse().ok())?;
            let intrinsic = Intrinsic::decode(name.to_string(), result_groups, arg_groups)?;
            (self.function.intrinsics.push(intrinsic) == IntrinsicId::from_spelling(id)?).then_some(())
        }
    }

    fn inst(&mut self, line: &[&str], pos: Pos) -> Option<Inst> {
        fn around<'a, 'b>(tokens: &'a [&'b str], word: &str) -> Option<(&'a [&'b str], &'a [&'b str])> {
            tokens
                .iter()
                .position(|&token| token == word)
                .map(|place| (&tokens[..place], &tokens[place + 1..]))
        }
        let (results, rest) = around(line, "=").unwrap_or((&[], line));
        let (op, rest) = rest.split_first()?;
        let (args, guard) = around(rest, "if").unwrap_or((rest, &[]));
        let mut inst = Inst::new(Op::from_spelling(op)?, &self.values(results)?, &self.values(args)?, pos);
        if let Some(predicate) = guard.first() {
            let fallbacks = self.values(guard.get(2..).unwrap_or(&[]))?;
            inst.set_guard(self.value(predicate)?, (fallbacks.len() == results.len()).then_some(&fallbacks)?);
        }
        Some(inst)
    }
}
