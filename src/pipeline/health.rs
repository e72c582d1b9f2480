//! Follows a view that cannot be read, and decides when that is worth a notice.

use std::time::Duration;

use crate::evidence::Unreadable;

/// A shorter loss is a flash or a glitch, and leaves no record.
const BLIP: Duration = Duration::from_secs(2);
/// A loss is reported after this long, or at once if it was sudden and is not darkness. Lights go off all the time.
const PATIENCE: Duration = Duration::from_secs(30);
/// A view must be readable for this long before a further loss is a new one.
const RECOVERY: Duration = Duration::from_secs(10);
/// A loss this soon after a clear picture, or a change over all of it, is sudden.
const SUDDEN: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub why: Unreadable,
    pub sudden: bool,
    pub start: Duration,
    /// The latest unreadable sample, and how long they have lasted in all.
    pub last: Duration,
    lasted: Duration,
    reported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The first unreadable sample.
    Lost,
    Report(Loss),
    Over(Loss),
}

#[derive(Default)]
pub struct Health {
    loss: Option<Loss>,
    last_sample: Duration,
    last_abrupt: Option<Duration>,
}

impl Health {
    /// `abrupt` says that a loss now would be sudden: the picture is clear, or has just changed all over.
    pub fn note(&mut self, now: Duration, abrupt: bool, fault: Option<Unreadable>) -> Option<Turn> {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_sample, now));
        if abrupt {
            self.last_abrupt = Some(now);
        }
        match (fault, &mut self.loss) {
            (Some(why), None) => {
                let sudden = self.last_abrupt.is_some_and(|time| now < time + SUDDEN);
                self.loss = Some(Loss { why, sudden, start: now, last: now, lasted: Duration::ZERO, reported: false });
                Some(Turn::Lost)
            }
            (Some(why), Some(loss)) => {
                // A dark garage that turns white is a new matter.
                if abrupt && why != Unreadable::Dark && loss.why == Unreadable::Dark {
                    (loss.sudden, loss.reported, loss.lasted) = (true, false, loss.lasted.min(BLIP / 2));
                }
                (loss.why, loss.last, loss.lasted) = (why, now, loss.lasted + elapsed);
                let due = loss.lasted >= if loss.sudden && why != Unreadable::Dark { BLIP } else { PATIENCE };
                (due && !std::mem::replace(&mut loss.reported, true)).then_some(Turn::Report(*loss))
            }
            (None, Some(loss)) if now >= loss.last + RECOVERY || loss.last < loss.start + BLIP => self.finish(),
            (None, _) => None,
        }
    }

    pub fn is_reported(&self) -> bool {
        self.loss.is_some_and(|loss| loss.reported)
    }

    pub fn finish(&mut self) -> Option<Turn> {
        self.loss.take().filter(|loss| loss.last >= loss.start + BLIP).map(Turn::Over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of the reports and of the ends, for a view that has `fault` during `spans`.
    fn turns(fault: Unreadable, sudden: bool, spans: &[std::ops::Range<u64>]) -> [Vec<u64>; 2] {
        let (mut health, mut times) = (Health::default(), [Vec::new(), Vec::new()]);
        for second in 0..200 {
            let fault = spans.iter().any(|span| span.contains(&second)).then_some(fault);
            match health.note(Duration::from_secs(second), sudden && second == spans[0].start, fault) {
                Some(Turn::Report(_)) => times[0].push(second),
                Some(Turn::Over(_)) => times[1].push(second),
                _ => {}
            }
        }
        times
    }

    #[test]
    fn a_dark_view_that_blows_out_is_reported_anew() {
        let mut health = Health::default();
        let fault = |second| Some(if second < 40 { Unreadable::Dark } else { Unreadable::BlownOut });
        let reported = |&second: &u64| {
            matches!(health.note(Duration::from_secs(second), second == 40, fault(second)), Some(Turn::Report(_)))
        };
        assert_eq!((0..60).filter(reported).collect::<Vec<_>>(), [30, 40]);
    }

    #[test]
    fn a_lasting_loss_is_reported_once_and_a_sudden_one_at_once() {
        assert_eq!(turns(Unreadable::Dark, true, &[10..60, 63..150]), [[40], [159]]);
        assert_eq!(turns(Unreadable::BlownOut, true, &[10..60, 63..150]), [[12], [159]]);
        assert_eq!(turns(Unreadable::Featureless, false, &[10..20, 50..51]), [vec![], vec![29]]);
    }
}
