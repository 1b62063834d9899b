// An incident from the rule's form to its page, and many alarms handled at once.

import assert from "node:assert/strict";
import { test } from "node:test";
import { card, closed, fillRows, open, press, row, shows, submit } from "./rig/browser.js";
import { startSite } from "./rig/site.js";

const site = await startSite();

/** Registers devices at a site, and brings them online. */
async function install(name, count, productKey) {
  const keys = Array.from({ length: count }, (_, n) => `${productKey}-${name.length}-${n}`);
  await site.call(
    "POST",
    "/devices",
    keys.map((deviceKey) => ({ deviceKey, productKey, attributes: { site: name } })),
  );
  await site.set("online", keys, productKey);
  return keys;
}

test("a rule that groups by site opens an incident, which leads the overview and has a page", async (t) => {
  const page = await open(t, site, "/rules");
  await press(page, "New alarm rule");
  await fillRows(page, "Cause", ["site"]);
  await submit(page, "Save", { Name: "meters", Product: "meter" });
  await shows(row(page, "meters"), "finds causes by site");

  await install("north", 30, "meter");
  const lost = await install("<b>quarry</b>", 12, "meter");
  await site.set("offline", lost);
  await page.getByRole("link", { name: "Overview" }).click();
  await shows(card(page, "Open incidents"), "site=<b>quarry</b> 12 of 12 devices are down");
  assert.equal(await page.locator("main section").first().getAttribute("aria-label"), "Open incidents");

  await page.getByRole("link", { name: "site=<b>quarry</b>" }).click();
  await shows(card(page, "Devices"), `${lost[0]} Offline`);
  await card(page, "Reports and failures").getByRole("img", { name: "12 of 12 devices are down" }).waitFor();
  await press(page, "Acknowledge");
  await submit(page, "Acknowledge", { "Your name": "Ana", Comment: "power cut" });
  await shows(card(page, "Incident"), "Ana: power cut");

  await site.set("online", lost);
  await shows(card(page, "Timeline"), /Opened .+ Acknowledged .+ Resolved/);
  await page.getByRole("link", { name: "Incidents" }).click();
  await shows(page.locator("main"), "12 of 12 devices were down");
});

test("alarms are counted, filtered, and acknowledged and silenced together, with the severe first", async (t) => {
  for (const [productKey, level] of [
    ["pump", "critical"],
    ["lamp", "warning"],
  ]) {
    await site.put(`/alarm-rules/${productKey}s`, { trigger: "offline", productKey, level });
  }
  await site.set("offline", await install("well", 1, "pump"), "pump");
  await site.set("offline", [...(await install("east", 25, "lamp")), ...(await install("harbour", 3, "lamp"))], "lamp");
  const page = await open(t, site, "/alarms");
  const alarms = card(page, "Alarms");
  await shows(alarms, "east 25 harbour 3 well 1");
  await shows(alarms.locator("tbody tr").first(), "pump-4-0");

  await alarms.getByRole("link", { name: "east 25" }).click();
  await shows(alarms, "of 25");
  await press(alarms, "Acknowledge all");
  await shows(page.getByRole("dialog"), "All 25 alarms");
  await submit(page, "Acknowledge");
  await closed(page);
  assert.equal((await site.get("/alarms?acknowledged=true")).total, 25);
  await press(alarms, "Silence all");
  await submit(page, "Silence");
  await shows(card(page, "Silences"), "site=east");

  await page.getByLabel("Level", { exact: true }).selectOption("critical");
  await shows(alarms, "No alarm matches");
});
