//! What the demo sets up through the HTTP API, so that the console has something to show.

use reqwest::Method;
use serde_json::json;

use super::api::Api;
use crate::simulate::Fleet;

const SITES: [&str; 3] = ["north", "harbour", "depot"];

/// Runs when the daemon is ready and no device has reported yet.
pub(super) async fn before_reports(api: &Api, fleet: &Fleet) -> anyhow::Result<()> {
    for (member, site) in fleet.members().zip(SITES.iter().cycle()) {
        let product = fleet.product(member);
        let device = json!({"productKey": product, "name": format!("{site} {product} {member}"), "tags": [site]});
        api.send(Method::PUT, &format!("/devices/{}", fleet.key(member)), device).await?;
    }
    Ok(())
}
