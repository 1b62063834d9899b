//! The routes for availability reports and their outages.

use std::sync::Mutex;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::future::try_join_all;
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::calculation::{Calculation, Question, Row};
use super::exclusions::Exclusions;
use super::figures::share;
use super::hook::TimelineHook;
use super::page;
use super::settings_history::SettingsHistory;
use super::store::{ALL_SEEDED, SEEDED, TimelineStore};
use super::wire::{AvailabilityReport, Format, Outage, ReportPeriod, ReportQuery, ReportRow};
use crate::engine::dispatch::Hook;
use crate::engine::fleet::Grouping;
use crate::features::availability::period::gaps;
use crate::http::{Api, ApiResult, Page, Paging, Params, Problem, Scope, SelectorQuery};
use crate::model::{self, Key, Selector};
use crate::redis::StoreResult;
use crate::runtime::lock;

/// A report reads every timeline, so only this many are worked out at once.
static REPORTS: Semaphore = Semaphore::const_new(2);
const PATIENCE: Duration = Duration::from_secs(20);
const RECHECK: Duration = Duration::from_millis(20);
/// How far down the list of outages one can page.
const MAX_OUTAGES: usize = 100_000;

#[derive(Clone)]
pub struct ReportState {
    pub api: Api,
    pub timelines: TimelineStore,
    pub history: SettingsHistory,
}

pub fn routes() -> OpenApiRouter<ReportState> {
    OpenApiRouter::new().routes(routes!(get_availability)).routes(routes!(list_outages))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DeviceQuery {
    /// Only this device.
    device: Option<Key>,
}

/// Report the availability of any devices over any period
///
/// A device counts for the time in which it matched the selector, also if it has since been moved or deleted. `status`
/// and `enabled` select by what a device is now.
#[utoipa::path(get, path = "/availability", tag = "history", params(ReportQuery, ReportPeriod, SelectorQuery, DeviceQuery, Paging),
    responses((status = OK, content((AvailabilityReport = "application/json"), (String = "text/csv"), (String = "text/html")))))]
async fn get_availability(
    State(state): State<ReportState>,
    Params(ReportQuery { by, target, daily, format }): Params<ReportQuery>,
    Params(when): Params<ReportPeriod>,
    SelectorQuery(selector): SelectorQuery,
    Params(DeviceQuery { device }): Params<DeviceQuery>,
    Params(paging): Params<Paging>,
    scope: Scope,
) -> Result<Response, Problem> {
    by.as_deref().map(Grouping::new).transpose().map_err(|cause| Problem::invalid(format!("by: {cause}")))?;
    let target = match target {
        Some(percent) if percent > 1.0 && percent <= 100.0 => Some((percent * 1e8).round() / 1e10),
        Some(share) if !(0.0..=1.0).contains(&share) => {
            return Err(Problem::invalid("target: write it as 99.5 or 0.995"));
        }
        share => share,
    };
    let question = state.question(&when, &scope, selector.clone(), device).await?;
    let (period, format) = (question.period.clone(), format.unwrap_or(Format::Json));
    let days =
        if (daily && format == Format::Json) || format == Format::Html { when.days(&period) } else { Vec::new() };
    let starts = days.iter().map(|day| day.start).collect();
    let (overall, mut groups, _) = state.calculate(Question { by: by.clone(), days, ..question }).await?.finish(target);
    let answer = move || {
        let rank = |row: &Row| row.figures.availability.unwrap_or(2.0);
        groups.sort_unstable_by(|a, b| rank(a).total_cmp(&rank(b)).then_with(|| a.value.cmp(&b.value)));
        let (total, (skip, size)) =
            (groups.len(), if format == Format::Json { (paging.skip(), paging.size()) } else { (0, usize::MAX) });
        let groups = paging.to_page(groups.into_iter().skip(skip).take(size).map(view).collect(), total);
        let time_zone = when.zone().iana_name().unwrap_or("UTC").into();
        let report = AvailabilityReport {
            from: period.start,
            to: period.end,
            time_zone,
            by,
            target,
            days: starts,
            overall: view(overall),
            groups,
        };
        match format {
            Format::Json => Json(report).into_response(),
            Format::Csv => page::csv(report),
            Format::Html => page::html(&report, &selector, &when.zone()),
        }
    };
    Ok(tokio::task::block_in_place(answer))
}

/// List the outages of a period, the longest first
#[utoipa::path(get, path = "/availability/outages", tag = "history", params(ReportPeriod, SelectorQuery, DeviceQuery, Paging), responses((status = OK, body = Page<Outage>)))]
async fn list_outages(
    State(state): State<ReportState>,
    Params(when): Params<ReportPeriod>,
    SelectorQuery(selector): SelectorQuery,
    Params(DeviceQuery { device }): Params<DeviceQuery>,
    Params(paging): Params<Paging>,
    scope: Scope,
) -> ApiResult<Page<Outage>> {
    let wanted = paging.skip().saturating_add(paging.size());
    if wanted > MAX_OUTAGES {
        return Err(Problem::invalid(format!(
            "page: the list ends after {MAX_OUTAGES} outages; select fewer devices or days"
        )));
    }
    let question = Question { outages: wanted, ..state.question(&when, &scope, selector, device).await? };
    let (overall, _, outages) = state.calculate(question).await?.finish(None);
    Ok(Json(paging.to_page(outages.into_iter().skip(paging.skip()).collect(), overall.figures.outages as usize)))
}

fn view(Row { value, figures, days }: Row) -> ReportRow {
    let daily = days.into_iter().map(|[online, offline]| share(online, offline)).collect();
    ReportRow { value: (!value.is_empty()).then(|| value.into()), figures, daily }
}

impl ReportState {
    async fn question(
        &self,
        when: &ReportPeriod,
        scope: &Scope,
        mut selector: Selector,
        device: Option<Key>,
    ) -> Result<Question, Problem> {
        if self.timelines.retention.millis() == 0 {
            return Err(Problem::new(StatusCode::CONFLICT, "availability.retention is 0, which turns reports off"));
        }
        let period = when.resolve(self.timelines.cutoff()..model::now())?;
        let now = Selector { status: selector.status.take(), enabled: selector.enabled.take(), ..Selector::default() };
        let now = if now.is_empty() { now } else { scope.narrow(now) };
        self.api.fleet.loaded().await?;
        let only = match (device, self.api.fleet.index()) {
            (Some(device), index) => {
                Some(Some(device).into_iter().filter(|it| now.is_empty() || index.matches(&now, it)).collect())
            }
            (None, index) => (!now.is_empty()).then(|| index.keys(&now).into_iter().collect()),
        };
        Ok(Question { period, selector, only, ..Question::default() })
    }

    async fn calculate(&self, question: Question) -> Result<Calculation, Problem> {
        let busy = |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many reports are being worked out");
        let _permit = timeout(PATIENCE, REPORTS.acquire()).await.map_err(busy)?;
        let behind = |_| Problem::unavailable("the latest events have yet to be added to the reports; try again");
        timeout(PATIENCE, self.caught_up()).await.map_err(behind)??;
        let (period, gaps) = (question.period.clone(), gaps(&self.api, &question.period).await?);
        let exclusions = Exclusions::new(period.clone(), gaps, self.history.read().await?);
        let calculation = Mutex::new(Calculation::new(question, exclusions));
        let scan =
            |partition| self.timelines.scan(partition, period.start, |device, it| lock(&calculation).add(device, &it));
        // With a few scans at once, Redis reads the next timelines while these are added up.
        for partitions in Vec::from_iter(self.api.store.partitions()).chunks(4) {
            try_join_all(partitions.iter().copied().map(scan)).await?;
        }
        Ok(calculation.into_inner().expect("no scan has panicked"))
    }

    /// Waits until the timelines have every event up to this moment.
    async fn caught_up(&self) -> StoreResult<()> {
        let store = &self.api.store;
        let progress =
            || try_join_all(store.partitions().map(|partition| store.hook_progress(partition, TimelineHook::NAME)));
        let wanted = progress().await?;
        while self.timelines.progress(SEEDED).await? != ALL_SEEDED
            || progress()
                .await?
                .iter()
                .zip(&wanted)
                .any(|((position, head), (_, wanted))| position != head && position.micros < wanted.micros)
        {
            tokio::time::sleep(RECHECK).await;
        }
        Ok(())
    }
}
