//! Literals and constant expressions, which are evaluated as they are parsed.

use crate::diagnostic::{Checked, Problem, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Constant {
    Signed(i64),
    Unsigned(u64),
    Double(f64),
    /// A `0f` literal, which keeps its exact bits.
    Single(u32),
}

use Constant::{Double, Signed, Single, Unsigned};

impl Constant {
    pub fn parse(text: &str, span: Span) -> Checked<Constant> {
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let parsed = match text.as_bytes() {
            [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
                hex(&text[2..]).map(|bits| Single(bits as u32))
            }
            [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
                hex(&text[2..]).map(|bits| Double(f64::from_bits(bits)))
            }
            [b'0', b'x' | b'X', ..] => Constant::integer(&text[2..], 16),
            [b'0', b'b' | b'B', ..] => Constant::integer(&text[2..], 2),
            bytes if bytes.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => {
                text.parse().ok().map(Double)
            }
            [b'0', ..] => Constant::integer(text, 8),
            _ => Constant::integer(text, 10),
        };
        parsed.ok_or_else(|| Constant::malformed(text, span))
    }

    fn integer(text: &str, radix: u32) -> Option<Constant> {
        let digits = text.strip_suffix('U');
        let value = u64::from_str_radix(digits.unwrap_or(text), radix).ok()?;
        Some(i64::try_from(value).ok().filter(|_| digits.is_none()).map_or(Unsigned(value), Signed))
    }

    fn malformed(text: &str, span: Span) -> Problem {
        let problem = Problem::fatal(span, format!("Parsing error near '{text}': malformed number"));
        match text.as_bytes() {
            [b'0', b'f' | b'F', ..] => problem.hint("`0f` takes exactly 8 hexadecimal digits"),
            [b'0', b'd' | b'D', ..] => problem.hint("`0d` takes exactly 16 hexadecimal digits"),
            [.., b'f' | b'F'] if text.contains('.') => problem.hint("PTX has no `f` suffix: leave it out"),
            digits if digits.iter().all(u8::is_ascii_digit) && digits[0] != b'0' => {
                problem.hint("integers have at most 64 bits")
            }
            _ => problem,
        }
    }

    pub fn as_integer(self) -> Option<i64> {
        match self {
            Signed(value) => Some(value),
            Unsigned(value) => Some(value as i64),
            Double(_) | Single(_) => None,
        }
    }

    pub fn require_integer(self, span: Span) -> Checked<i64> {
        self.as_integer().ok_or_else(|| Problem::fatal(span, "Integer constant expression expected"))
    }

    pub fn as_double(self) -> f64 {
        match self {
            Signed(value) => value as f64,
            Unsigned(value) => value as f64,
            Double(value) => value,
            Single(bits) => f64::from(f32::from_bits(bits)),
        }
    }

    pub fn negate(self) -> Constant {
        match self {
            Signed(value) => Signed(value.wrapping_neg()),
            Unsigned(value) => Unsigned(value.wrapping_neg()),
            Double(value) => Double(-value),
            Single(bits) => Single(bits ^ 1 << 31),
        }
    }

    pub fn cast(self, to: &str, span: Span) -> Checked<Constant> {
        let value = self.require_integer(span)?;
        match to {
            ".s64" => Ok(Signed(value)),
            ".u64" => Ok(Unsigned(value as u64)),
            _ => {
                Err(Problem::fatal(span, format!("Illegal cast to '{to}'"))
                    .hint("only .s64 and .u64 are casts"))
            }
        }
    }

    fn apply(self, operator: &str, right: Constant, span: Span) -> Checked<Constant> {
        let truth = |holds: bool| Ok(Signed(i64::from(holds)));
        let (Some(left_bits), Some(right_bits)) = (self.as_integer(), right.as_integer()) else {
            let (left, right) = (self.as_double(), right.as_double());
            return match operator {
                "+" => Ok(Double(left + right)),
                "-" => Ok(Double(left - right)),
                "*" => Ok(Double(left * right)),
                "/" => Ok(Double(left / right)),
                "<" => truth(left < right),
                ">" => truth(left > right),
                "<=" => truth(left <= right),
                ">=" => truth(left >= right),
                "==" => truth(left == right),
                "!=" => truth(left != right),
                _ => Err(Problem::fatal(span, format!("Operator '{operator}' needs integer operands"))),
            };
        };
        // A shift has the type of its left side; elsewhere one unsigned side makes both unsigned.
        let shifts = matches!(operator, "<<" | ">>");
        let unsigned = matches!(self, Unsigned(_)) || (!shifts && matches!(right, Unsigned(_)));
        let widen = |bits: i64| if unsigned { i128::from(bits as u64) } else { i128::from(bits) };
        let (left, right) = (widen(left_bits), widen(right_bits));
        let value = match operator {
            "/" | "%" if right == 0 => {
                return Err(Problem::fatal(span, "Constant expression divides by zero"));
            }
            "+" => left + right,
            "-" => left - right,
            "*" => left.wrapping_mul(right),
            "/" => left / right,
            "%" => return Ok(Unsigned(left_bits as u64 % right_bits as u64)),
            "<<" => left << (right & 63),
            ">>" => left >> (right & 63),
            "&" => left & right,
            "|" => left | right,
            "^" => left ^ right,
            "<" => return truth(left < right),
            ">" => return truth(left > right),
            "<=" => return truth(left <= right),
            ">=" => return truth(left >= right),
            "==" => return truth(left == right),
            "!=" => return truth(left != right),
            "&&" => return truth(left != 0 && right != 0),
            _ => return truth(left != 0 || right != 0),
        };
        Ok(if unsigned { Unsigned(value as u64) } else { Signed(value as i64) })
    }
}

fn precedence(operator: &str) -> u8 {
    match operator {
        "*" | "/" | "%" => 9,
        "+" | "-" => 8,
        "<<" | ">>" => 7,
        "<" | ">" | "<=" | ">=" => 6,
        "==" | "!=" => 5,
        "&" => 4,
        "^" => 3,
        "|" => 2,
        "&&" => 1,
        _ => 0,
    }
}

/// Left sides that wait for their right side. Precedence is settled here rather than in the grammar, where
/// it would cost every plain literal a reduction for each level.
#[derive(Default)]
pub(crate) struct OperatorStack(Vec<(Constant, Span)>);

impl OperatorStack {
    pub fn depth(&self) -> u32 {
        self.0.len() as u32
    }

    /// Adds `value` and the operator after it to the expression that began at depth `base`.
    pub fn push(&mut self, base: u32, value: Constant, operator: Span, source: &str) -> Checked {
        let value = self.reduce(base, value, precedence(operator.text(source)), source)?;
        self.0.push((value, operator));
        Ok(())
    }

    pub fn finish(&mut self, base: u32, last: Constant, source: &str) -> Checked<Constant> {
        self.reduce(base, last, 0, source)
    }

    fn reduce(&mut self, base: u32, mut right: Constant, down_to: u8, source: &str) -> Checked<Constant> {
        while let Some(&(left, operator)) = self.0[base as usize..].last() {
            if precedence(operator.text(source)) < down_to {
                break;
            }
            right = left.apply(operator.text(source), right, operator)?;
            self.0.pop();
        }
        Ok(right)
    }
}
