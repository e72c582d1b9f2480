//! Alerts that the broker took while Home Assistant may not have been listening.
//!
//! A broker acknowledges a message that nobody hears, and when it restarts, the box may be back before Home Assistant.

use std::collections::VecDeque;

use crate::outbox::Entry;
use crate::record::Change;

const MOST_KEPT: usize = 100;

#[derive(Default)]
pub struct Audience {
    /// None until Home Assistant comes or goes, since its status is usually not retained.
    present: Option<bool>,
    pub unheard: VecDeque<Entry>,
}

impl Audience {
    pub fn reconnected(&mut self) {
        if self.present != Some(false) {
            *self = Self::default();
        }
    }

    pub fn came(&mut self) {
        self.present = Some(true);
    }

    pub fn left(&mut self) {
        if self.present.replace(false).is_none() {
            // It was there all along.
            self.unheard.clear();
        }
    }

    pub fn published(&mut self, entry: &Entry) {
        if self.present == Some(true) || entry.news.change == Change::Log {
            return;
        }
        self.unheard.retain(|entry| !entry.is_stale());
        self.unheard.push_back(entry.clone());
        let least = (0..self.unheard.len()).min_by_key(|&index| self.unheard[index].worth());
        if let Some(least) = least.filter(|_| self.unheard.len() > MOST_KEPT) {
            self.unheard.remove(least);
        }
    }
}
