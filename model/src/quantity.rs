//! Kubernetes quantities, with exact arithmetic.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{SmallMap, excerpt};

/// Amounts by resource name, such as a container's requests.
pub type Quantities = SmallMap<Quantity>;

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10^-9 upwards, in steps of a thousand.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// A number such as `1.5`, `100m` or `500Gi`.
///
/// As in Kubernetes, what is finer than 10^-9 rounds away from zero. Past 10^29 it saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    nanos: i128,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{0}\" is not a number or a quantity such as 1.5, 100m or 500Gi")]
pub struct QuantityError(String);

impl Quantity {
    pub fn from_millis(millis: i128) -> Self {
        Self { nanos: millis.saturating_mul(NANOS_PER_UNIT / 1000) }
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i64 {
        self.rounded_up_to(NANOS_PER_UNIT)
    }

    /// Thousandths, rounded up.
    pub fn millis(self) -> i64 {
        self.rounded_up_to(NANOS_PER_UNIT / 1000)
    }

    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_add(other.nanos) }
    }

    fn rounded_up_to(self, step: i128) -> i64 {
        let steps = self.nanos / step + (self.nanos % step).signum();
        i64::try_from(steps).unwrap_or(if steps < 0 { i64::MIN } else { i64::MAX })
    }

    fn parse(text: &str) -> Option<Self> {
        // The usual case, which a guest may meet for every node.
        if let Ok(units) = text.parse::<i64>() {
            return Some(Self { nanos: i128::from(units) * NANOS_PER_UNIT });
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(number_end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return None;
        }
        let (binary_steps, exponent) = scale_of(suffix)?;

        // Least significant first. Working on digits keeps a number of any length exact.
        let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).rev().map(|b| b - b'0').collect();
        for _ in 0..binary_steps {
            multiply_by_1024(&mut digits);
        }
        let shift = exponent + 9 - i64::try_from(fraction.len()).ok()?;
        let dropped = usize::try_from((-shift).max(0)).unwrap_or(usize::MAX).min(digits.len());
        let (remainder, kept) = digits.split_at(dropped);
        let nanos = kept
            .iter()
            .rev()
            .fold(0_i128, |sum, &digit| sum.saturating_mul(10).saturating_add(digit.into()))
            .saturating_mul(10_i128.saturating_pow(u32::try_from(shift.clamp(0, 40)).ok()?))
            .saturating_add(remainder.iter().any(|&digit| digit != 0).into());
        Some(Self { nanos: if text.starts_with('-') { -nanos } else { nanos } })
    }
}

/// A suffix as a power of 1024 and a power of 10.
fn scale_of(suffix: &str) -> Option<(usize, i64)> {
    if let Some(position) = BINARY_SUFFIXES.iter().position(|&known| known == suffix) {
        return Some((position + 1, 0));
    }
    if let Some((_, step)) = DECIMAL_SUFFIXES.iter().zip(0..).find(|(known, _)| **known == suffix) {
        return Some((0, step * 3 - 9));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((0, exponent.into()))
}

fn multiply_by_1024(digits: &mut Vec<u8>) {
    let mut carry = 0_u32;
    // Room for the four digits that the product can gain.
    digits.extend([0; 4]);
    for digit in digits {
        carry += u32::from(*digit) * 1024;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or_else(|| QuantityError(excerpt(text, 40)))
    }
}

impl fmt::Display for Quantity {
    /// Uses the suffix that gives the smallest whole number.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.nanos == 0 {
            return formatter.write_str("0");
        }
        let decimal = DECIMAL_SUFFIXES.iter().zip(0..).map(|(s, step)| (1000_i128.pow(step), *s));
        let binary = BINARY_SUFFIXES.iter().zip(1..).map(|(s, step)| (NANOS_PER_UNIT << (10 * step), *s));
        let exact = decimal.chain(binary).filter(|(scale, _)| self.nanos % scale == 0);
        let (scale, suffix) = exact.max().unwrap_or((1, "n"));
        write!(formatter, "{}{suffix}", self.nanos / scale)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a quantity such as 1.5, 100m or 500Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.trim().parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            ("1Ki", "1024"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("1E", "1e18"),
            ("1E+2", "100"),
            (".5", "500m"),
            ("+5.", "5"),
            ("-0", "0"),
            ("0e999999", "0"),
            ("0.0000000001", "1n"),
            ("1e-999999", "1n"),
        ] {
            assert_eq!(quantity(a), quantity(b), "{a} and {b}");
        }
    }

    #[test]
    fn tells_apart_what_a_float_cannot() {
        assert!(quantity("9007199254740993") > quantity("9007199254740992"));
        assert!(quantity("8Ei") > quantity("9223372036854775807"));
        assert!(quantity("1G") < quantity("1Gi"));
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in ["", "lots", "1K", "1gi", "1 Gi", "1GiB", "1.2.3", "1e", "--1", "0x10", "NaN", "1,5"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn rounds_up_and_saturates() {
        assert_eq!(quantity("1001u").millis(), 2);
        assert_eq!(quantity("100m").units(), 1);
        assert_eq!(quantity("1e999").units(), i64::MAX);
    }

    #[test]
    fn random_amounts_parse_to_the_integer_product() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let (thousandths, step) = (random.u32(..), random.usize(..6));
            let text = format!("{}.{:03}{}", thousandths / 1000, thousandths % 1000, BINARY_SUFFIXES[step]);
            let nanos = (i128::from(thousandths) * 1_000_000) << (10 * (step + 1));
            assert_eq!(quantity(&text), Quantity { nanos }, "{text}");
        }
    }

    #[test]
    fn random_text_is_refused_or_survives_printing() {
        let mut random = fastrand::Rng::with_seed(2);
        let alphabet: Vec<char> = "0001129..+-eEKMGiimnü".chars().collect();
        let mut accepted = 0;
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..9)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            if let Ok(parsed) = text.parse::<Quantity>() {
                assert_eq!(quantity(&parsed.to_string()), parsed, "{text}");
                accepted += 1;
            }
        }
        assert!(accepted > 1_000);
    }
}
