//! A Bloom filter of the runs of three bytes in a chunk's keys, with which a search skips most chunks unread.

const BITS: usize = 4096;
/// How many runs of a keyword are tested. They are its last ones, since keys differ most at their ends.
const TESTED_RUNS: usize = 4;

/// It never forgets a key, so after deletions it only skips less.
pub struct Trigrams(Box<[u64; BITS / 64]>);

impl Default for Trigrams {
    fn default() -> Self {
        Self(Box::new([0; BITS / 64]))
    }
}

impl Trigrams {
    pub fn add(&mut self, text: &[u8]) {
        bits(text).for_each(|(word, mask)| self.0[word] |= mask);
    }

    /// False only if no text that was added contains `part`.
    pub fn may_contain(&self, part: &[u8]) -> bool {
        // With no branch on what it reads, the processor can fetch the filters of many chunks at the same time.
        bits(part).rev().take(TESTED_RUNS).fold(0, |missing, (word, mask)| missing | !self.0[word] & mask) == 0
    }
}

fn bits(text: &[u8]) -> impl DoubleEndedIterator<Item = (usize, u64)> {
    text.windows(3).map(|run| {
        // Fibonacci hashing: the top bits of the product depend on all three bytes.
        let bit = u32::from_le_bytes([run[0], run[1], run[2], 0]).wrapping_mul(0x9e37_79b1) >> (32 - BITS.ilog2());
        (bit as usize / 64, 1 << (bit % 64))
    })
}
