//! The hours of the week in which alerts sound.

use jiff::civil::{DateTime, Time};
use serde::Deserialize;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Such as `mon-fri 22:00-06:00`. Either half may be left out. Hours past midnight belong to the day that they began on.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period {
    days: [bool; 7],
    from: Time,
    to: Time,
}

fn days(text: &str) -> Option<[bool; 7]> {
    let day = |name: &str| DAYS.iter().position(|day| name.trim().len() >= 3 && day.starts_with(name.trim()));
    let mut days = [text.is_empty(); 7];
    for span in text.split(',').filter(|_| !text.is_empty()) {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        let (first, last) = (day(first)?, day(last)?);
        (0..=(last + 7 - first) % 7).for_each(|step| days[(first + step) % 7] = true);
    }
    Some(days)
}

fn time(text: &str) -> Option<Time> {
    let (hour, minute) = text.trim().split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    match (hour.parse().ok()?, minute.parse().ok()?) {
        (24, 0) => Some(Time::midnight()),
        (hour, minute) => Time::new(hour, minute, 0, 0).ok(),
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let plain = text.trim().to_lowercase().replace('–', "-");
        let (names, hours) = plain.split_at(plain.find(|letter: char| letter.is_ascii_digit()).unwrap_or(plain.len()));
        let read = || {
            let (from, to) = if hours.is_empty() { ("0:00", "24:00") } else { hours.split_once('-')? };
            Some(Self { days: days(names.trim())?, from: time(from)?, to: time(to)? }).filter(|_| !plain.is_empty())
        };
        read().ok_or_else(|| {
            format!("{text:?} is not a period; write it as \"mon-fri 22:00-06:00\", \"sat,sun\" or \"08:00-17:30\"")
        })
    }
}

impl Period {
    pub fn contains(&self, now: DateTime) -> bool {
        let (today, time) = (now.weekday().to_monday_zero_offset() as usize, now.time());
        match self.from < self.to {
            true => self.days[today] && (self.from..self.to).contains(&time),
            false => {
                self.days[if time >= self.from { today } else { (today + 6) % 7 }]
                    && (time >= self.from || time < self.to)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_night_belongs_to_the_day_that_it_began_on() {
        // The first of these days is a Friday.
        let moments = [(1, 5), (1, 12), (1, 23), (2, 5), (2, 23), (3, 5), (4, 5)]
            .map(|(day, hour)| jiff::civil::datetime(2027, 1, day, hour, 0, 0, 0));
        for (text, expected) in [
            ("Mon–Fri 22:00-6:00", "x.xx..."),
            ("sat, Sunday", "...xxx."),
            ("sun-mon", ".....xx"),
            ("12:00 - 24:00", ".xx.x.."),
        ] {
            let period = Period::try_from(text.to_owned()).unwrap();
            assert_eq!(moments.map(|now| if period.contains(now) { "x" } else { "." }).concat(), expected, "{text}");
        }
        assert!(
            ["", "s", "mon 9-5", "10:00pm-6:00am", "25:00-26:00", "weekdays"]
                .iter()
                .all(|text| Period::try_from(text.to_string()).is_err())
        );
    }
}
