//! What keeps wind and rain from taking all the time that there is.

use std::time::Duration;

use crate::geometry::Region;

/// So many looks at once, and so many for each second of video after that.
pub(super) struct Budget {
    left: f32,
    burst: f32,
    per_second: f32,
}

impl Budget {
    pub fn new(burst: f32, per_second: f32) -> Self {
        Self { left: burst, burst, per_second }
    }

    pub fn refill(&mut self, elapsed: Duration) {
        self.left = self.burst.min(self.left + self.per_second * elapsed.as_secs_f32());
    }

    pub fn has_some(&self) -> bool {
        self.left >= 1.0
    }

    pub fn is_ample(&self) -> bool {
        self.left > self.burst / 2.0
    }

    pub fn spend(&mut self) -> bool {
        let had_some = self.has_some();
        self.left -= f32::from(had_some);
        had_some
    }
}

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(32);

struct Dismissal {
    region: Region,
    time: Duration,
    wait: Duration,
}

impl Dismissal {
    /// Something much smaller or larger in the same place may be something else.
    fn is_about(&self, region: Region) -> bool {
        self.region.likeness(region) > 0.3
            || (region.share_in(self.region.widened(0.5)) > 0.8
                && region.area() > 0.2 * self.region.area()
                && region.area() < 2.0 * self.region.area())
    }
}

/// Places where the model has found nothing. Each further time doubles the wait before it is asked again.
#[derive(Default)]
pub(super) struct Dismissals(heapless::Deque<Dismissal, 32>);

impl Dismissals {
    pub fn covers(&self, region: Region, now: Duration) -> bool {
        self.0.iter().any(|each| now < each.time + each.wait && each.is_about(region))
    }

    pub fn add(&mut self, region: Region, time: Duration) {
        let earlier = self.0.iter().filter(|each| time < each.time + 2 * LONGEST_WAIT && each.is_about(region));
        let wait = earlier.map(|each| LONGEST_WAIT.min(2 * each.wait)).max().unwrap_or(FIRST_WAIT);
        if self.0.is_full() {
            self.0.pop_front();
        }
        self.0.push_back(Dismissal { region, time, wait }).ok();
    }
}
