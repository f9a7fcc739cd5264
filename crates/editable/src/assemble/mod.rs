//! Text to a cubin.

mod draft;
mod function;
mod layout;
mod parse;
mod words;

use cubin::{Cubin, Symbol};

use self::draft::Draft;
use self::function::Job;

/// An error or a note. Lines count from 1.
#[derive(Clone, Debug)]
pub struct Message {
    pub line: usize,
    /// The line of the other instruction of a hazard.
    pub earlier: Option<usize>,
    pub text: String,
}

/// What becomes of hazards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    /// They are errors.
    All,
    /// They are notes, and reuse flags stay as they are.
    Lenient,
    /// They are not looked for.
    None,
}

pub struct Assembled {
    pub cubin: Cubin,
    pub notes: Vec<Message>,
}

impl Message {
    fn at(line: usize, text: impl Into<String>) -> Self {
        Self { line, earlier: None, text: text.into() }
    }
}

/// The lines that messages count, whichever way they end.
pub fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().flat_map(|line| line.split('\r'))
}

pub fn assemble(text: &str, checks: Checks) -> Result<Assembled, Vec<Message>> {
    let (mut cubin, drafts) = parse::module(text).map_err(|error| vec![error])?;
    let (target, relocatable) = (cubin.target, cubin.relocatable);
    let (mut notes, mut errors, mut edited) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (function, draft)) in cubin.functions.iter_mut().zip(&drafts).enumerate() {
        match (Job { target, relocatable, checks, index, draft, function, notes: &mut notes }).run() {
            Ok(is_edited) => edited.push(is_edited),
            Err(found) => errors.extend(found),
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    if let Some(first) = edited.iter().position(|&is_edited| is_edited) {
        refuse_offsets_into(&cubin, &drafts, &edited).map_err(|error| vec![error])?;
        cover_callees(&mut cubin);
        if std::mem::take(&mut cubin.debug_sections).iter().any(|section| section.name != ".debug_frame") {
            let note = "the code has changed, so the module's line tables and debug information are dropped";
            notes.push(Message::at(drafts[first].line, note));
        }
    }
    if cubin.debug_sections.is_empty() {
        cubin.debug_sections.push(cubin::frames::section(&cubin));
    }
    notes.sort_by_key(|note| note.line);
    Ok(Assembled { cubin, notes })
}

/// A relocation elsewhere that names a place in an edited function by its number would not have followed.
fn refuse_offsets_into(cubin: &Cubin, drafts: &[Draft], edited: &[bool]) -> Result<(), Message> {
    let data = [&cubin.constants, &cubin.addresses, &cubin.initialized_globals].into_iter();
    let data = data.chain(cubin.functions.iter().flat_map(|function| [&function.tables, &function.bank0]));
    let in_data = data.flat_map(|data| &data.relocations).map(|it| (it.symbol, it.addend));
    let in_code =
        drafts.iter().flat_map(|draft| &draft.statements).flat_map(|statement| &statement.relocations);
    let in_code = in_code.filter_map(|&(_, symbol, addend)| match addend {
        draft::Addend::Number(number) => Some((symbol, number)),
        draft::Addend::Label(_) => None,
    });
    for (symbol, addend) in in_data.chain(in_code).filter(|&(_, addend)| addend != 0) {
        if let Symbol::Function(function) | Symbol::Subroutine { function, .. } = symbol
            && edited[function]
        {
            let problem =
                format!("a relocation points {addend} bytes into this function, and cannot follow an edit");
            return Err(Message::at(drafts[function].line, problem));
        }
    }
    Ok(())
}

/// In a linked program with a section for each function, a kernel declares what all its callees need.
fn cover_callees(cubin: &mut Cubin) {
    let graph = &cubin.call_graph;
    let function = |symbol| if let Symbol::Function(index) = symbol { Some(index) } else { None };
    // The last node stands for whatever a call through a pointer reaches.
    let pointer = cubin.functions.len();
    let direct = graph.calls.iter().filter_map(|&(from, to)| function(from).zip(function(to)));
    let out = graph.indirect_calls.iter().filter_map(|(from, _)| Some((function(*from)?, pointer)));
    let back = graph.address_taken.iter().filter_map(|(to, _)| Some((pointer, function(*to)?)));
    let mut needs: Vec<[u32; 2]> = cubin.functions.iter().map(|it| [it.registers, it.barriers]).collect();
    needs.push([0; 2]);
    let mut callers = vec![Vec::new(); needs.len()];
    for (from, to) in direct.chain(out).chain(back) {
        if !cubin.relocatable && cubin.functions.get(to).is_none_or(|callee| !callee.is_kernel) {
            callers[to].push(from);
        }
    }
    let mut pending: Vec<usize> = (0..needs.len()).collect();
    while let Some(callee) = pending.pop() {
        for &caller in &callers[callee] {
            let both = [0, 1].map(|kind| needs[caller][kind].max(needs[callee][kind]));
            if std::mem::replace(&mut needs[caller], both) != both {
                pending.push(caller);
            }
        }
    }
    for (kernel, [registers, barriers]) in cubin.functions.iter_mut().zip(needs) {
        if kernel.is_kernel && !kernel.reconfigures_registers {
            (kernel.registers, kernel.barriers) = (registers, barriers);
        }
    }
}
