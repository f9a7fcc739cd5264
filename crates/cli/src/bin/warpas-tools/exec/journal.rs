//! Keeps account of who assembled each module.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use interpose::protocol::Route;

const REASONS_SHOWN: usize = 12;
const REASON_LETTERS: usize = 200;

/// The assembler that the program turned to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    Ptxas,
    Nvrtc,
    Driver,
}

pub struct Journal {
    pub is_strict: bool,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    assembled: BTreeMap<Caller, usize>,
    cached: usize,
    passed_on: BTreeMap<(Caller, String), usize>,
    foreign_cubins: usize,
    remarks: Vec<String>,
}

impl Caller {
    fn name(self) -> &'static str {
        match self {
            Self::Ptxas => "ptxas",
            Self::Nvrtc => "NVRTC",
            Self::Driver => "the driver",
        }
    }
}

impl Journal {
    pub fn new(is_strict: bool) -> Self {
        Self { is_strict, counts: Mutex::default() }
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count_assembled(&self, caller: Caller, was_cached: bool) {
        let mut counts = self.counts();
        *counts.assembled.entry(caller).or_default() += 1;
        counts.cached += usize::from(was_cached);
    }

    pub fn pass_on<T>(&self, caller: Caller, reason: String) -> Route<T> {
        let refusal =
            format!("warpas-tools: --strict keeps a module from {}, although {reason}", caller.name());
        *self.counts().passed_on.entry((caller, reason)).or_default() += 1;
        if self.is_strict { Err(refusal) } else { Ok(None) }
    }

    pub fn count_foreign_cubin(&self) {
        self.counts().foreign_cubins += 1;
    }

    pub fn remark(&self, remark: String) {
        self.counts().remarks.push(remark);
    }

    pub fn has_refused(&self) -> bool {
        self.is_strict && !self.counts().passed_on.is_empty()
    }

    pub fn summary(&self) -> String {
        let Counts { assembled, cached, passed_on, foreign_cubins, remarks } = &*self.counts();
        let (ours, theirs) = (assembled.values().sum::<usize>(), passed_on.values().sum::<usize>());
        let mut lines = vec![match ours + theirs {
            0 => "warpas-tools: no module reached an assembler that warpas stands in for".into(),
            all => format!("warpas-tools: warpas assembled {ours} of {all} module{}", plural(all)),
        }];
        lines
            .extend(assembled.iter().map(|(caller, count)| format!("{count} in place of {}", caller.name())));
        lines.extend((*cached > 0).then(|| format!("{cached} of these came from the cache")));
        let fate = if self.is_strict { "kept from" } else { "left to" };
        lines.extend(passed_on.iter().take(REASONS_SHOWN).map(|((caller, reason), count)| {
            let letters = reason.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
            format!("{count} {fate} {}: {}", caller.name(), String::from_iter(letters.take(REASON_LETTERS)))
        }));
        if let more @ 1.. = passed_on.len().saturating_sub(REASONS_SHOWN) {
            lines.push(format!("and {more} more reason{}", plural(more)));
        }
        if let &count @ 1.. = foreign_cubins {
            lines.push(format!(
                "the program loaded {count} cubin{} that warpas did not make, as a library, a linker or a cache may give",
                plural(count)
            ));
        }
        lines.extend(remarks.iter().cloned());
        lines.join("\n  ") + "\n"
    }
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
