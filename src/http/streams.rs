//! Limits the number of long-lived responses, and ends event streams when the daemon stops.

use std::sync::{Arc, Mutex};

use axum::Extension;
use axum::http::StatusCode;
use axum::response::sse::{Event as Frame, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::problem::Problem;
use crate::runtime::{Counter, Metrics, lock};

const MAX_STREAMS: usize = 256;

pub struct Streams {
    permits: Arc<Semaphore>,
    closing: CancellationToken,
    refused: Counter,
    cut_off: Counter,
}

/// Counts one event stream as ended because its client read too slowly. The stream's handler and the server can both
/// find that out, and it counts once. The server gets it from the extensions of the response.
#[derive(Clone)]
pub struct CutOff(Arc<Mutex<Option<Counter>>>);

impl CutOff {
    pub fn count(&self) {
        if let Some(counter) = lock(&self.0).take() {
            counter.inc();
        }
    }
}

impl Streams {
    pub fn new(closing: CancellationToken, metrics: &Metrics) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(MAX_STREAMS)),
            refused: metrics.counter("streams_refused", "Streams refused because too many were open"),
            cut_off: metrics.counter("streams_cut_off", "Event streams ended because their reader was too slow"),
            closing,
        }
    }

    /// Fails with a 429 if too many streams are open. Hold the permit for as long as the response is open.
    pub fn acquire_permit(&self) -> Result<OwnedSemaphorePermit, Problem> {
        self.permits.clone().try_acquire_owned().map_err(|_| {
            self.refused.inc();
            Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("at most {MAX_STREAMS} streams can be open at once"))
        })
    }

    /// Responds with server-sent events. The stream counts towards the limit, and ends when the daemon stops.
    pub fn serve<S>(&self, frames: impl FnOnce(CutOff) -> S) -> Result<Response, Problem>
    where
        S: Stream<Item = Frame> + Send + 'static,
    {
        let permit = self.acquire_permit()?;
        let cut_off = CutOff(Arc::new(Mutex::new(Some(self.cut_off.clone()))));
        // Some proxies hold the headers back until the body starts, so the stream opens with a comment.
        let frames =
            stream::iter([Frame::default().comment("open")]).chain(frames(cut_off.clone())).map(move |frame| {
                let _held = &permit;
                Ok::<_, std::convert::Infallible>(frame)
            });
        let events = Sse::new(frames.take_until(self.closing.clone().cancelled_owned()));
        Ok((Extension(cut_off), events.keep_alive(KeepAlive::default())).into_response())
    }
}
