//! A cubin to text: the module's symbols and data, then each function.

mod addresses;
mod code;

use std::collections::BTreeMap;

use cubin::{AttributeValue, Binding, Cubin, Data, Extent, Function, Home, Relocation, Symbol};
use rustc_hash::FxHashMap;

use self::code::Code;
use crate::vocabulary::*;
use crate::{Unprintable, VERSION, marks};

macro_rules! line {
    ($text:expr, $($format:tt)*) => {
        $text.extend([format!($($format)*).as_str(), "\n"])
    };
}
use line;

const WORDS_PER_LINE: usize = 8;

struct Printer<'a> {
    cubin: &'a Cubin,
    names: FxHashMap<Symbol, String>,
    text: String,
}

pub fn module(cubin: &Cubin) -> Result<String, Unprintable> {
    let mut printer = Printer { cubin, names: unique_names(cubin)?, text: String::new() };
    printer.header();
    printer.symbols();
    printer.call_graph();
    let parts = [
        ("constants", &cubin.constants),
        ("addresses", &cubin.addresses),
        ("globals", &cubin.initialized_globals),
    ];
    for (name, data) in parts {
        printer.section(name, data, &BTreeMap::new());
    }
    (0..cubin.functions.len()).for_each(|index| printer.function(index));
    // The assembler makes the frames of a text that has no debug section.
    if cubin.debug_sections != [cubin::frames::section(cubin)] {
        for (index, section) in cubin.debug_sections.iter().enumerate() {
            line!(
                printer.text,
                "\n.debug {}{}",
                printer.name(Symbol::DebugSection(index)),
                align(&section.data)
            );
            printer.data(&section.data, &BTreeMap::new());
        }
    }
    line!(printer.text, "\n.end");
    Ok(printer.text)
}

fn unique_names(cubin: &Cubin) -> Result<FxHashMap<Symbol, String>, Unprintable> {
    let subroutines = cubin.functions.iter().enumerate().flat_map(|(function, each)| {
        (0..each.subroutines.len()).map(move |index| Symbol::Subroutine { function, index })
    });
    let symbols = ((0..cubin.functions.len()).map(Symbol::Function).chain(subroutines))
        .chain((0..cubin.variables.len()).map(Symbol::Variable))
        .chain((0..cubin.externs.len()).map(Symbol::Extern))
        .chain((0..cubin.debug_sections.len()).map(Symbol::DebugSection));
    let graph = &cubin.call_graph;
    let prototypes = [&graph.address_taken, &graph.indirect_calls, &graph.prototypes].into_iter().flatten();
    let mut words = symbols.clone().map(|it| cubin.name_of(it)).chain(prototypes.map(|it| it.1.as_str()));
    if let Some(name) = words.find(|name| !is_name(name)) {
        return Err(Unprintable(format!("the name {name:?} is not one that PTX allows")));
    }
    let mut counts = FxHashMap::<&str, u32>::default();
    let named = symbols.map(|symbol| {
        let name = cubin.name_of(symbol);
        match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
            1 => (symbol, name.to_owned()),
            count => (symbol, format!("{name}{TWIN}{count}")),
        }
    });
    Ok(named.collect())
}

fn binding(binding: Binding) -> String {
    let name = name_of(BINDINGS, binding).filter(|_| binding != Binding::Global);
    name.map_or(String::new(), |name| format!(" binding={name}"))
}

fn align(data: &Data) -> String {
    format!(" align={}", data.align)
}

impl Printer<'_> {
    fn name(&self, symbol: Symbol) -> String {
        self.names.get(&symbol).cloned().unwrap_or_default()
    }

    fn header(&mut self) {
        let cubin = self.cubin;
        line!(self.text, ".editable {VERSION}");
        let kind = if cubin.relocatable { " object" } else { "" };
        line!(self.text, ".target {} ptx={}{kind}", cubin.target, cubin.ptx_target);
        self.extent("zeroed_globals", cubin.zeroed_globals);
        self.extent("module_shared", cubin.module_shared);
    }

    fn extent(&mut self, name: &str, extent: Option<Extent>) {
        if let Some(Extent { size, align }) = extent {
            line!(self.text, ".{name} {size} align={align}");
        }
    }

    fn symbols(&mut self) {
        for (index, each) in self.cubin.externs.iter().enumerate() {
            let (name, kind) = (self.name(Symbol::Extern(index)), name_of(EXTERN_KINDS, each.kind));
            let (kind, binding) = (kind.unwrap_or_default(), binding(each.binding));
            line!(self.text, ".extern {name} {kind}{binding} size={} align={}", each.size, each.align);
        }
        for (index, each) in self.cubin.variables.iter().enumerate() {
            let of = |name, function| format!("{name} of={}", self.name(Symbol::Function(function)));
            let home = match each.home {
                Home::Constants => "constants".into(),
                Home::InitializedGlobals => "globals".into(),
                Home::ZeroedGlobals => "zeroed_globals".into(),
                Home::Common => "common".into(),
                Home::ModuleShared => "module_shared".into(),
                Home::Shared(function) => of("shared", function),
                Home::Tables(function) => of("tables", function),
                Home::Bank0(function) => of("bank0", function),
            };
            let (name, binding) = (self.name(Symbol::Variable(index)), binding(each.binding));
            let managed = if each.managed { " managed" } else { "" };
            line!(
                self.text,
                ".variable {name} {home}{binding} offset={} size={}{managed}",
                each.offset,
                each.size
            );
        }
    }

    fn call_graph(&mut self) {
        let graph = &self.cubin.call_graph;
        for (directive, edges) in [("calls", &graph.calls), ("takes_address", &graph.address_uses)] {
            for &(from, to) in edges {
                line!(self.text, ".{directive} {} {}", self.name(from), self.name(to));
            }
        }
        let lists = [
            ("address_taken", &graph.address_taken),
            ("calls_indirectly", &graph.indirect_calls),
            ("prototype", &graph.prototypes),
        ];
        for (directive, list) in lists {
            for (symbol, prototype) in list {
                line!(self.text, ".{directive} {} {prototype}", self.name(*symbol));
            }
        }
    }

    fn relocation(&self, relocation: &Relocation, label: Option<String>) -> String {
        let number = || format!("{:#x}", relocation.kind.0);
        let kind = name_of(RELOCATIONS, relocation.kind).map_or_else(number, String::from);
        let addend = label.or_else(|| (relocation.addend != 0).then(|| relocation.addend.to_string()));
        let addend = addend.map_or(String::new(), |addend| format!(" {addend}"));
        format!("relocate {kind} {}{addend}", self.name(relocation.symbol))
    }

    fn section(&mut self, name: &str, data: &Data, labels: &BTreeMap<usize, String>) {
        if *data != Data::default() {
            line!(self.text, ".{name}{}", align(data));
            self.data(data, labels);
        }
    }

    /// `labels` stand for the words at their offsets.
    fn data(&mut self, data: &Data, labels: &BTreeMap<usize, String>) {
        let mut start = 0;
        for relocation in &data.relocations {
            self.bytes(&data.bytes[..relocation.offset as usize], start, labels);
            line!(self.text, "    .{}", self.relocation(relocation, None));
            start = relocation.offset as usize;
        }
        self.bytes(&data.bytes, start, labels);
    }

    fn bytes(&mut self, bytes: &[u8], mut at: usize, labels: &BTreeMap<usize, String>) {
        while let Some(rest) = bytes.get(at..).filter(|rest| !rest.is_empty()) {
            let zeros = rest.iter().take_while(|&&byte| byte == 0).count();
            let words = rest.as_chunks::<4>().0;
            if labels.is_empty() && (zeros == rest.len() || zeros >= 4 * WORDS_PER_LINE) {
                let count = if zeros == rest.len() { zeros } else { zeros / 4 * 4 };
                line!(self.text, "    .zero {count}");
                at += count;
            } else if words.is_empty() {
                let bytes: Vec<_> = rest.iter().map(|byte| format!("{byte:#04x}")).collect();
                line!(self.text, "    .byte {}", bytes.join(" "));
                at += rest.len();
            } else {
                let word = |(word, at): (&[u8; 4], usize)| {
                    labels.get(&at).cloned().unwrap_or_else(|| format!("{:#010x}", u32::from_le_bytes(*word)))
                };
                let words: Vec<_> =
                    words.iter().zip((at..).step_by(4)).take(WORDS_PER_LINE).map(word).collect();
                line!(self.text, "    .word {}", words.join(" "));
                at += 4 * words.len();
            }
        }
    }

    fn function(&mut self, index: usize) {
        let function = &self.cubin.functions[index];
        let code = Code::new(self.cubin.target, index, function);
        let (kind, name) =
            (if function.is_kernel { "kernel" } else { "function" }, self.name(Symbol::Function(index)));
        let (binding, align) = (binding(function.binding), align(&function.code));
        line!(self.text, "\n.{kind} {name}{binding}{align} checksum={:#x}", code.checksum());
        if let Some(reason) = code.addresses.fixed {
            line!(self.text, ".fixed // {reason}");
        }
        self.interface(function);
        self.resources(function, &code);
        let (marks, attributes) = marks::split(&function.other_attributes, code.bytes());
        for attribute in attributes {
            let value = match &attribute.value {
                AttributeValue::Flag => "flag".into(),
                AttributeValue::Byte(value) => format!("byte {value:#x}"),
                AttributeValue::Half(value) => format!("half {value:#x}"),
                AttributeValue::Words(words) => {
                    words.iter().fold("words".into(), |text: String, word| text + &format!(" {word:#x}"))
                }
            };
            line!(self.text, ".attribute {:#x} {value}", attribute.id);
        }
        self.section("bank0", &function.bank0, &BTreeMap::new());
        let labels = code.addresses.table_words.iter().map(|(&at, &place)| (at, code.label(place)));
        self.section("tables", &function.tables, &labels.collect());
        self.code(index, &code, &marks);
    }

    fn interface(&mut self, function: &Function) {
        if function.parameter_base != 0 {
            line!(self.text, ".parameter_base {:#x}", function.parameter_base);
        }
        for parameter in &function.parameters {
            let mut text = format!(".parameter offset={} size={}", parameter.offset, parameter.size);
            text.extend(
                parameter.pointee.and_then(|it| name_of(POINTEES, it)).map(|it| format!(" pointee={it}")),
            );
            if parameter.pointee_log_align != 0 {
                text += &format!(" log_align={}", parameter.pointee_log_align);
            }
            line!(self.text, "{text}");
        }
        let launch = function.launch;
        let shapes = [
            ("maxntid", launch.max_threads),
            ("reqntid", launch.required_threads),
            ("reqnctapercluster", launch.cluster_shape),
        ];
        for (name, shape) in shapes {
            self.text.extend(shape.map(|[x, y, z]| format!(".{name} {x} {y} {z}\n")));
        }
        self.text.extend(launch.max_cluster_rank.map(|rank| format!(".maxclusterrank {rank}\n")));
        self.text.extend(launch.explicit_cluster.then_some(".explicitcluster\n"));
        self.text.extend(launch.blocks_are_clusters.then_some(".blocksareclusters\n"));
        self.extent("shared", function.shared);
        for &symbol in &function.externs {
            line!(self.text, ".uses {}", self.name(symbol));
        }
    }

    /// Only what the instructions do not tell, so that the rest follows an edit.
    fn resources(&mut self, function: &Function, code: &Code) {
        let mut told = Function::default();
        cubin::stock::take_stock(&code.insts, (self.cubin.target, self.cubin.relocatable), &mut told);
        // Code that calls or is called from outside has a least count, which no edit may go below.
        let has_floor =
            self.cubin.relocatable || !told.system_call_offsets.is_empty() || told.reconfigures_registers;
        let counts = [
            ("registers", Some(function.registers).filter(|&count| has_floor || count != told.registers)),
            ("register_limit", function.register_limit.map(u32::from)),
            ("barriers", Some(function.barriers).filter(|&count| count != told.barriers)),
            ("frame", Some(function.frame_bytes).filter(|&bytes| bytes != 0)),
            ("stack", Some(function.stack_bytes).filter(|&bytes| bytes != 0)),
            ("padding", code.padding.map(|words| words as u32)),
        ];
        for (name, count) in counts {
            self.text.extend(count.map(|count| format!(".{name} {count}\n")));
        }
        self.text.extend(function.has_return_stack.then_some(".return_stack\n"));
        self.text.extend(function.reads_block_z.then_some(".reads_block_z\n"));
        self.text.extend(function.reconfigures_registers.then_some(".reconfigures_registers\n"));
    }
}
