//! Virtual time.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use berth_model::excerpt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// 2030-01-01T00:00:00Z, in milliseconds.
const EPOCH: i64 = 1_893_456_000_000;

/// A span of virtual time, or the moment that long after the start. Serialized as seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "f64")]
pub struct Time {
    millis: u32,
}

impl Time {
    pub(crate) const ZERO: Self = Self::millis(0);
    /// The latest that a scenario can name.
    pub(crate) const LIMIT: Self = Self::seconds(24 * 3600);

    pub(crate) const fn millis(millis: u32) -> Self {
        Self { millis }
    }

    pub(crate) const fn seconds(seconds: u32) -> Self {
        Self::millis(seconds * 1000)
    }

    pub(crate) fn times(self, factor: u32) -> Self {
        Self::millis(self.millis.saturating_mul(factor))
    }

    /// A second after the first failure, and twice as long after each further one.
    pub(crate) fn backoff(failures: u32, most: Self) -> Self {
        Self::seconds(1).times(2_u32.saturating_pow(failures.saturating_sub(1))).min(most)
    }

    /// The first tick after this, of a clock that ticks every `period`.
    pub(crate) fn next_tick(self, period: Self) -> Self {
        period.times(self.millis / period.millis + 1)
    }

    pub(crate) fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(EPOCH + i64::from(self.millis)).unwrap_or(Timestamp::MAX)
    }

    /// As objects hold it, in whole seconds.
    pub(crate) fn rfc3339(self) -> String {
        Self::seconds(self.millis / 1000).timestamp().to_string()
    }

    /// The first moment that is no earlier than `timestamp`.
    pub(crate) fn of(timestamp: Timestamp) -> Self {
        let nanos = (timestamp.as_nanosecond() - i128::from(EPOCH) * 1_000_000).max(0);
        Self::millis(u32::try_from((nanos + 999_999) / 1_000_000).unwrap_or(u32::MAX))
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::millis(self.millis.saturating_add(other.millis))
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let shown = excerpt(&text, 40);
        let duration = humantime::parse_duration(&text)
            .map_err(|_| format!("\"{shown}\" is not a time such as 500ms, 10s or 5m30s"))?;
        match u32::try_from(duration.as_millis()).map(Self::millis) {
            Ok(time) if Duration::from(time) != duration => Err(format!("{shown} is finer than a millisecond")),
            Ok(time) if time <= Self::LIMIT => Ok(time),
            _ => Err(format!("{shown} is past the limit of {}", Self::LIMIT)),
        }
    }
}

impl From<Time> for Duration {
    fn from(time: Time) -> Self {
        Self::from_millis(time.millis.into())
    }
}

impl From<Time> for f64 {
    fn from(time: Time) -> Self {
        Self::from(time.millis) / 1000.0
    }
}

impl fmt::Display for Time {
    /// Such as `0.01s` or `5m30s`.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (hours, minutes, rest) = (self.millis / 3_600_000, self.millis / 60_000 % 60, self.millis % 60_000);
        let parts = [(f64::from(hours), 'h'), (f64::from(minutes), 'm'), (Self::millis(rest).into(), 's')];
        let text: String = parts.iter().filter(|(n, _)| *n > 0.0).map(|(n, unit)| format!("{n}{unit}")).collect();
        formatter.pad(if text.is_empty() { "0s" } else { &text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes() {
        for text in ["0s", "0.01s", "10s", "5m", "5m30.001s", "1h2s", "24h"] {
            assert_eq!(Time::try_from(text.to_owned()).unwrap().to_string(), text);
        }
    }

    #[test]
    fn backs_off_by_doubling_up_to_the_cap() {
        let waits = [1, 2, 3, 4, 5, u32::MAX].map(|failures| Time::backoff(failures, Time::seconds(10)));
        assert_eq!(waits, [1, 2, 4, 8, 10, 10].map(Time::seconds));
    }

    #[test]
    fn starts_in_2030() {
        assert_eq!(Time::millis(1500).rfc3339(), "2030-01-01T00:00:01Z");
        assert_eq!(Time::of(Time::millis(1500).timestamp()), Time::millis(1500));
    }
}
