//! The functions that the driver supplies. They follow the calling convention, clobbers included.

use std::fmt::Write;

use super::Context;
use super::access::Space;
use crate::fault::{Exec, stop_lane};
use crate::lanes::{Lanes, Mask, lanes, mask_of};
use crate::memory::{SYSTEM_CALL_BASE, SYSTEM_CALLS, garbage};
use crate::operand::{UNIFORM_PREDICATES, UNIFORM_ROWS};

const HEAP_BYTES: u64 = 8 << 20;
const PRINT_BUFFER_BYTES: usize = 8 << 20;
const MAX_FIELD_WIDTH: usize = 4096;
const FIRST_ARGUMENT: usize = 4;
const RETURN_ADDRESS: usize = 20;

/// Runs the calls among `addresses` that go to the driver, and replaces each with its return address.
pub fn serve_calls(cx: &mut Context, addresses: &mut Lanes<u64>) -> Exec {
    let number = |address: u64| address.wrapping_sub(SYSTEM_CALL_BASE) as usize / 16;
    let callers = cx.active & mask_of(|lane| number(addresses[lane]) <= SYSTEM_CALLS.len());
    let mut results = [0; 32];
    for lane in lanes(callers) {
        if cx.warp.rows.len() < UNIFORM_ROWS + RETURN_ADDRESS + 4 {
            return stop_lane(lane, "a kernel that calls the driver must declare at least 24 registers");
        }
        let mut caller = Caller { cx, lane };
        let name = SYSTEM_CALLS.get(number(addresses[lane])).copied();
        addresses[lane] = caller.pair(RETURN_ADDRESS);
        results[lane] = match name {
            Some("vprintf") => caller.print()?,
            Some("malloc") => caller.allocate(),
            Some("free") => caller.free()?,
            Some(_) => return caller.fail_assertion(),
            None => return stop_lane(lane, "the emulator does not supply this external function"),
        };
    }
    if callers != 0 {
        clobber(cx, callers);
    }
    for lane in lanes(callers) {
        cx.warp.rows[UNIFORM_ROWS + FIRST_ARGUMENT][lane] = results[lane] as u32;
        cx.warp.rows[UNIFORM_ROWS + FIRST_ARGUMENT + 1][lane] = (results[lane] >> 32) as u32;
    }
    Ok(())
}

fn clobber(cx: &mut Context, callers: Mask) {
    let (changes_high, random) = (cx.device.target.sm() < 80, &mut cx.device.random);
    let (uniform, general) = cx.warp.rows.split_at_mut(UNIFORM_ROWS);
    uniform[..36].fill([random.u32(..); 32]);
    for (number, row) in general.iter_mut().enumerate() {
        if matches!(number, 0 | 3..16) || (changes_high && number >= 32 && number % 8 < 4) {
            lanes(callers).for_each(|lane| row[lane] = random.u32(..));
        }
    }
    (0..2 * UNIFORM_PREDICATES).for_each(|index| cx.warp.write_predicate(index, random.u32(..), callers));
}

struct Caller<'a, 'context, 'launch> {
    cx: &'a mut Context<'context, 'launch>,
    lane: usize,
}

impl Caller<'_, '_, '_> {
    fn pair(&self, register: usize) -> u64 {
        let word = |register: usize| u64::from(self.cx.warp.rows[UNIFORM_ROWS + register][self.lane]);
        word(register) | word(register + 1) << 32
    }

    fn read(&mut self, address: u64, size: usize) -> Exec<u64> {
        let bytes = self.cx.bytes(Space::Generic, address, size, self.lane, false)?;
        Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn string(&mut self, address: u64) -> Exec<String> {
        let mut bytes = Vec::new();
        while let byte @ 1.. = self.read(address + bytes.len() as u64, 1)? {
            bytes.push(byte as u8);
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn allocate(&mut self) -> u64 {
        let size = self.pair(FIRST_ARGUMENT);
        let device = &mut *self.cx.device;
        if size > HEAP_BYTES - device.heap_bytes {
            return 0;
        }
        let bytes = garbage(size as usize, &mut device.random);
        let address = device.memory.allocate("a block from malloc".into(), bytes, true);
        device.heap.insert(address, size);
        device.heap_bytes += size;
        address
    }

    fn free(&mut self) -> Exec<u64> {
        let address = self.pair(FIRST_ARGUMENT);
        let device = &mut *self.cx.device;
        match device.heap.remove(&address) {
            Some(size) => {
                device.heap_bytes -= size;
                device.memory.contents(address).map(std::mem::take);
                Ok(0)
            }
            None if address == 0 => Ok(0),
            None => {
                stop_lane(self.lane, format!("{address:#x} is freed, but is not a live block from malloc"))
            }
        }
    }

    fn fail_assertion(&mut self) -> Exec {
        let (condition, file) = (self.string(self.pair(4))?, self.string(self.pair(6))?);
        stop_lane(self.lane, format!("{file}:{}: assertion `{condition}` failed", self.pair(8) as u32))
    }

    /// Returns the number of arguments used.
    fn print(&mut self) -> Exec<u64> {
        let (format, mut next_argument) = (self.string(self.pair(4))?, self.pair(6));
        let (mut text, mut rest, mut used) = (String::new(), format.as_str(), 0);
        while let Some((literal, after)) = rest.split_once('%') {
            text += literal;
            let Some(end) = after.find(|symbol| !"-+ #0123456789.lhzjtL".contains(symbol)) else {
                rest = "";
                break;
            };
            let kind = after[end..].chars().next().unwrap_or('%');
            let directive = Directive::parse(&after[..end], kind);
            rest = &after[end + kind.len_utf8()..];
            let Some(size) = directive.argument_size() else {
                text.push(kind);
                continue;
            };
            let address = next_argument.wrapping_add(size as u64 - 1) & !(size as u64 - 1);
            let bits = self.read(address, size)?;
            (next_argument, used) = (address + size as u64, used + 1);
            let string = if kind == 's' && bits != 0 { self.string(bits)? } else { "(null)".into() };
            directive.render(bits, &string, &mut text);
        }
        if self.cx.device.printed.len() < PRINT_BUFFER_BYTES {
            self.cx.device.printed += &(text + rest);
        }
        Ok(used)
    }
}

/// One conversion of `printf`.
struct Directive<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    length: &'a str,
    kind: char,
}

impl<'a> Directive<'a> {
    fn parse(options: &'a str, kind: char) -> Self {
        let (flags, rest) =
            options.split_at(options.find(|symbol| !"-+ #0".contains(symbol)).unwrap_or(options.len()));
        let (numbers, length) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let mut numbers = numbers.split('.').map(|digits| digits.parse().unwrap_or(0).min(MAX_FIELD_WIDTH));
        Self { flags, width: numbers.next().unwrap_or(0), precision: numbers.next(), length, kind }
    }

    fn argument_size(&self) -> Option<usize> {
        match self.kind {
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' | 'c'
                if self.length.is_empty() || self.length.starts_with('h') =>
            {
                Some(4)
            }
            kind => "diuoxXcspfFeEgG".contains(kind).then_some(8),
        }
    }

    fn render(&self, bits: u64, string: &str, text: &mut String) {
        let unused = match self.length {
            "hh" => 56,
            "h" => 48,
            "" => 32,
            _ => 0,
        };
        let (signed, unsigned) = ((bits << unused) as i64 >> unused, bits << unused >> unused);
        let sign = |negative: bool| match negative {
            true => "-",
            false => ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or(""),
        };
        let (digits, alternate) = (self.precision.unwrap_or(1), self.flags.contains('#') && unsigned != 0);
        let (prefix, body) = match self.kind.to_ascii_lowercase() {
            'd' | 'i' => (sign(signed < 0), format!("{:0digits$}", signed.unsigned_abs())),
            'u' => ("", format!("{unsigned:0digits$}")),
            'o' => (if alternate { "0" } else { "" }, format!("{unsigned:0digits$o}")),
            'x' => (if alternate { "0x" } else { "" }, format!("{unsigned:0digits$x}")),
            'p' => ("0x", format!("{bits:x}")),
            'c' => ("", char::from(bits as u8).into()),
            's' => ("", string.chars().take(self.precision.unwrap_or(usize::MAX)).collect()),
            _ => (sign(bits >> 63 != 0), self.float(f64::from_bits(bits).abs())),
        };
        let (width, rest) = (self.width, self.width.saturating_sub(prefix.len()));
        let field = match () {
            _ if self.flags.contains('-') => format!("{prefix}{body:<rest$}"),
            _ if self.flags.contains('0') => format!("{prefix}{body:0>rest$}"),
            _ => format!("{:>width$}", format!("{prefix}{body}")),
        };
        let _ = write!(text, "{}", if self.kind.is_uppercase() { field.to_uppercase() } else { field });
    }

    fn float(&self, magnitude: f64) -> String {
        let (kind, precision) = (self.kind.to_ascii_lowercase(), self.precision.unwrap_or(6));
        if !magnitude.is_finite() || kind == 'f' {
            return format!("{magnitude:.precision$}").to_lowercase();
        }
        let decimals = if kind == 'g' { precision.max(1) - 1 } else { precision };
        let scientific = format!("{magnitude:.decimals$e}");
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
        let exponent: i32 = exponent.parse().unwrap_or(0);
        let trim = |number: &str| match kind == 'g' && number.contains('.') && !self.flags.contains('#') {
            true => number.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => number.to_owned(),
        };
        match kind == 'g' && (-4..=decimals as i32).contains(&exponent) {
            true => trim(&format!("{magnitude:.*}", (decimals as i32 - exponent) as usize)),
            false => format!("{}e{exponent:+03}", trim(mantissa)),
        }
    }
}
