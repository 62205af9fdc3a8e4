//! Replaces secrets in a stream of output, wherever its reads happen to fall.
//!
//! Only bytes that could still turn out to begin a secret are held back, so a log that is being
//! followed does not lag. The stream searchers of libraries would not do: they hold back the length
//! of the longest pattern, and they skip overlapping matches, which would show a part of a secret.

use std::collections::BTreeSet;

const STARS: &[u8] = b"***";

pub(crate) struct Mask {
    searches: Vec<Search>,
    /// What has not been let through yet, each byte with whether it is part of a secret.
    held: Vec<(u8, bool)>,
    /// The last byte let through was part of a secret, so its stars have been written.
    in_secret: bool,
}

/// Knuth, Morris and Pratt's search for one text.
struct Search {
    text: Vec<u8>,
    /// For each index into the text, the length of the longest proper prefix that also ends there.
    borders: Vec<usize>,
    /// How much of the text the stream now ends with.
    matched: usize,
}

impl Mask {
    pub(crate) fn new(texts: BTreeSet<String>) -> Mask {
        let texts = texts.into_iter().filter(|text| !text.is_empty());
        Mask {
            searches: texts.map(|text| Search::new(text.into_bytes())).collect(),
            held: Vec::new(),
            in_secret: false,
        }
    }

    /// Takes the next bytes, and gives all that can be shown so far.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let before = self.held.len();
        self.held.extend(bytes.iter().map(|byte| (*byte, false)));
        for search in &mut self.searches {
            let mut marked = 0;
            for (end, byte) in (before + 1..).zip(bytes) {
                if search.ends_at(*byte) {
                    let start = (end - search.text.len()).max(marked);
                    (self.held[start..end].iter_mut()).for_each(|(_, secret)| *secret = true);
                    marked = end;
                }
            }
        }
        let undecided = self.searches.iter().map(|search| search.matched).max();
        self.release(self.held.len() - undecided.unwrap_or(0))
    }

    /// Gives what was held back, for when nothing more of the stream will come.
    pub(crate) fn flush(&mut self) -> Vec<u8> {
        (self.searches.iter_mut()).for_each(|search| search.matched = 0);
        self.release(self.held.len())
    }

    fn release(&mut self, count: usize) -> Vec<u8> {
        let mut shown = Vec::with_capacity(count);
        for (byte, secret) in self.held.drain(..count) {
            match (secret, self.in_secret) {
                (false, _) => shown.push(byte),
                (true, false) => shown.extend(STARS),
                (true, true) => {}
            }
            self.in_secret = secret;
        }
        shown
    }
}

impl Search {
    fn new(text: Vec<u8>) -> Search {
        let mut search = Search {
            borders: vec![0],
            text,
            matched: 0,
        };
        for index in 1..search.text.len() {
            let border = search.extended(search.borders[index - 1], search.text[index]);
            search.borders.push(border);
        }
        search
    }

    /// Takes a byte, and says whether it completes the text.
    fn ends_at(&mut self, byte: u8) -> bool {
        self.matched = self.extended(self.matched, byte);
        let whole = self.matched == self.text.len();
        if whole {
            self.matched = self.borders[self.matched - 1];
        }
        whole
    }

    fn extended(&self, mut matched: usize, byte: u8) -> usize {
        while matched > 0 && self.text[matched] != byte {
            matched = self.borders[matched - 1];
        }
        matched + usize::from(self.text[matched] == byte)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// The same result, from the whole output at once.
    fn by_brute_force(texts: &BTreeSet<String>, output: &str) -> String {
        let is_secret = |index: usize| {
            (0..=index).any(|start| {
                let covers = |text: &String| {
                    output[start..].starts_with(text.as_str()) && index < start + text.len()
                };
                texts.iter().any(covers)
            })
        };
        let shown = |index: usize| match is_secret(index) {
            false => &output[index..=index],
            true if index > 0 && is_secret(index - 1) => "",
            true => "***",
        };
        (0..output.len()).map(shown).collect()
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::with_cases(2000)
        })]

        #[test]
        fn every_occurrence_is_masked_however_the_reads_fall(
            texts in btree_set("[ab]{0,6}", 0..4),
            reads in vec("[aabbc]{0,7}", 0..8),
        ) {
            let mut mask = Mask::new(texts.clone());
            let mut shown = Vec::from_iter(reads.iter().flat_map(|read| mask.feed(read.as_bytes())));
            shown.extend(mask.flush());
            prop_assert_eq!(String::from_utf8(shown).unwrap(), by_brute_force(&texts, &reads.concat()));
        }
    }

    #[test]
    fn only_what_may_begin_a_secret_is_held_back() {
        let mut mask = Mask::new(["sesame".to_owned()].into());
        assert_eq!(mask.feed(b"ready\n"), b"ready\n");
        assert_eq!(mask.feed(b"open ses"), b"open ");
        assert_eq!(mask.feed(b"ame, ses"), b"***, ");
        assert_eq!(mask.flush(), b"ses");
    }
}
