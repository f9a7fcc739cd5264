//! The machine code of the meeting points in an object for sm_90.
//!
//! `WARPSYNC.COLLECTIVE` gathers lanes from any addresses. All of them then run one site's instructions up to
//! `ENDCOLLECTIVE`, and go back to their own. So every site in every object must have its operands in the same
//! registers, which are those of ptxas's objects, and write no others than its results:
//!
//! | Register | Holds |
//! |---|---|
//! | R15 | The mask |
//! | R13, or R12 and R13 | The value; a barrier's thread count, or 0 |
//! | R12, R11 | A shuffle's lane and clamp |
//! | R14 | The result; a barrier's number |
//! | P6 | The predicate result; the input of a ballot or a barrier |
//! | P5 | The input of another vote |

use ir::ssa::{BlockData, Edge, Terminator};
use ir::{BarrierOp, Block, Effects, IntrinsicOp, Op, ReduceOp, Settings, ShuffleMode, Sign, Type, VoteMode};
use sass::abi::COLLECTIVE_UNIFORM;
use sass::{Code, File, Kind, Operand, Reg, Target};

use crate::diagnostic::Problem;

const WORD_RESULT: &str = "MOV R4, R14";
const PREDICATE_RESULT: &str = "SEL R4, RZ, 0x1, !P6";
const BOTH_RESULTS: &str = "MOV R4, R14; SEL R5, RZ, 0x1, !P6";
const ALL_LANES: &str = "MOV R15, 0xffffffff";

fn is_cluster(target: Target) -> String {
    let offset = target.cluster_offsets().expect("only a target with clusters has their barrier").is_explicit;
    format!("LDC R0, c[0x0][{offset:#x}]; ISETP.EQ.U32.AND P0, PT, R0, 0x1, PT")
}

/// `source` is a function whose one convergent instruction takes its parameters and gives its results.
pub(crate) fn compile(source: &ir::Function, target: Target) -> Result<Code, Problem> {
    let internal = |what: String| Problem::internal(Some(&source.name), what);
    let inst = source.insts().find(|inst| inst.op.effects().contains(Effects::CONVERGENT));
    let inst = inst.ok_or_else(|| internal("a meeting point has no operation".into()))?;
    let texts = match inst.op {
        Op::Intrinsic(id, _) if source.intrinsics[id].op == IntrinsicOp::ClusterWait => {
            vec![
                is_cluster(target),
                on_all("UCGABAR_WAIT; CCTL.IVALL"),
                barrier(BarrierOp::Sync, false, Some(0)),
            ]
        }
        Op::Intrinsic(id, _) if matches!(source.intrinsics[id].op, IntrinsicOp::ClusterArrive { .. }) => {
            let arrive = on_all("MEMBAR.ALL.GPU; ERRBAR; CGAERRBAR; UCGABAR_ARV");
            vec![is_cluster(target), arrive, on_mask(ALL_LANES, "", "")]
        }
        Op::Barrier { op, counted, .. } => vec![barrier(op, counted, source.values.bits(inst.args()[0]))],
        op => vec![exchange(op, source.values.ty(inst.args()[0]))],
    };
    let mut function = sass::Function::new(source.name.clone(), target, source.kind);
    for (index, text) in texts.iter().enumerate() {
        let terminator = if texts.len() > 1 && index == 0 {
            let arms = [1, 2].map(|arm| Edge::to(Block::from_u32(arm)));
            Terminator::Branch(Reg::physical(File::Predicate, 0), arms)
        } else {
            Terminator::Return(Vec::new())
        };
        let mut data = BlockData { divergent: true, ..BlockData::new(terminator, source.pos) };
        for line in text.split(';').filter(|line| !line.trim().is_empty()) {
            let mut inst =
                sass_encoders::parse(target, line, 0).map_err(|error| internal(error.to_string()))?;
            if inst.op == sass::Op::WARPSYNC {
                // The scheduler finds the end itself.
                inst.set_src(1, Operand::from(Kind::Label(Block::ENTRY)).borrowed());
            }
            data.insts.push(inst.at(source.pos));
        }
        function.body.blocks.push(data);
    }
    Ok(sched::finish(function, &Settings { serialize: true, ..Settings::default() }))
}

/// Another object's instructions may come before or after the inner ones, with stalls that were worked out for
/// its own. The longest stall on each instruction, and a `NOP` at each seam, suit them all.
fn collective(before: &str, start: &str, inner: &str, after: &str) -> String {
    format!("{before}; {start} 0x0; NOP; {inner}; ENDCOLLECTIVE; NOP; {after}; RET.ABS.NODEC R20 0x0")
}

fn on_mask(before: &str, inner: &str, after: &str) -> String {
    collective(before, "WARPSYNC.COLLECTIVE R15,", inner, after)
}

fn on_all(inner: &str) -> String {
    collective(ALL_LANES, "WARPSYNC.COLLECTIVE.ALL", inner, "")
}

/// `ty` is that of the first operand.
fn exchange(op: Op, ty: Type) -> String {
    let value_and_mask = "MOV R13, R4; MOV R15, R5";
    let uniform = format!("UR{COLLECTIVE_UNIFORM}");
    match op {
        Op::WarpSync => on_mask("MOV R15, R4", "", ""),
        Op::Shuffle(mode) => {
            let mode = match mode {
                ShuffleMode::Index => "IDX",
                ShuffleMode::Up => "UP",
                ShuffleMode::Down => "DOWN",
                ShuffleMode::Butterfly => "BFLY",
            };
            let operands = "MOV R13, R4; MOV R12, R5; MOV R11, R6; MOV R15, R7";
            on_mask(operands, &format!("SHFL.{mode} P6, R14, R13, R12, R11"), BOTH_RESULTS)
        }
        Op::Vote(mode) => {
            let (input, vote, result) = match mode {
                VoteMode::Ballot => ("P6", "ANY R14, PT", WORD_RESULT),
                VoteMode::All => ("P5", "ALL P6", PREDICATE_RESULT),
                VoteMode::Any => ("P5", "ANY P6", PREDICATE_RESULT),
                VoteMode::Uniform => ("P5", "EQ P6", PREDICATE_RESULT),
            };
            let operands = format!("ISETP.NE.U32.AND {input}, PT, R4, RZ, PT; MOV R15, R5");
            on_mask(&operands, &format!("VOTE.{vote}, {input}"), result)
        }
        Op::Match { all } => {
            let (operands, width, value) = match ty {
                Type::B64 => ("MOV R12, R4; MOV R13, R5; MOV R15, R6", ".U64", "R12"),
                _ => (value_and_mask, "", "R13"),
            };
            match all {
                true => on_mask(operands, &format!("MATCH.ALL{width} P6, R14, {value}"), BOTH_RESULTS),
                false => on_mask(operands, &format!("MATCH.ANY{width} R14, {value}"), WORD_RESULT),
            }
        }
        Op::Reduce(op) => {
            let mods = match op {
                ReduceOp::Add(_) => ".SUM",
                ReduceOp::Min(Sign::Unsigned) => ".MIN",
                ReduceOp::Max(Sign::Unsigned) => ".MAX",
                ReduceOp::Min(Sign::Signed) => ".MIN.S32",
                ReduceOp::Max(Sign::Signed) => ".MAX.S32",
                ReduceOp::And => "",
                ReduceOp::Or => ".OR",
                ReduceOp::Xor => ".XOR",
            };
            on_mask(value_and_mask, &format!("REDUX{mods} {uniform}, R13; MOV R14, {uniform}"), WORD_RESULT)
        }
        _ => on_mask("MOV R15, R4", &format!("ELECT P6, {uniform}, PT; MOV R14, {uniform}"), BOTH_RESULTS),
    }
}

/// The parameters are the number unless it is given, the thread count if `counted`, and a reduction's predicate.
fn barrier(op: BarrierOp, counted: bool, number: Option<u64>) -> String {
    let mut parameters = (4..).map(|register| format!("R{register}"));
    let mut next = || parameters.next().unwrap_or_default();
    let id = number.map_or_else(&mut next, |number| format!("{number:#x}"));
    let count = if counted { next() } else { "RZ".into() };
    let mut before = format!("MOV R14, {id}; MOV R13, {count}; {ALL_LANES}");
    // The result is read after the end, since ptxas's sites agree on no register for it.
    let read_predicate = "B2R.RESULT RZ, P6; SEL R4, RZ, 0x1, !P6";
    let (mods, after) = match op {
        BarrierOp::Sync => ("SYNC.DEFER_BLOCKING", ""),
        BarrierOp::Arrive => ("ARV", ""),
        BarrierOp::PopCount => ("RED.POPC.DEFER_BLOCKING", "B2R.RESULT R4"),
        BarrierOp::And => ("RED.AND.DEFER_BLOCKING", read_predicate),
        BarrierOp::Or => ("RED.OR.DEFER_BLOCKING", read_predicate),
    };
    let predicate = if after.is_empty() { "" } else { ", P6" };
    if !after.is_empty() {
        before += &format!("; ISETP.NE.U32.AND P6, PT, {}, RZ, PT", next());
    }
    let inner = match (number, counted) {
        (Some(_), false) => format!("BAR.{mods} {id}{predicate}"),
        (Some(_), true) => format!("BAR.{mods} {id}, R13{predicate}"),
        (None, false) => format!("BAR.{mods} R14{predicate}"),
        // One register holds both, and the other sites expect the count to stay.
        (None, true) => format!(
            "SHF.L.U32 R13, R13, 0x10, RZ; LOP3.LUT R13, R13, 0xf, R14, 0xf8, !PT; \
             BAR.{mods} R13, R13{predicate}; SHF.R.U32.HI R13, RZ, 0x10, R13"
        ),
    };
    collective(&before, "WARPSYNC.COLLECTIVE.ALL", &inner, after)
}
