//! Named sets of days, such as a country's working days.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A civil date, with no zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Day {
    pub year: i16,
    pub month: i8,
    pub day: i8,
}

/// A job with a calendar keeps only the due times that fall on its days, in the job's zone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar {
    /// The usual days, Monday first.
    pub weekdays: [bool; 7],
    /// Holidays.
    pub remove: BTreeSet<Day>,
    /// Make-up working days.
    pub add: BTreeSet<Day>,
}

impl Calendar {
    pub fn contains(&self, date: jiff::civil::Date) -> bool {
        let day = Day::from(date);
        let usual = self.weekdays[date.weekday().to_monday_zero_offset() as usize];
        self.add.contains(&day) || (usual && !self.remove.contains(&day))
    }
}

impl From<jiff::civil::Date> for Day {
    fn from(date: jiff::civil::Date) -> Day {
        Day {
            year: date.year(),
            month: date.month(),
            day: date.day(),
        }
    }
}

impl std::fmt::Display for Day {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }
}
