// Users, keys, the audit trail and the availability report.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { card, closed, fillRows, open, press, row, shows, submit } from "./rig/browser.js";
import { eventually, startSite } from "./rig/site.js";

const site = await startSite();
const PASSWORD = " spaces count 电池 ";

for (const [deviceKey, customer] of [
  ["a1", "acme"],
  ["a2", "acme"],
  ["r1", "rival"],
]) {
  await site.put(`/devices/${deviceKey}`, { productKey: "meter", attributes: { customer } });
}
await site.set("online", ["a1", "a2", "r1"]);

async function signIn(page, name, password) {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password", { exact: true }).fill(password);
  await press(page, "Sign in");
}

test("an admin adds a user, who signs in, sees only their scope, and signs out on the server", async (t) => {
  const admin = await open(t, site, "/accounts");
  await press(admin, "New user");
  await admin.getByRole("dialog").getByLabel("Role").selectOption("Operator");
  await fillRows(admin, "Attribute", ["customer"]);
  await fillRows(admin, "Value", ["acme"]);
  await submit(admin, "Save", { Name: "ana", Password: PASSWORD });
  await shows(row(card(admin, "Users"), "ana"), "Operator customer=acme With a password");

  const page = await open(t, site, "/", { token: null });
  await signIn(page, "ana", PASSWORD.trim());
  await shows(page.getByRole("alert"), "The name or the password is wrong.");
  await signIn(page, "ana", PASSWORD);
  await shows(page.locator(".figures"), /Devices 2 known/);
  assert.equal(await page.evaluate(() => document.cookie), "");
  for (const link of await page.getByRole("navigation", { name: "Screens" }).getByRole("link").all()) {
    await link.click();
    await eventually(async () => (await page.locator("[aria-busy]").count()) === 0);
    assert.doesNotMatch(await page.locator("body").innerText(), /could not be loaded|rival|Accounts|New product/);
    assert.equal(await page.locator('a[href="#/rules"]').count(), 0);
  }

  await page.goto(`${site.url}#/devices/a1`);
  await shows(card(page, "What the hooks did"), "Announced");
  await press(page, "Edit");
  await submit(page, "Save", { Name: "Boiler" });
  await closed(page);
  await admin.goto(`${site.url}#/devices/a1`);
  await shows(card(admin, "Audit trail"), "ana update name Boiler");

  await press(page, "Change password");
  await submit(page, "Save", {
    "Current password": PASSWORD,
    "New password": "another password",
    "Once more": "another password",
  });
  await closed(page);
  const [{ name, value }] = await page.context().cookies();
  const status = async () =>
    (await fetch(`${site.url}api/v1/stats`, { headers: { Cookie: `${name}=${value}` } })).status;
  assert.equal(await status(), 200);
  await press(page, "Sign out");
  await shows(page.locator("h1"), "Sign in");
  assert.equal(await status(), 401);
});

test("a key is shown once and revoked, and the trail says so", async (t) => {
  const page = await open(t, site, "/accounts");
  await press(page, "New key");
  await submit(page, "Create", { Name: "portal", "Expires after": "90d" });
  const token = await page.getByRole("dialog").getByLabel("Token").inputValue();
  await press(page, "Close");
  const portal = await open(t, site, "/", { token });
  await shows(portal.locator(".sidebar"), "portal");
  await press(row(card(page, "API keys"), "portal"), "Revoke");
  await submit(page, "Revoke");
  await shows(portal.locator("h1"), "Sign in");
  await card(page, "Audit trail").getByLabel("Target").fill("api-keys");
  await page.keyboard.press("Enter");
  await eventually(async () => (await card(page, "Audit trail").locator("tbody tr").count()) === 2);
  await shows(card(page, "Audit trail"), /delete api-keys\/portal .+ create api-keys\/portal/);
});

test("the report has a bar for each group and day, which opens that day's outages", async (t) => {
  await site.set("offline", ["a2", "r1"]);
  const page = await open(t, site, "/availability");
  await page.getByLabel("Group by").fill("customer");
  await page.getByLabel("Target, in %").fill("99.99");
  await eventually(async () => (await card(page, "Groups").locator("tbody .badge.bad").count()) === 2);
  await row(card(page, "Groups"), "acme").getByRole("button").last().click();
  const outages = page.getByRole("region", { name: /^Outages on .+ acme$/ });
  await shows(outages, /a2 .+ not back that day/);
  assert.equal(await outages.locator("tbody tr").count(), 1);

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "CSV" }).click(),
  ]);
  assert.match(await readFile(await download.path(), "utf8"), /customer,availability,[^]+\nacme,0\.\d+,false,2,/);
});
