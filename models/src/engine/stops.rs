//! Ends a text before the first of some strings, however its tokens divide them.

pub(super) struct Stops<'a> {
    strings: &'a [String],
    /// What may yet turn out to begin one.
    held: String,
}

impl<'a> Stops<'a> {
    pub fn new(strings: &'a [String]) -> Self {
        Self { strings, held: String::new() }
    }

    /// Gives the text that is now safe to show, and whether it has ended.
    pub fn pass(&mut self, text: &str) -> (String, bool) {
        self.held += text;
        let strings = || self.strings.iter().filter(|string| !string.is_empty());
        if let Some(end) = strings().filter_map(|string| self.held.find(string)).min() {
            return (std::mem::take(&mut self.held)[..end].into(), true);
        }
        let mut starts = self.held.char_indices().map(|(start, _)| start);
        let doubtful = starts.find(|&start| strings().any(|string| string.starts_with(&self.held[start..])));
        (self.held.drain(..doubtful.unwrap_or(self.held.len())).collect(), false)
    }

    pub fn rest(self) -> String {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_text_is_what_comes_before_the_stop(pieces in prop::collection::vec("[aé]{0,3}", 0..8), stop in "[aé]{1,4}") {
            let strings = [String::new(), stop.clone()];
            let (mut stops, mut shown) = (Stops::new(&strings), String::new());
            let ended = pieces.iter().map(|piece| stops.pass(piece)).inspect(|(text, _)| shown += text).any(|(_, ended)| ended);
            let whole = pieces.concat();
            prop_assert_eq!((shown + &stops.rest(), ended), (whole.split(&stop).next().unwrap().into(), whole.contains(&stop)));
        }
    }
}
