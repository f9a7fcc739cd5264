//! Function headers: signatures, directives, and the match between declaration and definition.

use super::variables::{checked_alignment, space_named};
use super::{PragmaPlace, Shape, Translator};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::limits;
use crate::syntax::tree::{Declaration, Directive, NO_UNROLL, Run, Signature, Tree};
use ir::{Extent, Function, FunctionKind, Linkage, Opaque, Param, Pointee, Preserve, Space, Symbol};

const KERNEL_DIRECTIVES: &str = ".maxntid .reqntid .minnctapersm .maxnctapersm .maxnreg .reqnctapercluster \
    .maxclusterrank .explicitcluster .blocksareclusters .minperctamemory .language";
const DEVICE_DIRECTIVES: &str = ".noreturn .abi_preserve .abi_preserve_control .language";
/// The oldest target and PTX ISA of the directives that not all have.
const DIRECTIVES_SINCE: [(&str, u32, u32); 7] = [
    (".noreturn", 30, 64),
    (".reqnctapercluster", 90, 78),
    (".maxclusterrank", 90, 78),
    (".explicitcluster", 90, 78),
    (".blocksareclusters", 90, 90),
    (".language", 0, 92),
    (".minperctamemory", 80, 94),
];
const LAST_LANGUAGE: u64 = 10;

/// As in ptxas: with more, the return address or a call's convergence barriers would have no register.
const MOST_PRESERVED: u8 = 237;
const MOST_PRESERVED_CONTROL: u8 = 11;

impl Translator<'_> {
    pub(super) fn add_function(
        &mut self,
        linkage: Linkage,
        is_entry: bool,
        span: Span,
        written: &Signature,
        has_body: bool,
        tree: &Tree,
    ) -> Checked {
        let name = span.text(self.text);
        let kind = if is_entry { FunctionKind::Kernel } else { FunctionKind::Device };
        self.check_parameters(written, kind, tree)?;
        let signature = self.signature(written, tree)?;
        if is_entry {
            self.check_kernel_parameters(&signature, written.parameters.of(&tree.declarations), span)?;
        }
        let mut function = Function::new(name.into(), self.pos(span), kind, linkage, signature);
        for directive in &written.directives {
            let outcome = self.apply_directive(directive, &mut function);
            self.report.check(outcome);
        }
        self.report.check(check_bounds(&function.bounds, span));
        // An inlined copy would have no arguments on the stack.
        function.no_inline |=
            function.signature.params.last().is_some_and(|last| last.extent == Extent::Open);
        if linkage == Linkage::Common {
            return Err(Problem::error(span, format!("Function '{name}' is declared .common")));
        } else if has_body && linkage == Linkage::Extern {
            return Err(Problem::error(
                span,
                format!("Function '{name}' is declared .extern and has a body"),
            ));
        }
        let id = match self.symbols.get(name) {
            None => self.module.functions.push(function.clone()),
            Some(Symbol::Variable(_)) => {
                return Err(Problem::error(span, format!("Duplicate definition of symbol '{name}'")));
            }
            Some(&Symbol::Function(id)) => id,
        };
        self.symbols.insert(name.into(), Symbol::Function(id));
        self.check_function_again(id, &function, (span, written, has_body), tree)?;
        let known = &mut self.module.functions[id];
        if known.kind != kind || !same_shape(&known.signature, &function.signature) {
            return Err(Problem::error(
                span,
                format!("Prototype of function '{name}' does not match its earlier declaration"),
            ));
        }
        known.no_return |= function.no_return;
        function.no_return = known.no_return;
        if !has_body {
            return Ok(());
        }
        // A weak definition from an earlier source gives way; a later one is dropped.
        let is_from_earlier_source = known.pos.0 < self.base;
        match (known.is_defined(), known.linkage, linkage) {
            (true, _, Linkage::Weak) if is_from_earlier_source => return Ok(()),
            (true, Linkage::Weak, _) if is_from_earlier_source => {}
            (true, ..) => {
                return Err(Problem::error(span, format!("Duplicate definition of function '{name}'")));
            }
            (false, Linkage::Visible | Linkage::Weak, Linkage::Internal) => function.linkage = known.linkage,
            _ => {}
        }
        let mut function = (self.lower_body)(self, id, function, written, tree);
        if self.no_unroll
            || written.directives.iter().any(|directive| directive.name.text(self.text) == NO_UNROLL)
        {
            function.body.blocks.values_mut().for_each(|block| block.no_unroll = true);
        }
        self.module.functions[id] = function;
        Ok(())
    }

    pub fn signature(&self, written: &Signature, tree: &Tree) -> Checked<ir::Signature> {
        let list = |run: Run| {
            run.of(&tree.declarations).iter().map(|each| self.parameter(each)).collect::<Checked<_>>()
        };
        let preserve = Preserve {
            data: self.preserved(written, ".abi_preserve", MOST_PRESERVED)?,
            control: self.preserved(written, ".abi_preserve_control", MOST_PRESERVED_CONTROL)?,
        };
        Ok(ir::Signature { params: list(written.parameters)?, results: list(written.results)?, preserve })
    }

    /// A `.callprototype` is held to the rules of a `.func`.
    pub fn check_prototype(&mut self, written: &Signature, tree: &Tree) -> Checked {
        self.check_parameters(written, FunctionKind::Device, tree)?;
        let signature = self.signature(written, tree)?;
        let mut model =
            Function::new(String::new(), ir::Pos(0), FunctionKind::Device, Linkage::Extern, signature);
        written.directives.iter().try_for_each(|directive| self.apply_directive(directive, &mut model))
    }

    /// The number after the directive `name`, if the signature has it.
    fn preserved(&self, written: &Signature, name: &str, most: u8) -> Checked<Option<u8>> {
        let mut found = written.directives.iter().filter(|each| each.name.text(self.text) == name);
        let Some(directive) = found.next() else { return Ok(None) };
        let message = match directive.values[..] {
            _ if self.dialect.isa < 90 => format!("Feature '{name}' requires PTX ISA .version 9.0 or later"),
            _ if self.dialect.sm < 80 => format!("Feature '{name}' requires .target sm_80 or higher"),
            _ if found.next().is_some() => format!("Attribute '{name}' specified multiple times in function"),
            [count] if count <= most.into() => return Ok(Some(count as u8)),
            _ => format!("Directive '{name}' takes one number from 0 to {most}"),
        };
        Err(Problem::error(directive.name, message))
    }

    pub fn parameter(&self, declaration: &Declaration) -> Checked<Param> {
        let (qualifiers, span) = (&declaration.qualifiers, declaration.name);
        if !matches!(qualifiers.space.text(self.text), ".param" | ".reg") {
            return Err(Problem::error(qualifiers.space, "A parameter is declared with .param or .reg"));
        }
        let shape = Shape::of(declaration, self.text)?;
        let size = shape.bytes().unwrap_or(0);
        if size > limits::PARAMETER_BYTES {
            let message = format!(
                "Parameter '{}' is larger than {} bytes",
                span.text(self.text),
                limits::PARAMETER_BYTES
            );
            return Err(Problem::error(span, message));
        }
        let pointee = match qualifiers.pointee_space.map_or("", |space| space.text(self.text)) {
            ".texref" => Pointee::Handle(Opaque::Texture),
            ".samplerref" => Pointee::Handle(Opaque::Sampler),
            ".surfref" => Pointee::Handle(Opaque::Surface),
            space => Pointee::Memory(space_named(space).unwrap_or(Space::Generic)),
        };
        let pointee_align = checked_alignment(qualifiers.pointee_align.unwrap_or(1), span)?;
        Ok(Param {
            size: if shape.ty == Type::Pred { 4 } else { size as u32 },
            align: shape.align,
            aggregate: !declaration.dimensions.is_empty() || shape.lanes > 1 || size > 8,
            float: matches!(shape.ty, Type::F32 | Type::F64) && shape.lanes == 1,
            element_bytes: (!declaration.dimensions.is_empty()).then_some(shape.element_bytes() as u8),
            extent: if shape.bytes().is_some() { Extent::Fixed } else { Extent::Open },
            pointee: qualifiers.pointer.then_some((pointee, pointee_align)),
        })
    }

    fn check_kernel_parameters(
        &self,
        signature: &ir::Signature,
        written: &[Declaration],
        span: Span,
    ) -> Checked {
        if let Some(wrong) = written.iter().find(|each| each.qualifiers.space.text(self.text) != ".param") {
            return Err(Problem::error(
                wrong.qualifiers.space,
                "The parameters of a kernel are declared with .param",
            ));
        }
        let limit = if self.dialect.isa >= 81 && self.dialect.sm >= 70 { 0x7ffc } else { 0x1100 };
        let place =
            |end: u64, param: &Param| end.next_multiple_of(param.align.into()) + u64::from(param.size);
        let bytes = signature.params.iter().fold(0, place);
        if bytes <= limit {
            return Ok(());
        }
        let name = span.text(self.text);
        let message = format!(
            "Entry function '{name}' uses too much parameter space ({bytes:#x} bytes, {limit:#x} max)"
        );
        Err(Problem::error(span, message).hint("pass a pointer to the data instead"))
    }

    fn apply_directive(&mut self, directive: &Directive, function: &mut Function) -> Checked {
        let (span, name) = (directive.name, directive.name.text(self.text));
        let known = if function.kind == FunctionKind::Kernel { KERNEL_DIRECTIVES } else { DEVICE_DIRECTIVES };
        if name.starts_with('"') {
            return self.check_pragma(span, PragmaPlace::KernelHeader);
        } else if name == ".noinline" && self.options.allow_private {
            function.no_inline = true;
            return Ok(());
        } else if !known.split(' ').any(|each| each == name) {
            return Err(unknown_directive(name, span, function.kind, known));
        } else if let Some(&(_, sm, isa)) = DIRECTIVES_SINCE.iter().find(|each| each.0 == name) {
            self.dialect.require(name, span, sm, isa)?;
        }
        let values = |most: usize| {
            let (mut numbers, written) = ([1; 3], &directive.values);
            let is_valid = written.iter().all(|&value| (1..1 << 31).contains(&value));
            if written.len() > most || written.is_empty() != (most == 0) || !is_valid {
                return Err(Problem::error(span, format!("Illegal values for directive '{name}'")).hint(
                    match most {
                        0 => "it takes no value",
                        1 => "it takes one positive number",
                        _ => "it takes one to three positive numbers",
                    },
                ));
            }
            numbers.iter_mut().zip(written).for_each(|(number, &value)| *number = value as u32);
            Ok(numbers)
        };
        let bounds = &mut function.bounds;
        match name {
            ".maxntid" => bounds.max_threads = Some(values(3)?),
            ".reqntid" => bounds.required_threads = Some(values(3)?),
            ".minnctapersm" | ".maxnctapersm" => bounds.min_blocks_per_sm = Some(values(1)?[0]),
            ".maxnreg" => bounds.max_registers = Some(values(1)?[0]),
            ".reqnctapercluster" => bounds.cluster_size = Some(values(3)?),
            ".maxclusterrank" if directive.values == [0] => bounds.max_cluster_rank = None,
            ".maxclusterrank" => bounds.max_cluster_rank = Some(values(1)?[0]),
            ".explicitcluster" => bounds.explicit_cluster = values(0).map(|_| true)?,
            ".blocksareclusters" => bounds.blocks_are_clusters = values(0).map(|_| true)?,
            ".noreturn" => function.no_return = values(0).map(|_| true)?,
            ".language" if directive.values.iter().any(|&language| language > LAST_LANGUAGE) => {
                return Err(Problem::error(
                    span,
                    format!("A language has a number from 0 to {LAST_LANGUAGE}"),
                ));
            }
            ".minperctamemory" if !matches!(directive.values[..], [..=0xffff_ffff]) => {
                return Err(Problem::error(span, format!("Directive '{name}' takes one number of 32 bits")));
            }
            // `.abi_preserve` and its like are part of the signature. docs/ptx.md explains the others.
            _ => {}
        }
        if name == ".maxnctapersm" {
            let problem = if self.dialect.isa > 20 { Problem::error } else { Problem::warning };
            self.report
                .add(problem(span, "Directive '.maxnctapersm' is deprecated").hint("write `.minnctapersm`"));
        }
        Ok(())
    }
}

fn unknown_directive(name: &str, span: Span, kind: FunctionKind, known: &str) -> Problem {
    if !KERNEL_DIRECTIVES.split(' ').chain(DEVICE_DIRECTIVES.split(' ')).any(|each| each == name) {
        return Problem::error(span, format!("Unknown directive '{name}'")).suggest(
            "",
            name,
            known.split(' '),
        );
    }
    let what = if kind == FunctionKind::Kernel { "a kernel" } else { "a device function" };
    Problem::error(span, format!("Directive '{name}' is not allowed on {what}"))
}

fn check_bounds(bounds: &ir::LaunchBounds, span: Span) -> Checked {
    let message = if bounds.max_threads.is_some() && bounds.required_threads.is_some() {
        "Conflicting directives: .maxntid and .reqntid cannot both be specified"
    } else if bounds.cluster_size.is_some() && bounds.max_cluster_rank.is_some() {
        "Conflicting directives: .reqnctapercluster and .maxclusterrank cannot both be specified"
    } else if bounds.blocks_are_clusters && bounds.required_threads.and(bounds.cluster_size).is_none() {
        ".reqntid and .reqnctapercluster directive(s) required for directive '.blocksareclusters'"
    } else {
        return Ok(());
    };
    Err(Problem::error(span, message))
}

fn same_shape(first: &ir::Signature, second: &ir::Signature) -> bool {
    let shape = |param: &Param| (param.size, param.aggregate, param.extent);
    let same = |left: &[Param], right: &[Param]| left.iter().map(shape).eq(right.iter().map(shape));
    first.preserve == second.preserve
        && same(&first.params, &second.params)
        && same(&first.results, &second.results)
}
