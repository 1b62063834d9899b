// The form that sends a command to many devices. It says how many before anything is sent.

import { idempotencyKey, path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { checkbox, field, input, openForm, parsed, select, textarea } from "../../ui/form.js";
import { requireConsent, selectorEditor } from "../../ui/selector.js";

/** @import { Entered } from "../../ui/form.js" */

/**
 * Makes a function that starts a batch and goes to its screen. If an answer is lost and the same request is
 * made again, the devices still get the command once.
 */
export function start() {
  const once = idempotencyKey();
  /**
   * @param {string} route
   * @param {object} [body]
   */
  return async (route, body) => {
    const { id } = await send("POST", route, body, once);
    location.hash = path`#/batches/${id}`;
  };
}

/** @param {{ selector?: Selector, key?: string }} targets To begin with. */
export function openBatchForm({ selector: given, key } = {}) {
  const selector = selectorEditor(given, { withStatus: true });
  const listField = field(t("Device keys"), textarea("deviceKeys", key ?? "", { rows: 4 }), {
    hint: t("One on each line."),
    wide: true,
  });
  // With no filter, a stray Enter would otherwise command every device there is.
  const consent = checkbox("all", t("Yes, send it to the whole fleet"));
  const listed = h("output.wide");
  const submit = start();

  /** @param {Entered} entered */
  function changed(entered) {
    const byList = entered("by") === "list";
    [selector.element.hidden, listField.hidden, listed.hidden] = [byList, !byList, !byList];
    requireConsent(consent, !byList && selector.isEmpty(entered));
    listed.textContent = t("This goes to {n} device.|This goes to {n} devices.", { n: keys(entered).length });
    if (!byList) selector.count(entered);
  }

  /** @param {Entered} entered */
  const targets = (entered) =>
    entered("by") === "list"
      ? { deviceKeys: keys(entered) }
      : { selector: { ...selector.read(entered), all: selector.isEmpty(entered) } };

  /** @type {[string, string][]} */
  const ways = [
    ["filter", t("The devices that match")],
    ["list", t("A list of keys")],
  ];
  openForm({
    title: t("Send a command"),
    body: [
      field(t("Service"), input("service", { required: true, placeholder: "reboot" })),
      field(t("Time to answer"), input("timeout", { value: "30s", required: true })),
      field(t("Parameters, as JSON"), textarea("params", "", { rows: 2, placeholder: "{}" }), { wide: true }),
      field(t("Send to"), select("by", ways, key ? "list" : "filter"), { wide: true }),
      selector.element,
      listField,
      listed,
      checkbox("wait", t("Also send it to offline devices that return in that time")),
      consent,
    ],
    verb: t("Send"),
    changed,
    submit: (entered) =>
      submit("/batches", {
        ...targets(entered),
        service: entered("service"),
        params: parsed("params", entered("params") || "{}"),
        timeout: entered("timeout"),
        waitForOffline: Boolean(entered("wait")),
      }),
  });
}

/** @param {Entered} entered */
const keys = (entered) => [
  ...new Set(
    entered("deviceKeys")
      .split("\n")
      .flatMap((line) => line.trim() || []),
  ),
];
