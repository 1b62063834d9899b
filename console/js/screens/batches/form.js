// The form that sends a command to many devices. It says how many before anything is sent.

import { get, path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { messageOf } from "../../ui/actions.js";
import { checkbox, field, input, openForm, parsed, select, textarea } from "../../ui/form.js";
import { productInput } from "../../ui/products.js";
import { statusOptions } from "../../ui/status.js";

/** @import { Entered } from "../../ui/form.js" */

/**
 * Makes a function that starts a batch and goes to its screen. If an answer is lost and the same request is
 * made again, the devices still get the command once.
 */
export function start() {
  // `randomUUID` is missing on plain HTTP.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  /**
   * @param {string} route
   * @param {object} [body]
   */
  return async (route, body) => {
    const { id } = await send("POST", route, body, { "Idempotency-Key": key });
    location.hash = path`#/batches/${id}`;
  };
}

/** @param {{ filters?: Record<string, string | undefined>, key?: string }} targets To begin with. */
export function openBatchForm({ filters = {}, key } = {}) {
  const any = t("Any");
  const filterFields = h(
    "div.fields.wide",
    {},
    field(t("Product"), productInput("product", { value: filters.product, placeholder: any })),
    field(t("Status"), select("status", statusOptions(any), filters.status)),
    field(t("Tag"), input("tag", { value: filters.tag, placeholder: any })),
    field(t("Gateway"), input("gateway", { value: filters.gateway, placeholder: any })),
    field(t("Key contains"), input("keyword", { value: filters.keyword }), { wide: true }),
  );
  const listField = field(t("Device keys"), textarea("keys", key ?? "", { rows: 4 }), {
    hint: t("One on each line."),
    wide: true,
  });
  // With no filter, a stray Enter would otherwise command every device there is.
  const consent = checkbox("all", t("Yes, send it to the whole fleet"));
  const reach = h("output.wide");
  const submit = start();
  let latest = 0;

  /** @param {Entered} entered */
  async function changed(entered) {
    const [question, byList] = [++latest, entered("by") === "list"];
    [filterFields.hidden, listField.hidden] = [byList, !byList];
    consent.hidden = byList || Object.keys(filter(entered)).length > 0;
    consent.querySelector("input")?.toggleAttribute("required", !consent.hidden);
    const counted = byList
      ? Promise.resolve({ total: keys(entered).length })
      : get("/devices", { ...filter(entered), pageSize: 1 });
    const text = await counted.then(
      ({ total }) => t("This goes to {n} device.|This goes to {n} devices.", { n: total }),
      messageOf,
    );
    if (question === latest) reach.textContent = text;
  }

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
      field(t("To"), select("by", ways, key ? "list" : "filter"), { wide: true }),
      filterFields,
      listField,
      checkbox("wait", t("Also send it to offline devices that return in that time")),
      reach,
      consent,
    ],
    verb: t("Send"),
    changed,
    submit: (entered) =>
      submit("/batches", {
        ...(entered("by") === "list" ? { deviceKeys: keys(entered) } : { selector: selector(entered) }),
        service: entered("service"),
        params: parsed(t("Parameters"), entered("params") || "{}"),
        timeout: entered("timeout"),
        waitForOffline: Boolean(entered("wait")),
      }),
  });
}

/** @param {Entered} entered */
const keys = (entered) => [
  ...new Set(
    entered("keys")
      .split("\n")
      .flatMap((line) => line.trim() || []),
  ),
];

/** @param {Entered} entered */
function filter(entered) {
  const names = ["product", "status", "tag", "gateway", "keyword"];
  return Object.fromEntries(names.filter(entered).map((name) => [name, entered(name)]));
}

/** @param {Entered} entered */
function selector(entered) {
  if (!Object.keys(filter(entered)).length) return { all: true };
  const { product, tag, ...rest } = filter(entered);
  return { productKey: product, tags: tag && [tag], ...rest };
}
