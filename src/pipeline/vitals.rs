//! Follows a live source's connections, and decides when their trouble is worth a notice. Times are the source's.

use std::time::Duration;

/// A source that is gone for this long raises a notice. Most restart in less.
const GONE: Duration = Duration::from_secs(60);
/// The same for a camera that is known to flap, whose every gap would otherwise sound.
const GONE_WHILE_FLAPPING: Duration = Duration::from_secs(600);
/// A camera flaps once this many connections in a row were shorter than [`LASTING`], and until one is not.
const FLAPS: usize = 5;
const LASTING: Duration = Duration::from_secs(60);
pub const FROZEN: Duration = Duration::from_secs(600);
/// How much later than the first frame a picture must date from, to be surely another.
const CHANGE_MARGIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ailment {
    Offline,
    Flapping,
    Frozen,
    FrigateGone,
    /// Its remote analyzers give no usable answer.
    Unanswered,
}

/// Each field is the start of something that is so now.
pub struct Vitals {
    /// What it is called when this source is gone.
    absence: Ailment,
    gone: Option<Duration>,
    connected: Option<Duration>,
    /// With how many there have been.
    brief_connections: Option<(Duration, usize)>,
    frozen: Option<Duration>,
}

impl Vitals {
    pub fn new(absence: Ailment) -> Self {
        Self { absence, gone: Some(Duration::ZERO), connected: None, brief_connections: None, frozen: None }
    }

    pub fn note_presence(&mut self) {
        self.gone = None;
    }

    /// A view that cannot be read has a notice of its own, so only a `readable` one begins to be frozen.
    pub fn note_frame(&mut self, now: Duration, unchanged_for: Duration, readable: bool) {
        self.note_presence();
        let lasted = now.saturating_sub(*self.connected.get_or_insert(now));
        self.brief_connections.take_if(|_| lasted >= LASTING);
        if unchanged_for >= FROZEN && readable {
            self.frozen.get_or_insert(now.saturating_sub(unchanged_for));
        } else if unchanged_for < FROZEN && unchanged_for + CHANGE_MARGIN < lasted {
            // A new connection counts afresh, which alone is no sign of life.
            self.frozen = None;
        }
    }

    pub fn note_loss(&mut self, now: Duration) {
        self.gone.get_or_insert(now);
        if self.connected.take().is_some_and(|since| now < since + LASTING) {
            self.brief_connections.get_or_insert((now, 0)).1 += 1;
        }
    }

    /// What is worth a notice now, and since when it has been so.
    pub fn ailments(&self, now: Duration) -> impl Iterator<Item = (Ailment, Duration)> + Clone + use<> {
        let flapping = self.brief_connections.filter(|&(_, count)| count >= FLAPS).map(|(since, _)| since);
        let gone =
            self.gone.filter(|&since| now >= since + if flapping.is_some() { GONE_WHILE_FLAPPING } else { GONE });
        let all = [(self.absence, gone), (Ailment::Flapping, flapping), (Ailment::Frozen, self.frozen)];
        all.into_iter().filter_map(|(ailment, since)| Some((ailment, since?)))
    }
}

#[cfg(test)]
mod tests {
    use super::Ailment::*;
    use super::*;

    /// The seconds at which the ailments change, for a camera that is `up` at some and whose picture `moves` at some.
    fn turns(up: impl Fn(u64) -> bool, moves: impl Fn(u64) -> bool, readable: bool) -> Vec<(u64, Vec<Ailment>)> {
        let (mut vitals, mut changed, mut turns) = (Vitals::new(Offline), 0, vec![(0, Vec::new())]);
        for second in 0..3000 {
            let now = Duration::from_secs(second);
            if moves(second) || !up(second.saturating_sub(1)) {
                changed = second;
            }
            match up(second) {
                true => vitals.note_frame(now, Duration::from_secs(second - changed), readable),
                false => vitals.note_loss(now),
            }
            turns.push((second, vitals.ailments(now).map(|(ailment, _)| ailment).collect()));
        }
        turns.dedup_by(|later, earlier| later.1 == earlier.1);
        turns.split_off(1)
    }

    #[test]
    fn a_minute_gone_is_one_spell_and_a_restart_now_and_then_is_none() {
        assert_eq!(
            turns(|second| !(100..500).contains(&second), |_| true, true),
            [(160, vec![Offline]), (500, vec![])]
        );
        assert_eq!(turns(|second| second % 150 < 100, |_| true, true), []);
    }

    #[test]
    fn flapping_is_one_spell_until_a_connection_lasts_and_hides_no_long_absence() {
        let up = |second| (second < 1000 && second % 20 < 5) || second >= 2000;
        assert_eq!(
            turns(|second| up(second) && !(300..420).contains(&second), |_| true, true),
            [(85, vec![Flapping]), (1585, vec![Offline, Flapping]), (2000, vec![Flapping]), (2060, vec![])]
        );
    }

    #[test]
    fn a_frozen_picture_is_one_spell_across_reconnections_until_it_changes() {
        let (up, moves) = (|second| !(900..905).contains(&second), |second| !(101..2000).contains(&second));
        assert_eq!(turns(up, moves, true), [(700, vec![Frozen]), (2000, vec![])]);
        assert_eq!(turns(up, moves, false), []);
    }
}
