// The form that imports a CSV file. The daemon reads the file, and a dry run of it is the preview.

import { queryString, send } from "../../core/api.js";
import { h, update } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { explain } from "../../core/refusals.js";
import { messageOf, notify } from "../../ui/actions.js";
import { field, input, openForm, select } from "../../ui/form.js";
import { icon } from "../../ui/icons.js";
import { aside, attributeTags, caution } from "../../ui/parts.js";
import { productInput } from "../../ui/suggestions.js";
import { table } from "../../ui/table.js";

/** @import { Entered } from "../../ui/form.js" */

const TYPING_PAUSE = 400;
const ENCODINGS = ["UTF-8", "GBK", "Big5", "Shift_JIS", "EUC-KR", "windows-1250", "windows-1251", "windows-1252"];

export function openImportForm() {
  const chooser = /** @type {HTMLInputElement} */ (
    input("file", { type: "file", accept: ".csv,.tsv,.txt", required: true })
  );
  const result = h("div.wide.preview", { role: "status" });
  let [latest, pause] = [0, 0];

  /**
   * @param {Entered} entered
   * @param {boolean} dryRun
   * @returns {Promise<ImportReport>}
   */
  function post(entered, dryRun) {
    const query = { map: entered("map"), product: entered("product"), encoding: entered("encoding"), dryRun };
    return send("POST", `/import${queryString(query)}`, chooser.files?.[0]);
  }

  /** @param {Entered} entered */
  function changed(entered) {
    const question = ++latest;
    clearTimeout(pause);
    update(result, chooser.files?.length ? aside(t("Loading…")) : false);
    if (!chooser.files?.length) return;
    pause = setTimeout(async () => {
      const refused = (/** @type {unknown} */ error) => h("p.refusal", {}, icon("warning"), messageOf(error));
      const content = await post(entered, true).then(preview, refused);
      if (question === latest) update(result, content);
    }, TYPING_PAUSE);
  }

  openForm({
    title: t("Import devices"),
    body: [
      field(t("CSV file"), chooser, {
        hint: t(
          "A sheet of your own, or an export of ThingsBoard, Alibaba Cloud IoT, The Things Stack, Azure IoT Central or JetLinks.",
        ),
        wide: true,
      }),
      field(t("Product"), productInput("product"), { hint: t("For rows that name none.") }),
      field(
        t("Encoding"),
        select(
          "encoding",
          ENCODINGS.map((name) => [name, name]),
        ),
      ),
      field(
        t("Columns"),
        input("map", { placeholder: "Serial=deviceKey, Model=productKey, DevEUI=alias, Notes=ignore" }),
        {
          hint: t("Only for headings that are not recognised. Other columns become attributes."),
          wide: true,
        },
      ),
      result,
    ],
    verb: t("Import"),
    changed,
    async submit(entered) {
      const { added, changed, unchanged } = await post(entered, false);
      notify(t("Imported: {added} added, {changed} changed, {unchanged} unchanged.", { added, changed, unchanged }));
    },
  });
}

/** @param {ImportReport} report */
function preview({ added, changed, unchanged, source, columns, secretColumns, preview }) {
  const used = columns.filter(({ target }) => target !== "secret" && target !== "ignore");
  const ignored = columns.filter(({ target }) => target === "ignore");
  const names = ignored.map(({ heading, cause }) => (cause ? `${heading} (${explain(cause)})` : heading)).join(", ");
  const secrets = t("Dropped, because they hold secrets: {names}.", { names: secretColumns.join(", ") });
  return [
    h("strong", {}, t("{added} to add, {changed} to change, {unchanged} unchanged.", { added, changed, unchanged })),
    source && aside(t("Read as an export of {name}.", { name: source })),
    aside(used.map(({ heading, target }) => `${heading} → ${target}`).join(", ")),
    secretColumns.length > 0 && caution(secrets),
    ignored.length > 0 && aside(t("Ignored: {names}.", { names })),
    table(preview, ({ deviceKey }) => deviceKey, [
      [t("Device"), ({ deviceKey, name }) => [h("span.key", {}, deviceKey), name && aside(name)]],
      [t("Product"), ({ productKey }) => productKey],
      [t("Attributes"), ({ attributes = {} }) => attributeTags(attributes), "long"],
    ]),
  ];
}
