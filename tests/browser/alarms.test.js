// Rules, alarms, silences, deliveries and scenes, from the form to their effect.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { card, closed, open, press, row, shows, submit } from "./rig/browser.js";
import { eventually, startSite } from "./rig/site.js";

const site = await startSite();

const receiver = { status: 200, taken: [] };
const server = createServer((request, answer) => {
  if (receiver.status === 200) receiver.taken.push(request.headers);
  request.resume();
  answer.writeHead(receiver.status, { Connection: "close" }).end();
}).listen(0, "127.0.0.1");
await once(server, "listening");
after(() => server.close());
const webhook = `http://127.0.0.1:${server.address().port}/hook`;

async function lose(key, product) {
  await site.set("online", [key], product);
  await site.set("offline", [key], product);
}

test("a new rule raises an alarm, which is acknowledged, silenced and resolved", async (t) => {
  const page = await open(t, site, "/rules");
  await press(page, "New alarm rule");
  await press(page.getByRole("dialog"), "Add");
  await submit(page, "Save", { Name: "lost", Product: "meter", URL: webhook });
  await press(row(page, "lost"), "Test");
  await shows(page.locator(".notices"), "was delivered");

  await lose("m1", "meter");
  await page.getByRole("link", { name: "Alarms 1" }).click();
  const alarm = row(card(page, "Alarms"), "m1");
  await shows(alarm, "Firing");
  assert.match(await page.title(), /^\(1\) Alarms/);
  await press(alarm, "Acknowledge");
  await shows(alarm, "Acknowledged");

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

test("a notification that was refused is shown, and can be sent again", async (t) => {
  await site.put("/alarm-rules/pumps", {
    trigger: "offline",
    productKey: "pump",
    level: "info",
    notify: [{ webhook }],
  });
  receiver.status = 400;
  await lose("p1", "pump");
  const page = await open(t, site, "/devices/p1");
  await shows(card(page, "What the hooks did"), /Given up .+400/);
  await page.getByRole("link", { name: "Alarms" }).click();
  await shows(page.locator("main"), /not delivered .+ Given up/);
  Object.assign(receiver, { status: 200, taken: [] });
  await press(row(page, "pumps · alarm.raised"), "Send again");
  await eventually(() => receiver.taken.length > 0);
});

test("a new scene runs, and its run is shown", async (t) => {
  const page = await open(t, site, "/rules");
  await press(page, "New scene");
  await press(page.getByRole("dialog"), "Add");
  const fields = { Name: "tell", Product: "lamp", Topic: "lost/{deviceKey}", Payload: '{"who": "{deviceKey}"}' };
  await submit(page, "Save", fields);
  await page.getByRole("link", { name: "tell" }).click();
  await shows(card(page, "Runs"), "It has not run yet");
  await lose("l1", "lamp");
  await shows(row(card(page, "Runs"), "l1"), /Succeeded .+ mqtt:lost\/l1/);

  await page.goBack();
  await press(row(page, "tell"), "Delete");
  await submit(page, "Delete");
  await shows(card(page, "Scenes"), "No scenes");
});
