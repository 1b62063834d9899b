// The overview, and what every screen says when the daemon is deaf or gone.

import assert from "node:assert/strict";
import { test } from "node:test";
import { card, open, press, row, shows } from "./rig/browser.js";
import { eventually, startSite, stop } from "./rig/site.js";

const site = await startSite();
const figure = (page, label) => page.locator(".figure").filter({ hasText: label }).locator("b");

test("counts, changes and the chart follow the fleet, and a figure leads to its devices", async (t) => {
  const page = await open(t, site);
  await shows(card(page, "Recent changes"), "Nothing has changed lately");
  await site.set("online", ["m1", "m2", "m3"]);
  await site.set("offline", ["m2"]);
  await shows(figure(page, "Online"), /^2$/);
  await shows(page.locator(".figures"), /Online 2 66\.7% .+ Offline 1 33\.3% .+ Unstable 0 0% /);
  await shows(card(page, "Recent changes").locator("tbody tr").first(), "m2 Offline A snapshot said so");

  const chart = page.getByRole("img", { name: /Online now: 2\./ });
  await chart.focus();
  await page.keyboard.press("ArrowRight");
  await shows(chart, "Online 2 Offline 1");

  await figure(page, "Offline").click();
  await shows(page.locator("tbody .key"), /^m2$/);
});

test("a noisy device is named, and leads to its page", async (t) => {
  const page = await open(t, site);
  await eventually(async () => {
    for (let sent = 0; sent < 10; sent++)
      site.publish("/sys/meter/loud/thing/event/property/post", "x".repeat(100_000));
    assert.equal((await site.get("/stats")).noisy.length, 1);
  });
  await shows(card(page, "Noisy devices"), /loud.*KiB a second/);
  await card(page, "Noisy devices").getByRole("link", { name: "loud" }).click();
  await shows(page.locator("h1"), /loud/);
});

test("times are the daemon's, whatever the browser's clock says", async (t) => {
  const page = await open(t, site);
  await page.clock.setSystemTime(Date.now() + 5 * 3600_000);
  await site.set("online", ["punctual"]);
  await shows(row(page, "punctual"), /reported (just now|\d+s ago)|said so (just now|\d+s ago)/);
});

test("a banner says that the daemon cannot hear, until it hears again", async (t) => {
  const page = await open(t, site, "/devices");
  await stop(site.broker);
  await shows(page.getByRole("alert"), /The daemon cannot hear Cause: .+ No device is called offline/);
  assert.match(await page.title(), /cannot hear/);
  site.startBroker();
  await shows(page.getByRole("alert"), /^$/);
});

test("without the daemon, what is shown is marked as old, and it all comes back by itself", async (t) => {
  const page = await open(t, site, "/devices");
  await site.set("online", ["survivor"]);
  await shows(page.locator("tbody"), "survivor");
  await stop(site.daemon);
  await shows(page.getByRole("alert"), "No contact with the daemon");
  await shows(page.locator("main"), /Out of date since .+ survivor/);
  await press(page, "Offline");
  await shows(page.locator("main"), "This could not be loaded");

  site.startDaemon();
  await press(page, "All");
  await shows(page.locator("tbody"), "survivor");
  await eventually(async () => (await page.locator(".stale, .banner").count()) === 0);
});

test("a mass outage costs the tab no more than a single one", async (t) => {
  const keys = Array.from({ length: 20_000 }, (_, number) => `mass-${number}`);
  await site.set("online", keys, "mass");
  const page = await open(t, site);
  await shows(figure(page, "Online"), /^20,0\d\d$/);
  await shows(page.locator(".figures"), />99\.9% .+ <0\.1% /);
  const sizes = [];
  page.on("response", (answer) => sizes.push(Number(answer.headers()["content-length"])));

  await site.set("offline", keys, "mass");
  await shows(figure(page, "Offline"), /^20,0\d\d$/);
  await shows(card(page, "Recent changes"), /mass-\d+ Offline/);
  assert.ok((await page.locator("*").count()) < 1000);
  assert.deepEqual(
    sizes.filter((size) => !(size < 20_000)),
    [],
  );
});
