//! Who is in the cluster.
//!
//! A member is its data folder's random id. Its name is for people and its address may change. No
//! id is ever used twice, so a wiped node can never vote as the member that it used to be.
//!
//! | Module | Runs on |
//! |---|---|
//! | [`founding`] | a blank node, until it has a cluster |
//! | [`greeting`] | any node, for each connection that it accepts |
//! | [`contact`] | every member, to find the others and to learn of its own removal |
//! | [`changes`] | the leader |

pub mod changes;
pub mod contact;
pub mod founding;
pub mod greeting;

use std::time::Instant;

use crate::limits::REMINDER;

/// Keeps a lasting trouble from filling the log.
#[derive(Default)]
struct Complaint(Option<(String, Instant)>);

impl Complaint {
    /// Whether `trouble` is new, or was last reported long ago.
    fn is_due(&mut self, trouble: &str) -> bool {
        let last = self.0.as_ref();
        let due = last.is_none_or(|(said, at)| said != trouble || at.elapsed() > REMINDER);
        if due {
            self.0 = Some((trouble.to_owned(), Instant::now()));
        }
        due
    }

    /// Ends the trouble, and says whether there was one.
    fn withdraw(&mut self) -> bool {
        self.0.take().is_some()
    }
}
