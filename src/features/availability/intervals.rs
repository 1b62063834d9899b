//! Sorted intervals of time that do not overlap, such as the gaps in a period.

use std::ops::Range;

use itertools::Itertools;

use crate::model::Millis;

#[derive(Clone, Default)]
pub struct Intervals {
    ranges: Vec<Range<Millis>>,
    /// For each interval, the total length of those before it, so that measuring a stretch need not iterate over them.
    before: Vec<i64>,
}

impl Intervals {
    /// `ranges` must be sorted, and must not overlap.
    pub fn new(ranges: Vec<Range<Millis>>) -> Self {
        let before =
            |sum: &mut i64, range: &Range<Millis>| Some(std::mem::replace(sum, *sum + range.end - range.start));
        Self { before: ranges.iter().scan(0, before).collect(), ranges }
    }

    /// `ranges` may be in any order, and may overlap.
    pub fn union(ranges: impl Iterator<Item = Range<Millis>>) -> Self {
        let join = |one: Range<Millis>, next: Range<Millis>| {
            if next.start <= one.end { Ok(one.start..one.end.max(next.end)) } else { Err((one, next)) }
        };
        Self::new(ranges.sorted_by_key(|range| range.start).coalesce(join).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<Millis>> {
        self.ranges.iter().cloned()
    }

    /// How much of `period` they cover.
    pub fn length_within(&self, period: Range<Millis>) -> i64 {
        self.length_until(period.end) - self.length_until(period.start)
    }

    /// Cuts `period` into consecutive pieces, each with whether it lies in an interval. A piece may be empty.
    pub fn split(&self, period: Range<Millis>) -> Vec<(Range<Millis>, bool)> {
        let later = &self.ranges[self.ranges.partition_point(|range| range.end <= period.start)..];
        let (mut pieces, mut from) = (Vec::new(), period.start);
        for range in later.iter().take_while(|range| range.start < period.end) {
            let inside = range.start.max(from)..range.end.min(period.end);
            pieces.push((from..inside.start, false));
            from = inside.end;
            pieces.push((inside, true));
        }
        pieces.push((from..period.end, false));
        pieces
    }

    /// The parts of `ranges` that they do not cover.
    pub fn remove_from(&self, ranges: Vec<Range<Millis>>) -> Self {
        let pieces = ranges.into_iter().flat_map(|range| self.split(range));
        Self::new(pieces.filter(|(piece, is_inside)| !is_inside && !piece.is_empty()).map(|(piece, _)| piece).collect())
    }

    fn length_until(&self, at: Millis) -> i64 {
        let last = self.ranges.partition_point(|range| range.start < at).checked_sub(1);
        last.map_or(0, |last| self.before[last] + self.ranges[last].end.min(at) - self.ranges[last].start)
    }
}

pub fn overlap(one: &Range<Millis>, other: &Range<Millis>) -> Option<Range<Millis>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|both| !both.is_empty())
}
