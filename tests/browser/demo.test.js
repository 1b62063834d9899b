// The demo fills every screen, and each of them fits a phone and speaks both languages.

import assert from "node:assert/strict";
import { test } from "node:test";
import { card, open, press, shows } from "./rig/browser.js";
import { eventually, startDemo } from "./rig/site.js";

const demo = await startDemo();

/** Goes to each screen in turn, and to the first item on it. */
async function* screens(page) {
  for (const name of ["", "devices", "alarms", "rules", "batches", "firmware"]) {
    await page.goto(`${demo.url}?${name}#/${name}`);
    const item = page.locator("main a.key").first();
    for (const deeper of name && name !== "alarms" ? [false, true] : [false]) {
      if (deeper) await item.click();
      await page
        .locator(deeper ? ".back" : "main a.key")
        .first()
        .waitFor();
      await eventually(async () => (await page.locator("[aria-busy]").count()) === 0);
      yield page.url();
    }
  }
}

test("it has a gateway outage, a flapping device, an alarm, a scene, a batch, a campaign and units", async (t) => {
  const page = await open(t, demo);
  for (const [route, text] of [
    ["/devices/demo-000020", /Voltage .+ 2\d\d(\.\d)? V/],
    ["/batches", /Succeeded \d+/],
    ["/firmware", /1\.0\.0 \d+/],
    ["/firmware", /1\.1\.0 target \d+/],
    ["/devices/demo-gw0-1", "Its gateway went offline"],
    ["/alarms", /demo-000000 .+ Firing/],
    ["/rules/mark-lost-meters", "Succeeded"],
    ["/devices?status=unstable", "demo-000004"],
  ]) {
    await page.goto(`${demo.url}#${route}`);
    await shows(page.locator("main"), text);
  }
});

test("on a phone, in Chinese, no screen is empty or wider than the window", async (t) => {
  const page = await open(t, demo, "/", { locale: "zh-CN", viewport: { width: 360, height: 740 } });
  for await (const url of screens(page)) {
    assert.match(await page.locator("main").innerText(), /\p{Script=Han}/u, url);
    assert.doesNotMatch(await page.locator("main").innerText(), /undefined|NaN|\[object|加载失败|未找到/, url);
    const spills = (parts) => parts.filter((part) => part.scrollWidth > part.clientWidth).map(({ tagName }) => tagName);
    assert.deepEqual(await page.locator("html, .table").evaluateAll(spills), [], url);
  }
});

test("the language and the theme can be chosen, and the choice lasts", async (t) => {
  const page = await open(t, demo, "/", { colorScheme: "dark" });
  const isDark = () => page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128);
  assert.equal(await isDark(), true);
  await press(page, "Light or dark");
  await press(page, "中文");
  await shows(card(page, "守护进程"), "接收正常");
  assert.equal(await isDark(), false);
  assert.equal(await page.locator("html").getAttribute("lang"), "zh-CN");
});
