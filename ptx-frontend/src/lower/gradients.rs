//! `tex.grad` in three dimensions. No GPU has an instruction for it, and on sm_90 the driver has a function.

use super::Lowerer;
use super::emit::{Output, Outputs};
use crate::isa::Form;
use ir::Type::{B32, Pred};
use ir::{CallSite, Callee, Cond, Function, FunctionKind, Intrinsic, Linkage, Op, Param, Signature, Value};

impl Lowerer<'_, '_> {
    /// The name of the driver's function for this fetch, if it needs one and there is one.
    pub(super) fn driver_fetch(&self, form: &Form, fetch: &Intrinsic) -> Option<String> {
        let geometry = ["3d", "cube", "acube"].into_iter().find(|name| form.has(name))?;
        let texel = form.ty().name();
        let is_plain = fetch.arg_groups == [1, 4, 4, 4] && form.lanes == 4 && form.ty().bits() == 32;
        let residency = if fetch.result_groups.get(1) == Some(&1) { "_pred" } else { "" };
        (is_plain && form.last_type().name() == "f32" && self.translator.options.sm >= 90)
            .then(|| format!("__cuda_syscall_tex_grad{residency}_{geometry}_v4_{texel}_f32"))
    }

    /// It takes the handle and three vectors, and returns whether the texel is resident, then its channels.
    pub(super) fn call_driver_fetch(&mut self, name: String, outputs: &[Output], args: &[Value]) {
        let vector = Param::bytes(16, 16);
        let signature =
            Signature::new(vec![Param::scalar(8), vector, vector, vector], vec![Param::bytes(20, 4)]);
        let functions = &mut self.translator.module.functions;
        let known = functions.iter().find(|(_, function)| function.name == name).map(|(id, _)| id);
        let id = known.unwrap_or_else(|| {
            functions.push(Function::new(
                name,
                self.pos,
                FunctionKind::Device,
                Linkage::Extern,
                signature.clone(),
            ))
        });
        let site = self.function.calls.push(CallSite::new(Callee::Direct(id), signature));
        let words = self.emit_into(Op::Call(site), &Outputs::from_elem(Output::temporary(B32), 5), args);
        for (output, &channel) in outputs.iter().zip(words[1..].iter().cycle()) {
            let value = if output.ty == Pred { self.compare_with(Cond::Ne, words[0], 0) } else { channel };
            output.register.into_iter().for_each(|register| self.set(register, value));
        }
    }
}
