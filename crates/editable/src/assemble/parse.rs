//! Text to a module that has all but its code, and a draft of each function.

use cubin::*;
use rustc_hash::FxHashMap;
use sass::Target;

use super::Message;
use super::draft::{Addend, Draft, Pin, Statement, TableWord};
use super::words::{Parsed, Words, named, number};
use crate::marks::{LISTS, Mark};
use crate::vocabulary::*;
use crate::{VERSION, WORD_BYTES};

/// What the sections, their alignment and the jumps for pins may add up to.
const MOST_BYTES: usize = 1 << 30;
const MOST_PADDING: usize = 256;
const LAST_PIN: u32 = 1 << 26;

/// Where data and instructions go.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Nowhere,
    Constants,
    Addresses,
    Globals,
    Bank0,
    Tables,
    Debug,
    Code,
}

struct Parser<'text> {
    cubin: Cubin,
    drafts: Vec<Draft<'text>>,
    symbols: FxHashMap<&'text str, Symbol>,
    place: Place,
    line: usize,
    bytes: usize,
}

pub fn module(text: &str) -> Result<(Cubin, Vec<Draft<'_>>), Message> {
    let lines = super::lines(text).map(without_comment).zip(1..).filter(|(line, _)| !line.is_empty());
    let mut rest = lines.clone();
    let mut expect = |directive: &str, missing: &str| {
        let (line, number) = rest.next().unwrap_or(("", 1));
        let mut words = Words::new(line);
        if words.optional() == Some(directive) {
            Ok((words, number))
        } else {
            Err(Message::at(number, missing))
        }
    };
    let (words, line) =
        expect(".editable", "the text does not start with `.editable`, as `disasm --editable` writes it")?;
    version(words).map_err(|problem| Message::at(line, problem))?;
    let (words, line) = expect(".target", "`.target` must follow `.editable`")?;
    let cubin = target(words).map_err(|problem| Message::at(line, problem))?;
    let symbols = declared_symbols(lines)?;
    let mut parser = Parser { cubin, drafts: Vec::new(), symbols, place: Place::Nowhere, line, bytes: 0 };
    while let Some((text, line)) = rest.next() {
        if text == ".end" {
            return match rest.next() {
                Some((_, line)) => Err(Message::at(line, "nothing may follow `.end`")),
                None => Ok((parser.cubin, parser.drafts)),
            };
        }
        parser.line = line;
        parser.line(text).map_err(|problem| Message::at(line, problem))?;
    }
    Err(Message::at(parser.line, "the text stops here, with no `.end`"))
}

fn without_comment(line: &str) -> &str {
    line.split("//").next().unwrap_or_default().trim()
}

fn version(mut words: Words) -> Parsed<()> {
    match words.number()? {
        VERSION => words.finish(),
        other => Err(format!("the text has version {other}, and this warpas reads {VERSION}")),
    }
}

fn target(mut words: Words) -> Parsed<Cubin> {
    let name = words.next("the target")?;
    let target = Target::from_name(name).ok_or_else(|| format!("`{name}` is not a supported target"))?;
    let cubin =
        Cubin::new(target, words.number_of("ptx")?.unwrap_or(target.sm() as u8), words.flag("object"));
    words.finish().map(|()| cubin)
}

/// A symbol may be used above its declaration.
fn declared_symbols<'text>(
    lines: impl Iterator<Item = (&'text str, usize)>,
) -> Result<FxHashMap<&'text str, Symbol>, Message> {
    let mut symbols = FxHashMap::default();
    let [mut functions, mut subroutines, mut variables, mut externs, mut sections] = [0_usize; 5];
    let next = |count: &mut usize| std::mem::replace(count, *count + 1);
    for (text, line) in lines.filter(|(text, _)| text.starts_with('.')) {
        let mut words = Words::new(text);
        let symbol = match words.optional() {
            Some(".kernel" | ".function") => {
                subroutines = 0;
                Symbol::Function(next(&mut functions))
            }
            Some(".subroutine") => {
                Symbol::Subroutine { function: functions.saturating_sub(1), index: next(&mut subroutines) }
            }
            Some(".variable") => Symbol::Variable(next(&mut variables)),
            Some(".extern") => Symbol::Extern(next(&mut externs)),
            Some(".debug") => Symbol::DebugSection(next(&mut sections)),
            _ => continue,
        };
        if let Some(name) = words.optional().filter(|&name| symbols.insert(name, symbol).is_some()) {
            return Err(Message::at(line, format!("`{name}` is declared twice")));
        }
    }
    Ok(symbols)
}

fn declared_name(words: &mut Words) -> Parsed<String> {
    let word = words.next("the name")?;
    let name = word.split(TWIN).next().filter(|name| is_name(name));
    name.map(String::from).ok_or_else(|| format!("`{word}` cannot be a name"))
}

fn binding(words: &mut Words) -> Parsed<Binding> {
    words.value("binding").map_or(Ok(Binding::Global), |word| named(BINDINGS, word))
}

fn extent(words: &mut Words) -> Parsed<Option<Extent>> {
    Ok(Some(Extent { size: words.number()?, align: words.number_of("align")?.unwrap_or(1) }))
}

fn shape(words: &mut Words) -> Parsed<Option<[u32; 3]>> {
    Ok(Some([words.number()?, words.number()?, words.number()?]))
}

fn at_most<T: PartialOrd + std::fmt::Display>(value: T, limit: T) -> Parsed<T> {
    if value <= limit { Ok(value) } else { Err(format!("{value} is above the limit of {limit}")) }
}

impl<'text> Parser<'text> {
    fn line(&mut self, mut text: &'text str) -> Parsed<()> {
        if let Some((label, rest)) =
            text.split_once(':').filter(|(label, _)| !label.contains([' ', '\t', '[']))
        {
            if !is_label(label) {
                return Err(format!("`{label}` cannot be a label: start it with a dot or a small letter"));
            }
            let draft = self.code()?;
            if label == START || draft.labels.insert(label, draft.statements.len()).is_some() {
                return Err(format!("the label `{label}` is defined already"));
            }
            return match rest.trim() {
                "" => Ok(()),
                rest => self.instruction(rest),
            };
        }
        text = text.trim_end_matches(';');
        if !text.starts_with('.') || text.starts_with(".raw") {
            return self.instruction(text);
        }
        let mut words = Words::new(text);
        let directive = words.next("the directive")?;
        self.module_directive(directive, &mut words)?;
        words.finish()
    }

    fn symbol(&self, name: &str) -> Parsed<Symbol> {
        self.symbols.get(name).copied().ok_or_else(|| format!("no symbol is named `{name}`"))
    }

    fn next_symbol(&self, words: &mut Words) -> Parsed<Symbol> {
        self.symbol(words.next("a symbol")?)
    }

    fn function(&mut self) -> Parsed<(&mut Function, &mut Draft<'text>)> {
        let function = self.cubin.functions.last_mut().zip(self.drafts.last_mut());
        function.ok_or_else(|| "this belongs after a `.kernel` or a `.function`".into())
    }

    fn code(&mut self) -> Parsed<&mut Draft<'text>> {
        let is_code = self.place == Place::Code;
        self.drafts.last_mut().filter(|_| is_code).ok_or_else(|| "this belongs after `.code`".into())
    }

    fn data(&mut self) -> Parsed<&mut Data> {
        let cubin = &mut self.cubin;
        let data = match self.place {
            Place::Constants => Some(&mut cubin.constants),
            Place::Addresses => Some(&mut cubin.addresses),
            Place::Globals => Some(&mut cubin.initialized_globals),
            Place::Bank0 => cubin.functions.last_mut().map(|function| &mut function.bank0),
            Place::Tables => cubin.functions.last_mut().map(|function| &mut function.tables),
            Place::Debug => cubin.debug_sections.last_mut().map(|section| &mut section.data),
            Place::Nowhere | Place::Code => None,
        };
        data.ok_or_else(|| "no section of data is open here".into())
    }

    fn charge(&mut self, bytes: usize) -> Parsed<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MOST_BYTES {
            Err(format!("a module may have at most {MOST_BYTES} bytes"))
        } else {
            Ok(())
        }
    }

    fn alignment(&mut self, words: &mut Words) -> Parsed<u64> {
        let align: u32 = words.number_of("align")?.unwrap_or(0);
        if align != 0 && !align.is_power_of_two() {
            return Err("an alignment must be a power of two".into());
        }
        self.charge(align as usize).map(|()| align.into())
    }

    fn open(&mut self, place: Place, words: &mut Words) -> Parsed<()> {
        self.place = place;
        self.data()?.align = self.alignment(words)?;
        Ok(())
    }

    fn module_directive(&mut self, directive: &str, words: &mut Words<'text>) -> Parsed<()> {
        match directive {
            ".zeroed_globals" => self.cubin.zeroed_globals = extent(words)?,
            ".module_shared" => self.cubin.module_shared = extent(words)?,
            ".constants" => self.open(Place::Constants, words)?,
            ".addresses" => self.open(Place::Addresses, words)?,
            ".globals" => self.open(Place::Globals, words)?,
            ".debug" => {
                self.cubin
                    .debug_sections
                    .push(DebugSection { name: declared_name(words)?, data: Data::default() });
                self.open(Place::Debug, words)?;
            }
            ".extern" => self.cubin.externs.push(Extern {
                name: declared_name(words)?,
                kind: named(EXTERN_KINDS, words.next("the kind")?)?,
                binding: binding(words)?,
                size: words.number_of("size")?.unwrap_or(0),
                align: words.number_of("align")?.unwrap_or(0),
            }),
            ".variable" => self.variable(words)?,
            ".calls" | ".takes_address" => {
                let (edge, graph) =
                    ((self.next_symbol(words)?, self.next_symbol(words)?), &mut self.cubin.call_graph);
                if directive == ".calls" { &mut graph.calls } else { &mut graph.address_uses }.push(edge);
            }
            ".address_taken" | ".calls_indirectly" | ".prototype" => {
                let entry = (self.next_symbol(words)?, declared_name(words)?);
                match directive {
                    ".address_taken" => self.cubin.call_graph.address_taken.push(entry),
                    ".calls_indirectly" => self.cubin.call_graph.indirect_calls.push(entry),
                    _ => self.cubin.call_graph.prototypes.push(entry),
                }
            }
            ".kernel" | ".function" => {
                let (name, is_kernel) = (declared_name(words)?, directive == ".kernel");
                let code = Data { align: self.alignment(words)?, ..Data::default() };
                let binding = binding(words)?;
                self.cubin.functions.push(Function { name, binding, is_kernel, code, ..Function::default() });
                self.drafts.push(Draft {
                    line: self.line,
                    checksum: words.number_of("checksum")?,
                    ..Draft::default()
                });
                self.place = Place::Nowhere;
            }
            _ => self.data_directive(directive, words)?,
        }
        Ok(())
    }

    fn variable(&mut self, words: &mut Words) -> Parsed<()> {
        let (name, home) = (declared_name(words)?, words.next("the section")?);
        let mut owner = || match words.value("of").map(|name| self.symbol(name)).transpose()? {
            Some(Symbol::Function(index)) => Ok(index),
            _ => Err(String::from("`of=` must name a function")),
        };
        let home = match home {
            "constants" => Home::Constants,
            "globals" => Home::InitializedGlobals,
            "zeroed_globals" => Home::ZeroedGlobals,
            "common" => Home::Common,
            "module_shared" => Home::ModuleShared,
            "shared" => Home::Shared(owner()?),
            "tables" => Home::Tables(owner()?),
            "bank0" => Home::Bank0(owner()?),
            other => return Err(format!("no section is named `{other}`")),
        };
        let (offset, size) = (words.required("offset")?, words.required("size")?);
        let (binding, managed) = (binding(words)?, words.flag("managed"));
        self.cubin.variables.push(Variable { name, binding, home, offset, size, managed });
        Ok(())
    }

    fn data_directive(&mut self, directive: &str, words: &mut Words<'text>) -> Parsed<()> {
        match directive {
            ".zero" => {
                let count = words.number()?;
                self.charge(count)?;
                self.data()?.bytes.extend(std::iter::repeat_n(0, count));
            }
            ".byte" => self.data()?.bytes.extend(words.rest().map(number).collect::<Parsed<Vec<u8>>>()?),
            ".word" => words.rest().try_for_each(|word| self.word(word))?,
            ".relocate" => {
                let (kind, symbol, Addend::Number(addend)) = self.relocation(words)? else {
                    return Err("only the relocation of an instruction can have a label".into());
                };
                let data = self.data()?;
                data.relocations.push(Relocation { offset: data.bytes.len() as u64, kind, symbol, addend });
            }
            _ => self.function_directive(directive, words)?,
        }
        Ok(())
    }

    fn word(&mut self, word: &'text str) -> Parsed<()> {
        let (line, offset) = (self.line, self.data()?.bytes.len());
        let mut value = 0_u32;
        if self.place == Place::Tables && is_label(word) {
            self.function()?.1.table_words.push(TableWord { line, offset, label: word });
        } else {
            value = number(word)?;
        }
        self.data().map(|data| data.bytes.extend(value.to_le_bytes()))
    }

    fn relocation(&self, words: &mut Words<'text>) -> Parsed<(RelocationKind, Symbol, Addend<'text>)> {
        let kind = words.next("the kind of relocation")?;
        let kind = number(kind).map(RelocationKind).or_else(|_| named(RELOCATIONS, kind))?;
        let symbol = self.next_symbol(words)?;
        let addend = match words.optional() {
            Some(label) if is_label(label) => Addend::Label(label),
            word => Addend::Number(word.map_or(Ok(0), number)?),
        };
        Ok((kind, symbol, addend))
    }

    fn function_directive(&mut self, directive: &str, words: &mut Words<'text>) -> Parsed<()> {
        let line = self.line;
        match directive {
            ".bank0" => self.open(Place::Bank0, words),
            ".tables" => self.open(Place::Tables, words),
            ".code" => self.function().map(drop).map(|()| self.place = Place::Code),
            ".uses" => {
                let symbol = self.next_symbol(words)?;
                self.function().map(|(function, _)| function.externs.push(symbol))
            }
            ".pin" => {
                let address: u32 = at_most(words.number()?, LAST_PIN)?;
                if address == 0 || !address.is_multiple_of(WORD_BYTES) {
                    return Err(format!("a pin must be a multiple of {WORD_BYTES}, above 0"));
                }
                let before = self.code()?.pins.last().map_or(0, |pin| pin.address);
                self.charge(address.saturating_sub(before) as usize)?;
                self.code()
                    .map(|draft| draft.pins.push(Pin { line, address, statement: draft.statements.len() }))
            }
            ".subroutine" => {
                let (name, binding) = (declared_name(words)?, binding(words)?);
                let (frame_bytes, size) = (words.number_of("frame")?.unwrap_or(0), words.number_of("size")?);
                self.code().map(|draft| draft.subroutines.push((draft.statements.len(), size)))?;
                let subroutine = Subroutine { name, binding, frame_bytes, ..Subroutine::default() };
                self.function().map(|(function, _)| function.subroutines.push(subroutine))
            }
            _ => {
                let (function, draft) = self.function()?;
                property(function, draft, directive, words)
            }
        }
    }

    fn instruction(&mut self, text: &'text str) -> Parsed<()> {
        let mut parts = text.split(';').map(str::trim);
        let text = parts.next().unwrap_or_default();
        let mut statement = Statement { line: self.line, text, ..Statement::default() };
        if let Some(bits) = text.strip_prefix(".raw") {
            let bits = bits.trim().strip_prefix("0x").and_then(|hex| u128::from_str_radix(hex, 16).ok());
            statement.raw = Some(bits.ok_or("`.raw` takes 128 bits in hexadecimal")?);
        }
        for part in parts.filter(|part| !part.is_empty()) {
            let mut words = Words::new(part);
            match words.next("a mark")? {
                "relocate" => statement.relocations.push(self.relocation(&mut words)?),
                "targets" => statement.targets = Some(words.rest().collect()),
                "system_call" => statement.is_system_call = true,
                name => {
                    let list = LISTS.iter().find(|list| list.name == name);
                    let list =
                        list.ok_or_else(|| format!("`{name}` is no mark; a comment starts with `//`"))?;
                    let details = (0..list.details).map(|_| words.number()).collect::<Parsed<_>>()?;
                    statement.marks.push((Mark { list, offset: 0, details }, words.number_of("for")?));
                }
            }
            words.finish()?;
        }
        self.code().map(|draft| draft.statements.push(statement))
    }
}

fn property(function: &mut Function, draft: &mut Draft, directive: &str, words: &mut Words) -> Parsed<()> {
    match directive {
        ".parameter_base" => function.parameter_base = words.number::<u16>()?.into(),
        ".parameter" => function.parameters.push(Parameter {
            offset: words.required::<u16>("offset")?.into(),
            size: words.required::<u16>("size")?.into(),
            pointee: words.value("pointee").map(|word| named(POINTEES, word)).transpose()?,
            pointee_log_align: words.number_of("log_align")?.unwrap_or(0),
        }),
        ".maxntid" => function.launch.max_threads = shape(words)?,
        ".reqntid" => function.launch.required_threads = shape(words)?,
        ".reqnctapercluster" => function.launch.cluster_shape = shape(words)?,
        ".maxclusterrank" => function.launch.max_cluster_rank = Some(words.number()?),
        ".explicitcluster" => function.launch.explicit_cluster = true,
        ".blocksareclusters" => function.launch.blocks_are_clusters = true,
        ".shared" => function.shared = extent(words)?,
        ".registers" => draft.registers = Some(words.number::<u8>()?.into()),
        ".register_limit" => function.register_limit = Some(words.number()?),
        ".barriers" => draft.barriers = Some(at_most(words.number()?, 16)?),
        ".frame" => function.frame_bytes = words.number()?,
        ".stack" => function.stack_bytes = words.number()?,
        ".padding" => draft.padding = Some(at_most(words.number()?, MOST_PADDING)?),
        ".return_stack" => function.has_return_stack = true,
        ".reads_block_z" => function.reads_block_z = true,
        ".reconfigures_registers" => function.reconfigures_registers = true,
        ".fixed" => draft.is_fixed = true,
        ".attribute" => {
            let id = words.number()?;
            let value = match words.next("the format")? {
                "flag" => AttributeValue::Flag,
                "byte" => AttributeValue::Byte(words.number()?),
                "half" => AttributeValue::Half(words.number()?),
                "words" => AttributeValue::Words(words.rest().map(number).collect::<Parsed<_>>()?),
                other => return Err(format!("`{other}` is none of flag, byte, half, words")),
            };
            function.other_attributes.push(Attribute { id, value });
        }
        _ => return Err(format!("there is no directive `{directive}`")),
    }
    Ok(())
}
