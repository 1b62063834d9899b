//! Replays a file of arrival times. One that is in order is replayed as it is read, and any other is sorted in memory.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, ensure};

use super::outcome::Outcome;
use super::parallel::ParallelSimulation;
use super::rows::{FileFormat, Rows};
use crate::model::{Millis, Timeout};
use crate::terminal::{humanize, output};

/// `path` is `-` for standard input.
pub fn replay_file(path: &Path, format: &FileFormat, timeouts: &[Timeout]) -> anyhow::Result<Outcome> {
    let file = open(path).context("cannot read the file")?;
    let mut rows = Rows::new(&file, format)?;
    // A product's devices learn from each other, so their order matters too, and not just that of each one's reports.
    let needs_total_order = rows.has_products() && timeouts.iter().any(Timeout::is_auto);
    let mut simulation = ParallelSimulation::new(timeouts);
    if replay_in_order(&mut rows, &mut simulation, needs_total_order)?.is_break() {
        simulation = ParallelSimulation::new(timeouts);
        replay_sorted(&mut rows, &mut simulation, needs_total_order)?;
    }
    ensure!(!rows.devices().is_empty(), "there are no rows with a time below the header");
    if rows.rows_without_time() > 0 {
        output::notice(format!("Left out {} with no time.", humanize::count(rows.rows_without_time(), "row")));
    }
    Ok(Outcome::new(timeouts, rows.devices(), simulation.finish()))
}

/// Breaks at the first row that is out of order.
fn replay_in_order(
    rows: &mut Rows,
    simulation: &mut ParallelSimulation,
    needs_total_order: bool,
) -> anyhow::Result<ControlFlow<()>> {
    // The latest time read for each device, or with `needs_total_order` a single one for the whole file.
    let mut latest = Vec::new();
    rows.for_each(|arrival| {
        let index = if needs_total_order { 0 } else { arrival.device as usize };
        latest.resize(latest.len().max(index + 1), Millis::MIN);
        if arrival.at < std::mem::replace(&mut latest[index], arrival.at) {
            return ControlFlow::Break(());
        }
        simulation.report(arrival);
        ControlFlow::Continue(())
    })
}

fn replay_sorted(rows: &mut Rows, simulation: &mut ParallelSimulation, needs_total_order: bool) -> anyhow::Result<()> {
    let mut arrivals = Vec::new();
    let _all_read = rows.for_each(|arrival| {
        arrivals.push(arrival);
        ControlFlow::Continue(())
    })?;
    // Taking one device after the other is faster, because its state stays in the processor's cache.
    arrivals.sort_unstable_by_key(|arrival| (if needs_total_order { 0 } else { arrival.device }, arrival.at));
    for arrival in arrivals {
        simulation.report(arrival);
    }
    Ok(())
}

/// The rows may have to be read twice, so a pipe is first copied to a temporary file.
fn open(path: &Path) -> io::Result<File> {
    let mut pipe: Box<dyn io::Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false if path.is_file() => return File::open(path),
        false => Box::new(File::open(path)?),
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut copy).map(|_| copy)
}
