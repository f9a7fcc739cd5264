//! Makes a failing program small by taking statements out of it.

use suites::random::{Piece, Program, Statement};

/// The list of statements that has number `index`, counting in the order of the text.
fn list_at<'a>(statement: &'a mut Statement, index: &mut usize) -> Option<&'a mut Vec<Statement>> {
    statement.0.iter_mut().find_map(|piece| match piece {
        Piece::Body(list) => {
            let Some(later) = index.checked_sub(1) else { return Some(list) };
            *index = later;
            list.iter_mut().find_map(|inner| list_at(inner, index))
        }
        _ => None,
    })
}

fn list(program: &mut Program, mut index: usize) -> Option<&mut Vec<Statement>> {
    program.functions.iter_mut().rev().find_map(|(_, function)| list_at(function, &mut index))
}

fn contents(statement: &Statement) -> Vec<Statement> {
    let lists =
        statement.0.iter().filter_map(|piece| if let Piece::Body(list) = piece { Some(list) } else { None });
    lists.flatten().cloned().collect()
}

/// Removes runs of statements, and replaces compound ones by their contents, while `fails` holds.
pub fn shrink(mut program: Program, mut fails: impl FnMut(&Program) -> bool) -> Program {
    // This first call shows the test what the failure looks like.
    let mut progress = fails(&program);
    while std::mem::take(&mut progress) {
        let mut index = 0;
        while let Some(length) = list(&mut program, index).map(|list| list.len()) {
            let mut attempt = |program: &mut Program, start: usize, run: usize, unwraps: bool| {
                let mut smaller = program.clone();
                let Some(list) = list(&mut smaller, index).filter(|list| start < list.len()) else { return };
                let kept = if unwraps { contents(&list[start]) } else { Vec::new() };
                // A mask is defined by the statement around its use.
                if unwraps && (kept.is_empty() || defines_mask(&list[start])) {
                    return;
                }
                list.splice(start..list.len().min(start + run), kept);
                if fails(&smaller) {
                    (*program, progress) = (smaller, true);
                }
            };
            for run in [16, 4, 1].into_iter().filter(|&run| run <= length) {
                (0..length).step_by(run).rev().for_each(|start| attempt(&mut program, start, run, false));
            }
            (0..length).rev().for_each(|start| attempt(&mut program, start, 1, true));
            index += 1;
        }
    }
    program
}

fn defines_mask(statement: &Statement) -> bool {
    statement.0.iter().any(|piece| matches!(piece, Piece::Fixed(text) if text.contains("%m")))
}
