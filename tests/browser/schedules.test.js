// Schedules, and the alarms of devices that were never heard or are offline already.

import assert from "node:assert/strict";
import { test } from "node:test";
import { card, closed, fillRows, open, press, row, shows, submit } from "./rig/browser.js";
import { eventually, startSite } from "./rig/site.js";

const site = await startSite();

/** The time of day in UTC, this many hours from now. */
const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16);

test("a schedule is made, refused beside its field, edited and deleted", async (t) => {
  const page = await open(t, site, "/rules");
  const dialog = page.getByRole("dialog");
  await press(page, "New schedule");
  for (const day of ["Sat", "Sun"]) await dialog.getByLabel(day).uncheck();
  await press(dialog, "Add");
  await press(dialog, "Add");
  await press(dialog.locator("li").nth(1), "Remove");
  await fillRows(page, "From", ["8:00", "22:00"]);
  await fillRows(page, "To", ["18:00", "2am"]);
  await fillRows(page, "Date", ["2027-12-25"]);
  await submit(page, "Save", { Name: "shop", "Time zone": "Europe/Berlin" });
  await shows(dialog.locator("li").nth(1), '"2am" is not a time of day');
  await fillRows(page, "To", ["18:00", "02:00"]);
  await submit(page, "Save");
  await shows(row(page, "shop"), "Mon–Fri 08:00–18:00 Every day 22:00 to 02:00 the next day except on 1 date");

  const before = await site.get("/schedules/shop");
  await press(row(page, "shop"), "Edit");
  await submit(page, "Save", { "Time zone": "Asia/Shanghai" });
  await closed(page);
  assert.deepEqual(await site.get("/schedules/shop"), { ...before, timeZone: "Asia/Shanghai" });
  await press(row(page, "shop"), "Delete");
  await submit(page, "Delete");
  await shows(card(page, "Schedules"), "No schedules");
});

test("a device outside its product's hours is shown as expected, until it gets hours of its own", async (t) => {
  await site.put("/schedules/later", { timeZone: "UTC", windows: [{ from: inHours(2), to: inHours(3) }] });
  await site.put("/schedules/always", { timeZone: "UTC", windows: [{ from: "00:00", to: "24:00" }] });
  await site.lose(["k1"], "kiosk");
  const page = await open(t, site, "/products");
  const choose = (name) => page.getByRole("dialog").locator("[name=schedule]").selectOption(name);
  await press(row(page, "kiosk"), "Edit");
  await choose("later");
  await submit(page, "Save");
  await shows(row(page, "kiosk"), "later");

  await page.getByRole("link", { name: "kiosk" }).click();
  await shows(row(page, "k1"), /Offline, as expected .+ It is outside its hours/);
  await page.getByRole("link", { name: "k1" }).click();
  await shows(page.locator(".verdict"), /Offline for .+, as expected .+ The schedule later is closed until/);
  await shows(card(page, "Timeline"), /Outages 0 .+ Offline, as expected/);
  await shows(card(page, "Details"), "later from its product");

  const chinese = await open(t, site, "/devices/k1", { locale: "zh-CN" });
  await shows(chinese.locator(".verdict"), /按计划离线.+时间表 later/);
  await chinese.getByRole("link", { name: "规则" }).click();
  await press(row(chinese, "later"), "删除");
  await submit(chinese, "删除");
  await shows(chinese.getByRole("dialog"), /正被 kiosk 等产品使用/);

  await press(card(page, "Details"), "Edit");
  await choose("always");
  await submit(page, "Save");
  await shows(card(page, "Details"), "always its own");
  await shows(page.locator(".verdict"), /^Offline for [^,]+ A snapshot/);
});

test("saving an offline rule offers alarms for the devices that are offline already", async (t) => {
  await site.lose(["p1", "p2"], "pump");
  const isRead = async (key) => (await site.get(`/devices/${key}/history?type=transition`)).total === 2;
  await eventually(async () => (await isRead("p1")) && isRead("p2"));
  const page = await open(t, site, "/rules");
  await press(page, "New alarm rule");
  await submit(page, "Save", { Name: "pumps", Product: "pump" });
  await shows(page.getByRole("dialog"), "2 devices of the rule pumps are offline already");
  await press(page, "Raise 2 alarms");
  await page.getByRole("link", { name: "Alarms 2" }).click();
  await shows(row(card(page, "Alarms"), "p2"), "Firing");
});

test("a rule for devices that were never heard raises an alarm that says so", async (t) => {
  await site.put("/devices/boxed", { productKey: "lamp" });
  const page = await open(t, site, "/rules");
  await press(page, "New alarm rule");
  await page.getByRole("dialog").locator("[name=trigger]").selectOption("neverSeen");
  await submit(page, "Save", { Name: "new-lamps", Product: "lamp", "Only after": "1s" });
  await shows(row(page, "new-lamps"), "never heard within 1s of its registration");
  await page.getByRole("link", { name: "Alarms" }).click();
  await shows(row(card(page, "Alarms"), "boxed"), "It has never been heard");
});
