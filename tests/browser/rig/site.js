// A real daemon with a Redis and a Mosquitto of its own, all of which end with the test file.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE = 45_000;
export const ADMIN = "may-do-all";
export const READER = "may-only-look";

const BINARY = process.env.PRESENCED ?? resolve(process.env.CARGO_TARGET_DIR ?? "target", "debug/presenced");

const running = new Set();
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

function run(program, args, env = {}) {
  const path = `${process.env.PATH}:/usr/sbin:/usr/local/sbin`;
  const child = spawn(program, args.map(String), { env: { ...process.env, PATH: path, ...env }, stdio: "ignore" });
  running.add(child);
  child.on("exit", () => running.delete(child));
  return child;
}

export async function stop(child) {
  if (!running.has(child)) return;
  child.kill("SIGTERM");
  await once(child, "exit");
}

export const stopAll = () => Promise.all([...running].map(stop));

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Waits until `check` neither throws nor gives false. */
export async function eventually(check) {
  for (const end = Date.now() + PATIENCE; ; await sleep(100)) {
    try {
      assert.notEqual(await check(), false, `never true: ${check}`);
      return;
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

const ready = (url) => eventually(async () => (await fetch(`${url}readyz`)).ok);

export async function startDemo() {
  const [http, mqtt, redis] = await freePorts(3);
  run(BINARY, ["demo", "--http-port", http, "--mqtt-port", mqtt, "--redis-port", redis]);
  const url = `http://127.0.0.1:${http}/`;
  await ready(url);
  return { url };
}

/** `more` are further settings of the daemon, by their environment names. */
export async function startSite(more = {}) {
  const [http, mqtt, redis] = await freePorts(3);
  const settings = {
    PRESENCED_HTTP__LISTEN: `127.0.0.1:${http}`,
    PRESENCED_HTTP__TOKEN: ADMIN,
    PRESENCED_HTTP__READ_TOKEN: READER,
    PRESENCED_MQTT__URL: `mqtt://127.0.0.1:${mqtt}`,
    PRESENCED_REDIS__URL: `redis://127.0.0.1:${redis}/0`,
    PRESENCED_PRESENCE__DEFAULT_TIMEOUT: "1h",
    PRESENCED_DELIVERY__PARK_AFTER: "1s",
    ...more,
  };
  const site = {
    url: `http://127.0.0.1:${http}/`,
    token: ADMIN,
    brokerUrl: settings.PRESENCED_MQTT__URL,
    startBroker: () => (site.broker = run("mosquitto", ["-p", mqtt])),
    startDaemon: () => (site.daemon = run(BINARY, ["serve"], settings)),
    simulate: (...args) => run(BINARY, ["simulate", ...args], settings),

    async call(method, route, body) {
      const headers = { Authorization: `Bearer ${ADMIN}`, "Content-Type": "application/json" };
      const answer = await fetch(`${site.url}api/v1${route}`, {
        method,
        headers,
        body: typeof body === "string" ? body : JSON.stringify(body),
      });
      const text = await answer.text();
      assert.ok(answer.ok, `${method} ${route}: ${text}`);
      return text && JSON.parse(text);
    },
    /** The answer as text, in which long numbers keep their digits. */
    text: async (route) =>
      (await fetch(`${site.url}api/v1${route}`, { headers: { Authorization: `Bearer ${ADMIN}` } })).text(),
    get: (route) => site.call("GET", route),
    put: (route, body) => site.call("PUT", route, body),

    /** Gives each of the devices this status at once. */
    set(status, keys, productKey = "meter") {
      return site.put("/status", { productKey, statuses: Object.fromEntries(keys.map((key) => [key, status])) });
    },

    /** Brings the devices online and then takes them offline, which is what raises an alarm. */
    async lose(keys, productKey) {
      await site.set("online", keys, productKey);
      await site.set("offline", keys, productKey);
    },

    publish(topic, payload) {
      const address = ["-h", "127.0.0.1", "-p", String(mqtt)];
      execFileSync("mosquitto_pub", [
        ...address,
        "-q",
        "1",
        "-t",
        topic,
        "-m",
        typeof payload === "string" ? payload : JSON.stringify(payload),
      ]);
    },
  };
  run(process.env.REDIS_SERVER ?? "redis-server", ["--bind", "127.0.0.1", "--port", redis, "--save", ""]);
  site.startBroker();
  site.startDaemon();
  await ready(site.url);
  return site;
}
