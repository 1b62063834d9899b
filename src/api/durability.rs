//! Holds back the answer to a write until a failover cannot undo it.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::App;
use super::access::only_reads;
use super::problem::Problem;

pub async fn secure(State(app): State<App>, request: Request, next: Next) -> Result<Response, Problem> {
    let (writes, interruptions) = (!only_reads(&request), app.store.interruptions());
    let response = next.run(request).await;
    if writes && response.status().is_success() {
        app.store.secure_writes(interruptions).await?;
    }
    Ok(response)
}
