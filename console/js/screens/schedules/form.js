// The form for a schedule, and the field that gives one to a product, a device, a contact or a silence.

import { path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { session } from "../../core/session.js";
import { notify } from "../../ui/actions.js";
import { field, input, keyIn, openForm, select } from "../../ui/form.js";
import { getAll, nameField, openNamed } from "../../ui/named.js";
import { listEditor } from "../../ui/rows.js";
import { windowEditor } from "./windows.js";

/** @param {string} [name] Absent for a new one. */
export async function openScheduleForm(name) {
  /** @type {Opened<Schedule | undefined>} */
  const { item: schedule, unchanged } = await openNamed("/schedules", name);
  const zone = schedule?.timeZone ?? new Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zones = Intl.supportedValuesOf("timeZone").map((value) => h("option", { value }));
  const windows = windowEditor(schedule?.windows ?? [{ from: "08:00", to: "18:00" }]);
  const hint = t("No window starts on these dates. Write them as 2027-12-25.");
  const except = listEditor("except", t("Except on"), { label: t("Date") }, schedule?.except, hint);
  openForm({
    title: name ? t("Edit {name}", { name }) : t("New schedule"),
    body: [
      nameField(name),
      field(t("Time zone"), input("timeZone", { value: zone, required: true, list: "zones" })),
      h("datalist", { id: "zones" }, zones),
      windows.element,
      except.element,
    ],
    verb: t("Save"),
    async submit(entered) {
      const body = { timeZone: entered("timeZone"), windows: windows.read(), except: except.read() };
      await send("PUT", path`/schedules/${name ?? keyIn(entered, "name")}`, body, unchanged);
      notify(t("Saved"));
    },
  });
}

/** @returns {Promise<[value: string, label: string][]>} */
export async function scheduleOptions() {
  // Schedules are the whole fleet's.
  if (session.hasScope) return [];
  /** @type {Page<Schedule>} */
  const { items } = await getAll("/schedules");
  return items.map(({ name }) => [name, name]);
}

/**
 * The field `schedule` of a form.
 * @param {string | null | undefined} chosen
 * @param {string} none What having no schedule of its own means.
 */
export async function scheduleField(
  chosen,
  none,
  hint = t("Outside its hours, being offline raises no alarm. Schedules are made under Rules."),
) {
  const options = new Map([["", none], ...(await scheduleOptions())]);
  if (chosen) options.set(chosen, chosen);
  return field(t("Schedule"), select("schedule", [...options], chosen), { hint });
}
