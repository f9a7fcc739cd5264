//! The two programs, run as their users run them.

mod acceptance;
mod clusters;
mod diff;
mod editing;
mod explain;
mod fatbins;
mod inputs;
mod lines;
mod objects;
mod options;
mod ordering;
mod outputs;
mod overlay;
mod register_budgets;
mod releases;
mod settings;
mod speed;
mod spellings;
mod support;
mod text;
