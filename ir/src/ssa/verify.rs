//! Checks SSA form: each value is defined once, its definition dominates its uses, each edge has an
//! argument for each parameter, and none leads to the entry. Unreachable blocks are not examined.

use super::{Block, Body, Cfg, Dominators, Instruction, SsaValue};

/// The error names the block, and the value or the edge.
pub fn verify_ssa<I: Instruction>(body: &Body<I>, value_count: usize) -> Result<(), String> {
    for (block, data) in body.blocks.iter() {
        let invalid = |target| target == Block::ENTRY || !body.blocks.is_valid(target);
        if let Some(edge) = data.terminator.edges().iter().find(|edge| invalid(edge.target)) {
            return Err(format!("{block}: no edge may lead to {}", edge.target));
        }
    }
    let cfg = Cfg::new(body);
    let dominators = Dominators::new(&cfg);
    let mut def_blocks: Vec<Option<Block>> = vec![None; value_count];
    for &block in cfg.order() {
        let define = |def_blocks: &mut [Option<Block>], value: &I::Value| match value
            .index()
            .map(|index| def_blocks.get_mut(index))
        {
            Some(None) => Err(format!("{block}: {value:?} is out of range")),
            Some(Some(Some(_))) => Err(format!("{block}: {value:?} is defined twice")),
            Some(Some(place)) => {
                *place = Some(block);
                Ok(())
            }
            None => Ok(()),
        };
        let read = |def_blocks: &[Option<Block>], value: &I::Value| match value
            .index()
            .map(|index| def_blocks.get(index))
        {
            None => Ok(()),
            Some(Some(&Some(home))) if dominators.dominates(home, block) => Ok(()),
            Some(_) => Err(format!("{block}: no definition of {value:?} dominates its use")),
        };
        let data = &body[block];
        data.params.iter().try_for_each(|param| define(&mut def_blocks, param))?;
        for inst in &data.insts {
            inst.uses().iter().try_for_each(|value| read(&def_blocks, value))?;
            inst.defs().iter().try_for_each(|value| define(&mut def_blocks, value))?;
        }
        data.terminator.uses().try_for_each(|value| read(&def_blocks, value))?;
        for edge in data.terminator.edges() {
            let (given, wanted) = (edge.args.len(), body[edge.target].params.len());
            if given != wanted {
                return Err(format!(
                    "{block}: {given} arguments for the {wanted} parameters of {}",
                    edge.target
                ));
            }
        }
    }
    Ok(())
}
