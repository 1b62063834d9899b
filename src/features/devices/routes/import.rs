//! The route that imports a CSV file. The whole file is checked before any device is written.

use axum::Json;
use axum::extract::State;
use encoding_rs::Encoding;
use foldhash::HashSet;
use serde::Deserialize;
use tokio::task::block_in_place;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::DevicesState;
use super::review::{require_in_scope, review_all};
use crate::features::devices::csv::{ColumnMap, CsvFile, Row, RowErrors};
use crate::features::devices::entry::DeviceEntry;
use crate::features::devices::wire::ImportReport;
use crate::features::schedules::Timetable;
use crate::http::{Api, ApiResult, BulkBytes, Params, Problem, Scope};
use crate::model::{EntryVersion, Key, Registration};

const ROWS_PER_READ: usize = 5000;
const PREVIEW_ROWS: usize = 10;
const MAX_ATTEMPTS: usize = 10;

pub fn routes() -> OpenApiRouter<DevicesState> {
    OpenApiRouter::new().routes(routes!(import_csv))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct ImportQuery {
    /// What columns hold, such as `Serial=deviceKey,Model=productKey,DevEUI=alias,Notes=ignore`.
    map: Option<String>,
    /// The product of rows that name none.
    product: Option<Key>,
    /// Such as `gbk`. The default is UTF-8, and a byte order mark overrides either.
    encoding: Option<String>,
    /// Only check the file, and say what would change.
    dry_run: Option<bool>,
}

/// A file that is being imported for a caller.
struct Import<'a> {
    api: &'a Api,
    scope: &'a Scope,
    file: &'a CsvFile,
    /// The product of rows that name none.
    product: Option<&'a Key>,
}

/// The writes that some rows need.
#[derive(Default)]
struct Plan {
    writes: Vec<Registration>,
    added: usize,
    preview: Vec<DeviceEntry>,
}

/// Register or update devices from a CSV file
///
/// A column that the file lacks stays as it is. If any row is invalid, nothing is written.
#[utoipa::path(post, path = "/import", tag = "devices", params(ImportQuery),
    request_body(content = String, content_type = "text/csv"), responses((status = OK, body = ImportReport)))]
async fn import_csv(
    State(DevicesState { api, schedules }): State<DevicesState>,
    Params(query): Params<ImportQuery>,
    scope: Scope,
    BulkBytes(bytes, _permit): BulkBytes,
) -> ApiResult<ImportReport> {
    let file = block_in_place(|| read(bytes, &query))?;
    check_schedules(&file, &schedules.current().await?).map_err(Problem::invalid)?;
    let import = Import { api: &api, scope: &scope, file: &file, product: query.product.as_ref() };
    let dry_run = query.dry_run == Some(true);
    let Plan { mut writes, added, preview } = import.plan(Vec::from_iter(&file.rows)).await?;
    review_all(&api.fleet, &scope, &mut writes).await?;
    let report = file.report(dry_run, added, writes.len() - added, preview);
    match dry_run {
        true => api.fleet.check(&writes).await?,
        false => import.write(writes).await?,
    }
    Ok(Json(report))
}

fn read(bytes: Vec<u8>, query: &ImportQuery) -> Result<CsvFile, Problem> {
    let map = query.map.as_deref().unwrap_or_default().parse::<ColumnMap>();
    let map = map.map_err(|cause| Problem::invalid(format!("map: {cause}")))?;
    let encoding = Encoding::for_label_no_replacement(query.encoding.as_deref().unwrap_or("utf-8").as_bytes());
    let encoding =
        encoding.ok_or_else(|| Problem::invalid("encoding: use a name such as utf-8, gbk or windows-1252"))?;
    match encoding.decode(&bytes) {
        (text, _, false) => CsvFile::read(&text, &map).map_err(Problem::invalid),
        (_, used, true) => Err(Problem::invalid(format!("encoding: the file is not {} text", used.name()))),
    }
}

fn check_schedules(file: &CsvFile, timetable: &Timetable) -> Result<(), String> {
    let mut errors = RowErrors::default();
    for row in &file.rows {
        if let Err(cause) = timetable.check_name(row.schedule()) {
            let advice = "keep the column as an attribute with --map schedule=attr.schedule";
            errors.add(row.number, format!("{cause}, or {advice}"));
        }
    }
    errors.into_result()
}

impl Import<'_> {
    /// Applies each row to its device as that is stored now.
    async fn plan(&self, rows: Vec<&Row>) -> Result<Plan, Problem> {
        let Self { api, scope, file, product } = *self;
        let (mut plan, mut errors) = (Plan::default(), RowErrors::default());
        for rows in rows.chunks(ROWS_PER_READ) {
            let stored = api.fleet.look_up(rows.iter().map(|row| row.device.clone()).collect()).await?;
            for (row, device) in rows.iter().zip(stored) {
                device.as_ref().map_or(Ok(()), |device| require_in_scope(scope, device))?;
                let before = device.as_ref().map(DeviceEntry::from);
                let write = file.entry(row, before.as_ref(), product).and_then(|entry| {
                    plan.preview.extend((plan.preview.len() < PREVIEW_ROWS).then(|| entry.clone()));
                    match &before {
                        Some(before) if *before == entry => Ok(None),
                        Some(before) => entry.into_edit(row.device.clone(), before).map(Some),
                        None => entry.into_registration(row.device.clone()).map(Some),
                    }
                });
                plan.added += usize::from(device.is_none());
                let expected = Some(device.map_or(EntryVersion::ABSENT, |device| device.version));
                match write {
                    Ok(write) => plan.writes.extend(write.map(|write| Registration { expected, ..write })),
                    Err(cause) => errors.add(row.number, cause),
                }
            }
        }
        errors.into_result().map(|()| plan).map_err(Problem::invalid)
    }

    /// A device that was edited since it was read gets its row applied again, so that the edit is not undone.
    async fn write(&self, mut writes: Vec<Registration>) -> Result<(), Problem> {
        let Self { api, scope, file, .. } = *self;
        for _ in 0..MAX_ATTEMPTS {
            let stale = HashSet::from_iter(api.fleet.register(&writes).await?.stale);
            if stale.is_empty() {
                return Ok(());
            }
            writes = self.plan(file.rows.iter().filter(|row| stale.contains(&row.device)).collect()).await?.writes;
            if scope.is_limited() {
                review_all(&api.fleet, scope, &mut writes).await?;
            }
        }
        Err(Problem::unavailable("other writers keep changing some of these devices"))
    }
}
