// Rules, alarms, silences, deliveries and scenes, from the form to their effect.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { card, closed, open, press, row, shows, submit } from "./rig/browser.js";
import { eventually, startSite } from "./rig/site.js";

const site = await startSite();

const receiver = { taken: [] };
const server = createServer((request, answer) => {
  receiver.taken.push(request.headers);
  request.resume();
  answer.writeHead(200, { Connection: "close" }).end();
}).listen(0, "127.0.0.1");
await once(server, "listening");
after(() => server.close());
const webhook = `http://127.0.0.1:${server.address().port}/hook`;

test("a new rule raises an alarm, which is acknowledged, silenced and resolved", async (t) => {
  const page = await open(t, site, "/rules");
  await press(page, "New alarm rule");
  await press(page.getByRole("dialog"), "Add");
  await submit(page, "Save", { Name: "lost", Product: "meter", URL: webhook });
  await press(row(page, "lost"), "Test");
  await shows(page.locator(".notices"), "was delivered");

  await site.lose(["m1"], "meter");
  await page.getByRole("link", { name: "Alarms 1" }).click();
  const alarm = row(card(page, "Alarms"), "m1");
  await shows(alarm, "Firing");
  assert.match(await page.title(), /^\(1\) Alarms/);
  await press(alarm, "Acknowledge");
  await submit(page, "Acknowledge", { "Your name": "Ana", Comment: "on my way" });
  await shows(alarm, "Acknowledged Ana: on my way");

  await press(alarm, "Silence");
  await submit(page, "Silence", { "How long": "2h", Comment: "being replaced" });
  await shows(card(page, "Silences"), "m1 being replaced lost");
  await shows(alarm, "Silenced");
  await press(card(page, "Silences"), "End now");
  await shows(card(page, "Silences"), "No silences");

  await site.set("online", ["m1"]);
  await shows(card(page, "Alarms"), "No alarm is firing");
  await press(page, "Resolved");
  await shows(alarm, "The device recovered");
});

test("editing a rule keeps its secrets, and what the form has no field for", async (t) => {
  const notify = [{ webhook, secret: "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0", headers: { "x-team": "night" } }];
  await site.put("/alarm-rules/signed", { trigger: "online", productKey: "none", level: "page", notify });
  const before = await site.get("/alarm-rules/signed");
  const page = await open(t, site, "/rules");
  await press(row(page, "signed"), "Edit");
  await submit(page, "Save", { "Only after": "5m" });
  await closed(page);
  assert.deepEqual(await site.get("/alarm-rules/signed"), { ...before, for: 300 });
  await press(row(page, "signed"), "Test");
  await eventually(() =>
    receiver.taken.some((headers) => headers["x-team"] === "night" && headers["webhook-signature"]),
  );
});

test("a notification that was refused is shown, and follows its webhook to a new address and header", async (t) => {
  await site.put("/alarm-rules/pumps", {
    trigger: "offline",
    productKey: "pump",
    level: "info",
    notify: [{ webhook: `${site.url}api/v1/none`, headers: { "x-team": "day" } }],
  });
  await site.lose(["p1"], "pump");
  const page = await open(t, site, "/devices/p1");
  await shows(card(page, "What the hooks did"), /Still retrying .+404/);
  await page.getByRole("link", { name: "Overview" }).click();
  await shows(card(page, "Delivery is failing"), /1 notification not delivered .+404/);
  await page.getByRole("link", { name: "Alarms" }).click();
  await shows(row(page, "pumps · alarm.raised"), /is offline: p1 .+ Still retrying/);

  await page.getByRole("link", { name: "Rules", exact: true }).click();
  await press(row(page, "pumps"), "Edit");
  await submit(page, "Save", { URL: webhook });
  await shows(page.getByRole("dialog").getByRole("listitem"), "give the real value");
  await submit(page, "Save", { Headers: "x-team: moved" });
  await eventually(() => receiver.taken.some((headers) => headers["x-team"] === "moved"));
});

test("a contact is made and tested, and a rule escalates to it", async (t) => {
  const page = await open(t, site, "/rules");
  const dialog = page.getByRole("dialog");
  await press(page, "New contact");
  await submit(page, "Save", { Name: "lead", Address: "lead@example.com" });
  await shows(dialog, "set smtp.url");
  await dialog.getByLabel("Kind").selectOption("Slack");
  await dialog.getByLabel("Language").selectOption("中文");
  await submit(page, "Save", { URL: webhook });
  await closed(page);
  const answer = {};
  await page.route("**/contacts/lead/test", (route) => (answer.send = () => route.continue()));
  await press(row(card(page, "Contacts"), "lead"), "Test");
  await shows(page.locator(".notices"), "Sending a test");
  await eventually(() => "send" in answer);
  await answer.send();
  await shows(page.locator(".notices"), "was delivered");

  await press(page, "New alarm rule");
  await dialog.getByLabel("When").selectOption("The daemon cannot hear the fleet");
  await press(dialog, "Add a step");
  await dialog.getByLabel("Kind").selectOption("Contact");
  await submit(page, "Save", { Name: "deaf", After: "soon", "Remind every": "1h" });
  await shows(dialog.locator(".escalation .field-error"), /./);
  await submit(page, "Save", { After: "15m" });
  await shows(row(page, "deaf"), /after 15m Contact lead reminds every 1h/);
  const { escalate, repeat } = await site.get("/alarm-rules/deaf");
  assert.deepEqual([escalate, repeat], [[{ after: 900, notify: [{ contact: "lead" }] }], 3600]);
});

test("a silence can recur by a schedule", async (t) => {
  await site.put("/schedules/sunday", { timeZone: "UTC", windows: [{ days: ["sun"], from: "02:00", to: "04:00" }] });
  const page = await open(t, site, "/alarms");
  await press(page, "New silence");
  await page.getByRole("dialog").getByLabel("Schedule").selectOption("sunday");
  await submit(page, "Silence", { Product: "none" });
  await shows(card(page, "Silences"), "during sunday Never");
});

test("a scene's steps are reordered, after a warning that its waiting runs are cancelled", async (t) => {
  await site.put("/alarm-rules/late", { trigger: "scene", level: "info" });
  const actions = [{ wait: 3600 }, { alarm: { rule: "late" } }];
  await site.put("/scenes/slow", { trigger: "offline", productKey: "fan", actions });
  await site.lose(["f1"], "fan");
  await eventually(async () => (await site.get("/scenes/slow/runs")).total);
  const page = await open(t, site, "/rules/slow");
  const dialog = page.getByRole("dialog");
  await press(page, "Edit");
  await shows(dialog.getByLabel("Rule", { exact: true }), /^late$/);
  await press(dialog, "Move up");
  await submit(page, "Save");
  await shows(dialog, "cancel its waiting runs, which are 1");
  await dialog.getByLabel("Save it all the same").check();
  await submit(page, "Save");
  await closed(page);
  assert.deepEqual((await site.get("/scenes/slow")).actions.map(Object.keys).flat(), ["alarm", "wait"]);
  await site.call("DELETE", "/scenes/slow");
});

test("a new scene runs, and its run is shown", async (t) => {
  const page = await open(t, site, "/rules");
  await press(page, "New scene");
  await press(page.getByRole("dialog"), "Add");
  const fields = { Name: "tell", Product: "lamp", Topic: "lost/{deviceKey}", Payload: '{"who": "{deviceKey}"}' };
  await submit(page, "Save", fields);
  await page.getByRole("link", { name: "tell" }).click();
  await shows(card(page, "Runs"), "It has not run yet");
  await site.lose(["l1"], "lamp");
  await shows(row(card(page, "Runs"), "l1"), /Succeeded .+ mqtt:lost\/l1/);

  await page.goBack();
  await press(row(page, "tell"), "Delete");
  await submit(page, "Delete");
  await shows(card(page, "Scenes"), "No scenes");
});
