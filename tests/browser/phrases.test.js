// The Chinese phrases, checked against the console's source. It needs no browser.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { zh } from "../../console/js/zh/index.js";

test("every translation is used, and has the blanks of its phrase", () => {
  const files = readdirSync("console/js", { recursive: true }).filter((file) => /^(?!zh).+\.js$/.test(file));
  const source = files.map((file) => readFileSync(`console/js/${file}`, "utf8")).join("");
  const blanks = (text) => new Set(text.match(/\{\w+\}/g));
  for (const [phrase, translation] of Object.entries(zh)) {
    assert.ok(source.includes(`"${phrase}"`), `unused: ${phrase}`);
    assert.deepEqual(blanks(translation), blanks(phrase), phrase);
  }
});

test("no phrase is in two files, where one translation would replace the other", async () => {
  const files = readdirSync("console/js/zh").filter((file) => !["index.js", "refusals.js"].includes(file));
  const modules = await Promise.all(files.map((file) => import(`../../console/js/zh/${file}`)));
  const phrases = modules.flatMap(Object.values).flatMap(Object.keys);
  assert.deepEqual(
    phrases.filter((phrase, place) => phrases.indexOf(phrase) < place),
    [],
  );
});
