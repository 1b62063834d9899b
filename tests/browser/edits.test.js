// No edit is lost, altered or made twice, and a refusal is plain.

import assert from "node:assert/strict";
import { test } from "node:test";
import { card, closed, open, press, row, shows, submit } from "./rig/browser.js";
import { eventually, startSite, stop } from "./rig/site.js";

const ICCID = "89860012345678901234";
const site = await startSite();
await site.set("online", ["m1", "m2", ".."]);

test("a form that was opened before a colleague's edit or deletion changes nothing", async (t) => {
  const page = await open(t, site, "/devices/m1");
  await press(page, "Edit");
  await page.getByRole("dialog").waitFor();
  await site.call("PATCH", "/devices/m1", { enabled: false });
  await submit(page, "Save", { Name: "Late" });
  await shows(page.getByRole("dialog"), "someone else has changed it");
  await press(page, "Cancel");
  await press(page, "Edit");
  await page.getByLabel("Enabled").check();
  await submit(page, "Save");
  await shows(page.locator(".verdict"), "It has not reported since it was enabled again.");

  await site.put("/alarm-rules/gone", { trigger: "offline", level: "info" });
  await page.goto(`${site.url}#/rules`);
  await press(row(page, "gone"), "Edit");
  await page.getByRole("dialog").waitFor();
  await site.call("DELETE", "/alarm-rules/gone");
  await submit(page, "Save");
  await shows(page.getByRole("dialog"), "someone else has deleted it");
  assert.equal((await site.get("/alarm-rules")).total, 0);
});

test("JSON keeps its digits and its line breaks", async (t) => {
  const actions = `[{"publish": {"topic": "a", "payload": "one\\r\\ntwo\\n"}}, {"service": {"name": "set", "params": {"f": 1.0, "n": ${ICCID}}}}]`;
  await site.put("/scenes/exact", `{"trigger": "offline", "productKey": "none", "actions": ${actions}}`);
  const before = await site.text("/scenes/exact");
  const page = await open(t, site, "/rules");
  await press(row(page, "exact"), "Edit");
  await submit(page, "Save", { Topic: "b" });
  await closed(page);
  assert.equal(await site.text("/scenes/exact"), before.replace('"topic":"a"', '"topic":"b"'));
  await press(row(page, "exact"), "Edit");
  await submit(page, "Save", { Payload: '{"at": {at}}' });
  await closed(page);
  assert.equal((await site.get("/scenes/exact")).actions[0].publish.payload, '{"at": {at}}');
  await page.getByRole("link", { name: "exact" }).click();
  await shows(card(page, "Audit trail"), "update");
  assert.doesNotMatch(await card(page, "Audit trail").textContent(), /number-\d+:/);

  site.publish("/sys/meter/m2/thing/event/property/post", `{"params": {"iccid": ${ICCID}}}`);
  await page.goto(`${site.url}#/devices/m2`);
  await shows(card(page, "Latest readings"), ICCID);
  await press(page, "Send a command");
  await submit(page, "Send", { Service: "set", "Parameters, as JSON": `{"iccid": ${ICCID}}` });
  await shows(card(page, "set"), `{"iccid":${ICCID}}`);
  const id = (await site.get("/batches")).items[0].commandId;
  site.publish("/sys/meter/m2/thing/service/set_reply", { id, code: "E42", message: "busy" });
  await shows(card(page, "Results"), "E42: busy");
});

test("a double click acts once", async (t) => {
  for (const productKey of ["a", "b"]) await site.call("POST", "/silences", { productKey, duration: "1h" });
  const page = await open(t, site, "/alarms");
  const rows = card(page, "Silences").locator("tbody tr");
  await rows.first().getByRole("button").click();
  await eventually(async () => (await rows.count()) === 1);
  // The second click arrives after the next row has moved under the pointer.
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await press(page, "New silence");
  await page.getByRole("dialog").waitFor();
  assert.equal((await site.get("/silences")).total, 1);
});

test("a slow save cannot be cancelled, and one without an answer is not called a failure", async (t) => {
  const page = await open(t, site, "/devices/m2");
  const { promise: released, resolve: release } = withResolvers();
  await page.route("**/api/v1/devices/m2", async (route) => {
    if (route.request().method() !== "PATCH") return route.continue();
    await route.fetch();
    await released;
    await route.abort();
  });
  await press(page, "Edit");
  await submit(page, "Save", { Name: "Slow" });
  await page.keyboard.press("Escape");
  assert.ok(await page.getByRole("button", { name: "Cancel" }).isDisabled());
  release();
  await shows(page.getByRole("dialog"), "It may have taken effect all the same");
  await page.unrouteAll({ behavior: "wait" });
  await submit(page, "Save");
  await shows(page.getByRole("dialog"), "Your earlier attempt seems to have been saved");
});

test("a refusal stands beside its field, in Chinese, and Chinese units are taken", async (t) => {
  const page = await open(t, site, "/devices", { locale: "zh-CN" });
  await page.getByRole("link", { name: "..", exact: true }).click();
  await shows(page.locator("h1"), /^\.\.$/);
  await press(page, "编辑");
  const timeout = page.locator("input[name=timeout]");
  await timeout.fill("很久");
  await submit(page, "保存");
  await shows(page.locator(".field", { has: timeout }), "“很久”不是有效的时长");
  await timeout.fill("50秒");
  await submit(page, "保存");
  await closed(page);
  assert.equal((await site.get("/devices/+..")).timeout, 50);
});

test("a halted campaign is on the overview, warns before an edit lifts the halt, and is rolled back", async (t) => {
  const inform = (key, version) => site.publish(`/ota/device/inform/lamp/${key}`, { params: { version } });
  const page = await open(t, site, "/firmware");
  await press(page, "New campaign");
  const file = { "Address of the file": "https://example.com/2.bin", "Size in bytes": "9", Checksum: "aa" };
  await submit(page, "Start", { Name: "bad", Version: "2", Product: "lamp", ...file });
  await shows(card(page, "bad"), "No offers now. It selects no device.");
  ["l1", "l2", "l3"].forEach((key) => inform(key, "1"));
  await shows(card(page, "bad"), "Offered 3");
  inform("l4", "1");
  await shows(card(page, "bad"), "It waits for the first wave");
  site.publish("/ota/device/progress/lamp/l1", { params: { step: -3 } });
  inform("l2", "2");

  await page.getByRole("link", { name: "Overview" }).click();
  await shows(card(page, "Halted campaigns"), "The first wave did not succeed: 1 attempt failed.");
  await page.getByRole("link", { name: "bad" }).click();
  await shows(card(page, "bad"), "Failing 1");
  await press(page, "Edit");
  await submit(page, "Save", { "First wave": "" });
  await shows(page.getByRole("dialog"), "Not saved yet: this lifts the campaign's halt.");
  await press(page, "Cancel");
  await press(page, "Roll back");
  await submit(page, "Roll back", { "Earlier version": "1", ...file });
  await shows(row(card(page, "Devices"), "l2"), "Offered");
  await shows(page.locator("h1"), "bad-rollback");
});

test("while the broker is down, a device's page does not count down", async (t) => {
  await site.set("online", ["m3"]);
  const page = await open(t, site, "/devices/m3");
  await shows(page.locator(".verdict"), "it goes offline in");
  await stop(site.broker);
  await shows(page.locator(".verdict"), "Its timeout is paused while the daemon cannot hear.");
});

/** `Promise.withResolvers`, which Node 20 lacks. */
function withResolvers() {
  let resolve;
  return { promise: new Promise((given) => (resolve = given)), resolve };
}
