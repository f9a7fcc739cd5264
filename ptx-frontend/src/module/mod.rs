//! Checks each top-level item against those before it, and builds the module.

mod functions;
mod header;
mod initialisers;
mod lines;
mod parameters;
mod pragmas;
mod redeclarations;
mod variables;

pub(crate) use pragmas::PragmaPlace;
pub(crate) use variables::Shape;

use crate::diagnostic::{Checked, Problem, Report, Severity, Span};
use crate::isa::{Dialect, Form};
use crate::syntax::tree::{Item, NO_UNROLL, Signature, Tree};
use crate::{Diagnostic, Options, Translation, limits, syntax};
use ir::{Callee, Function, FunctionId, Linkage, Op, Pos, Symbol};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::rc::Rc;

/// Gives a function its body. It is passed in because it needs the module, which need not know it.
type LowerBody = fn(&mut Translator, FunctionId, Function, &Signature, &Tree) -> Function;

pub(crate) struct Translator<'src> {
    lower_body: LowerBody,
    pub options: Options,
    pub module: ir::Module,
    pub report: Report<'src>,
    pub symbols: FxHashMap<Cow<'src, str>, Symbol>,
    pub shapes: FxHashMap<ir::VariableId, Shape>,
    /// How each function was first declared in this source.
    declared: FxHashMap<FunctionId, redeclarations::Prototype>,
    /// How many variables in memory have been declared as members of a range.
    range_variables: u64,
    /// The mnemonics met so far in this source.
    pub forms: FxHashMap<&'src str, Rc<Form<'src>>>,
    pub dialect: Dialect,
    pub text: &'src str,
    /// The position of the first byte of `text`.
    base: u32,
    /// Added to this source's `.file` numbers, to keep them apart from those of earlier sources.
    file_base: u32,
    header: header::Header,
    lines: lines::Lines<'src>,
    /// A pragma outside any function has asked that the loops after it stay rolled.
    no_unroll: bool,
    aliases: FxHashMap<FunctionId, FunctionId>,
}

impl<'src> Translator<'src> {
    pub fn new(options: Options, lower_body: LowerBody) -> Self {
        Translator {
            lower_body,
            options,
            module: ir::Module::default(),
            report: Report::default(),
            symbols: FxHashMap::default(),
            shapes: FxHashMap::default(),
            declared: FxHashMap::default(),
            range_variables: 0,
            forms: FxHashMap::default(),
            dialect: Dialect::default(),
            text: "",
            base: 0,
            file_base: 0,
            header: header::Header::default(),
            lines: lines::Lines::default(),
            no_unroll: false,
            aliases: FxHashMap::default(),
        }
    }

    pub fn add_sources(&mut self, sources: &[&'src str]) -> Checked {
        if sources.iter().map(|text| text.len()).sum::<usize>() > limits::SOURCE_BYTES {
            let message = format!("The input is larger than the limit of {} GiB", limits::SOURCE_BYTES >> 30);
            return Err(Problem::fatal(Span::NOWHERE, message));
        }
        for (index, &text) in sources.iter().enumerate() {
            self.report.begin_source(index, text);
            self.base += self.text.len() as u32;
            self.text = text;
            self.file_base = self.module.debug.files.iter().map(|file| file.number).max().unwrap_or(0);
            self.forms.clear();
            self.declared.clear();
            self.no_unroll = false;
            self.header = header::Header::default();
            self.dialect = Dialect { allow_private: self.options.allow_private, ..Dialect::default() };
            syntax::parse(text, &mut |item, tree| self.add_item(item, tree))?;
            self.resolve_function_names();
            self.finish_header()?;
        }
        self.report_missing_bodies();
        Ok(())
    }

    pub fn finish(mut self, outcome: Checked) -> Result<Translation, Vec<Diagnostic>> {
        self.report.check(outcome);
        if self.report.errors > 0 {
            let mut diagnostics = self.report.diagnostics;
            diagnostics
                .sort_by_key(|found| (found.severity == Severity::Fatal, found.source, found.span.start));
            return Err(diagnostics);
        }
        self.redirect_aliases();
        Ok(Translation { module: self.module, warnings: self.report.diagnostics })
    }

    pub fn pos(&self, span: Span) -> Pos {
        Pos(self.base + span.start)
    }

    /// Fails only when nothing more should be read.
    fn add_item(&mut self, item: Item, tree: &Tree) -> Checked {
        self.require_header(&item, tree)?;
        let outcome = match item {
            Item::Version(number) => return self.set_version(number),
            Item::Target(names) => return self.set_target(&names),
            Item::AddressSize(at, bits) => {
                header::check_address_size(at, bits)?;
                self.dialect.require(".address_size", at, 0, 23)
            }
            Item::File { index, path } => self.add_file(index, path),
            Item::Pragma(texts) => {
                self.no_unroll |= texts.iter().any(|text| text.text(self.text) == NO_UNROLL);
                texts.iter().try_for_each(|&text| self.check_pragma(text, PragmaPlace::Module))
            }
            Item::Section { name, entries } => {
                self.header.has_debug_section = true;
                self.add_section(name, entries)
            }
            Item::Alias { name, aliasee } => self.add_alias(name, aliasee),
            Item::Variables => {
                for declaration in &tree.declarations {
                    let outcome = self.add_module_variables(declaration, tree);
                    self.report.check(outcome);
                }
                Ok(())
            }
            Item::Function { linkage, is_entry, name, signature, has_body } => {
                self.add_function(self.linkage(linkage), is_entry, name, &signature, has_body, tree)
            }
        };
        self.report.check(outcome);
        if self.report.is_full() { Err(Problem::fatal(Span::NOWHERE, "Too many errors")) } else { Ok(()) }
    }

    fn linkage(&self, directive: Option<Span>) -> Linkage {
        match directive.map(|span| span.text(self.text)) {
            None => Linkage::Internal,
            Some(".visible") => Linkage::Visible,
            Some(".weak") => Linkage::Weak,
            Some(".common") => Linkage::Common,
            Some(_) => Linkage::Extern,
        }
    }

    fn add_file(&mut self, index: u64, quoted: Span) -> Checked {
        let number = u32::try_from(index).ok().and_then(|index| index.checked_add(self.file_base));
        let number = number.ok_or_else(|| Problem::error(quoted, "File index out of range"))?;
        if !self.header.files.insert(index) {
            return Err(Problem::error(quoted, format!("Duplicate file index #{index}")));
        }
        let path = quoted.text(self.text).trim_matches('"').replace("\\\\", "\\");
        self.module.debug.files.push(ir::SourceFile { number, path });
        Ok(())
    }

    pub fn find_symbol(&self, span: Span) -> Checked<Symbol> {
        let name = span.text(self.text);
        self.symbols.get(name).copied().ok_or_else(|| {
            Problem::error(span, format!("Unknown symbol '{name}'"))
                .hint("a name is declared before its first use")
                .suggest("", name, self.symbols.keys())
        })
    }

    fn add_alias(&mut self, name: Span, aliasee: Span) -> Checked {
        let (Symbol::Function(alias), Symbol::Function(target)) =
            (self.find_symbol(name)?, self.find_symbol(aliasee)?)
        else {
            return Err(Problem::error(name, "Both names of .alias must be functions"));
        };
        self.dialect.require(".alias", name, 30, 63)?;
        let functions = &self.module.functions;
        let is_chained =
            self.aliases.contains_key(&target) || self.aliases.values().any(|&known| known == alias);
        if functions[alias].is_defined() || alias == target || is_chained || self.aliases.contains_key(&alias)
        {
            return Err(Problem::error(name, "An alias must be a function that is declared and not defined"));
        } else if functions[alias].signature != functions[target].signature
            || functions[alias].no_return != functions[target].no_return
        {
            return Err(Problem::error(name, "The prototype of an alias must match that of its aliasee"));
        } else if [alias, target].iter().any(|&id| functions[id].kind == ir::FunctionKind::Kernel) {
            return Err(Problem::error(name, "A kernel cannot have or be an alias"));
        } else if matches!(functions[target].linkage, Linkage::Weak | Linkage::Extern) {
            let message = format!("Function '{}' cannot be aliased", functions[target].name);
            return Err(Problem::error(aliasee, message)
                .hint("it is `.weak` or `.extern`, so the linker chooses its code"));
        }
        self.aliases.insert(alias, target);
        self.module.aliases.push((name.text(self.text).into(), target));
        Ok(())
    }

    /// Only `.extern` leaves a function to the linker.
    fn report_missing_bodies(&mut self) {
        for (id, function) in self.module.functions.iter() {
            if !function.is_defined()
                && function.linkage != Linkage::Extern
                && !self.aliases.contains_key(&id)
                && self.report.errors == 0
            {
                let message = format!("Unresolved extern function '{}'", function.name);
                self.report
                    .add(Problem::fatal(Span::NOWHERE, message).hint("define it, or declare it `.extern`"));
            }
        }
    }

    /// An alias may be used before its directive, so its uses are redirected at the end.
    fn redirect_aliases(&mut self) {
        if self.aliases.is_empty() {
            return;
        }
        let redirect =
            |function: &mut FunctionId| *function = *self.aliases.get(function).unwrap_or(function);
        for function in self.module.functions.values_mut() {
            for site in function.calls.values_mut() {
                if let Callee::Direct(callee) = &mut site.callee {
                    redirect(callee);
                }
            }
            for inst in function.body.blocks.values_mut().flat_map(|block| &mut block.insts) {
                if let Op::Address(Symbol::Function(target)) = &mut inst.op {
                    redirect(target);
                }
            }
        }
        for address in self.module.variables.values_mut().flat_map(|variable| &mut variable.addresses) {
            if let Symbol::Function(target) = &mut address.symbol {
                redirect(target);
            }
        }
    }
}
