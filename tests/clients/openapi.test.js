// The API through a client that swagger-typescript-api generates from docs/openapi.json.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { ADMIN, READER, eventually, startSite, stopAll } from "../browser/rig/site.js";

const DOCUMENT = "docs/openapi.json";

const folder = mkdtempSync(join(tmpdir(), "presenced-client-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
writeFileSync(join(folder, "package.json"), JSON.stringify({ type: "module" }));
execFileSync("node_modules/.bin/swagger-typescript-api", ["generate", "--path", DOCUMENT, "--output", folder, "--js"]);
const { Api } = await import(pathToFileURL(join(folder, "Api.js")));

const site = await startSite();
after(stopAll);

function client(token) {
  // The client sends this header only where the document says that an operation needs it.
  const securityWorker = () => ({ headers: { Authorization: `Bearer ${token}` } });
  return new Api({ baseUrl: new URL(site.url).origin, securityWorker }).api;
}

const api = client(ADMIN);

/** The client throws the answer to a refused call. */
const refusal = (status) => (answer) => {
  assert.equal(answer.status, status);
  assert.equal(answer.error.status, status);
  return true;
};

test("each operation has a method, and the client's types compile", () => {
  const paths = Object.values(JSON.parse(readFileSync(DOCUMENT)).paths);
  assert.equal(Object.keys(api).length, paths.flatMap(Object.values).length);

  // The generator turns the checks off in what it writes.
  const types = readFileSync(join(folder, "Api.d.ts"), "utf8").replaceAll("@ts-nocheck", "");
  writeFileSync(join(folder, "checked.d.ts"), types);
  execFileSync("node_modules/.bin/tsc", ["--noEmit", "--strict", join(folder, "checked.d.ts")], { stdio: "inherit" });
});

test("a device is registered, reports, is found and is deleted", async () => {
  await api.putProduct("meter", { timeout: "5m" });
  await api.putDevice("m1", { productKey: "meter", name: "Basement", tags: ["block-a"] });
  await api.putDevice("m2", { productKey: "meter", tags: ["block-a"], attributes: { site: "s7" } });
  assert.equal((await api.listDevices({ "attr.site": "s7" })).data.total, 1);
  assert.equal((await api.getDevice("m1")).data.status, "offline");

  await api.postReports([{ deviceKey: "m1", productKey: "meter" }]);
  await api.patchDevice("m1", { name: "Attic" });
  await eventually(async () => {
    const { items } = (await api.listDevices({ status: "online", tag: ["block-a"] })).data;
    assert.deepEqual(
      items.map((device) => [device.deviceKey, device.name]),
      [["m1", "Attic"]],
    );
  });

  await api.deleteDevice("m1");
  await assert.rejects(api.getDevice("m1"), refusal(404));
});

test("a refusal arrives as a problem", async () => {
  await assert.rejects(client("wrong").getStats(), refusal(401));
  await assert.rejects(client(READER).putDevice("m3", { productKey: "meter" }), refusal(403));
});
