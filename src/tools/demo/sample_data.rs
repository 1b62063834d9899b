//! What the demo sets up through the HTTP API, so that the console has something to show.

use std::time::Duration;

use serde_json::{Value, json};

use crate::http::Client;
use crate::tools::simulate::SimulatedFleet;

const SITES: [&str; 3] = ["north", "harbour", "depot"];
const FAILING_SITE: &str = "quarry";
/// An incident is suspected after about 5 s of silence, and the site is silent for 11 s. A timeout in between shows the
/// early warning first, and then its confirmation.
const FAILING_SITE_TIMEOUT: &str = "9s";
/// By this time after the start, every device has reported.
const WARM_UP: Duration = Duration::from_secs(3);

/// Registers the devices, a product and some rules. Call it once the daemon is ready and before any device reports.
pub(super) async fn before_reports(api: &Client, fleet: &SimulatedFleet) -> anyhow::Result<()> {
    for (member, site) in fleet.members().zip(SITES.iter().cycle()) {
        let (site, timeout) =
            if fleet.together().contains(&member) { (FAILING_SITE, Some(FAILING_SITE_TIMEOUT)) } else { (*site, None) };
        let product = fleet.product(member);
        let device = json!({
            "productKey": product, "name": format!("{site} {product} {member}"), "tags": [site], "attributes": {"site": site},
            "timeout": timeout,
        });
        api.put(&["devices", &fleet.key(member)], &device).send().await?;
    }
    for (path, body) in resources() {
        api.put(&path, &body).send().await?;
    }
    Ok(())
}

/// Sends a batch of commands while the simulated fleet is running.
pub(super) async fn during_reports(api: &Client) -> anyhow::Result<()> {
    tokio::time::sleep(WARM_UP).await;
    let batch = json!({"selector": {"productKey": "meter"}, "service": "syncClock", "params": {}, "timeout": "10s"});
    api.post(&["batches"], &batch).send().await?;
    Ok(())
}

fn resources() -> [([&'static str; 2], Value); 6] {
    let properties = json!({
        "voltage": {"name": "Voltage", "type": "float", "unit": "V"},
        "power": {"name": "Power", "type": "int", "unit": "W"},
    });
    let alarm = |trigger, level| json!({"trigger": trigger, "level": level, "notify": [{"mqtt": "alarms/{level}"}]});
    let mut down = alarm("offline", "critical");
    down["groupBy"] = json!(["site", "gateway"]);
    let actions = json!([
        {"wait": "3s", "cancelIfChanged": true},
        {"publish": {"topic": "map/{deviceKey}", "payload": {"lost": true, "since": "{timestamp}"}}},
    ]);
    let campaign = json!({
        "productKey": "meter", "version": "1.1.0", "url": "https://firmware.example.com/meter-1.1.0.bin",
        "size": 482_304, "sign": "9e107d9d372bb6826bd81d3542a419d6", "signMethod": "MD5", "rate": 0.5, "abortAbove": 10,
    });
    [
        (["products", "meter"], json!({"timeout": "auto min=5s max=8s", "properties": properties})),
        (
            ["schedules", "street-lights"],
            json!({"timeZone": "Europe/Berlin", "windows": [{"from": "20:00", "to": "06:00"}]}),
        ),
        (["alarm-rules", "device-down"], down),
        (["alarm-rules", "device-flapping"], alarm("unstable", "warning")),
        (["scenes", "mark-lost-meters"], json!({"trigger": "offline", "productKey": "meter", "actions": actions})),
        (["ota-campaigns", "meter-1.1.0"], campaign),
    ]
}
