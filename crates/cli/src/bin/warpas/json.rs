//! `--report-json` and `--explain-json`, for programs. The Python module reads the first.

use serde_json::{Value, json};
use warpas::internal::{Cell, Explanation, Facts, Table};
use warpas::{Assembly, Diagnostic, Error, Resources};

/// Fields may be added within a version.
const VERSION: u32 = 1;

pub fn assembled(assembly: &Assembly) -> String {
    text(&json!({
        "version": VERSION,
        "diagnostics": diagnostics(&assembly.warnings),
        "functions": functions(&assembly.functions),
        "global_bytes": assembly.global_bytes,
        "constant_banks": assembly.constant_banks,
    }))
}

/// The report of a run that made no code.
pub fn checked(outcome: Result<&[Diagnostic], &Error>) -> String {
    let found = outcome.unwrap_or_else(|error| &error.diagnostics);
    text(&json!({"version": VERSION, "diagnostics": diagnostics(found)}))
}

pub fn explained(explanation: &Explanation) -> String {
    let field = |(name, cell): (&str, &Cell)| {
        let value = match cell {
            Cell::Number(number) => json!(number),
            Cell::Text(text) => json!(text),
        };
        (name.to_lowercase().replace(' ', "_"), value)
    };
    let describe = |Facts { figures, tables }: &Facts| {
        let figures = figures.iter().map(|(name, cell)| field((name, cell)));
        let tables = tables.iter().map(|Table { name, heads, rows, .. }| {
            let row =
                |(_, cells): &(_, Vec<Cell>)| Value::from_iter(heads.iter().copied().zip(cells).map(field));
            ((*name).to_owned(), rows.iter().map(row).collect())
        });
        Value::from_iter(figures.chain(tables))
    };
    text(
        &json!({"version": VERSION, "functions": Value::from_iter(explanation.functions.iter().map(describe))}),
    )
}

fn text(report: &Value) -> String {
    format!("{report:#}\n")
}

fn diagnostics(diagnostics: &[Diagnostic]) -> Value {
    let describe = |diagnostic: &Diagnostic| {
        let location = diagnostic.location.as_ref();
        json!({
            "severity": diagnostic.severity.to_string(),
            "message": diagnostic.message,
            "hint": diagnostic.hint,
            "location": location.map(|at| json!({"file": at.file, "line": at.line, "column": at.column})),
            "details": diagnostic.details(),
        })
    };
    diagnostics.iter().map(describe).collect()
}

fn functions(all: &[Resources]) -> Value {
    let describe = |function: &Resources| {
        json!({
            "name": function.name,
            "is_kernel": function.is_kernel,
            "registers": function.registers,
            "barriers": function.barriers,
            "shared_bytes": function.shared_bytes,
            "frame_bytes": function.frame_bytes,
            "stack_bytes": function.stack_bytes,
            "spill_store_bytes": function.spill_store_bytes,
            "spill_load_bytes": function.spill_load_bytes,
            "constant_banks": function.constant_banks,
            "callees": functions(&function.callees),
        })
    };
    all.iter().map(describe).collect()
}
