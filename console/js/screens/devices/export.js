// The link that saves the listed devices as CSV.

import { t } from "../../core/i18n.js";
import { selectorQuery } from "../../core/selector.js";
import { downloadLink } from "../../ui/download.js";
import { filters } from "./filters.js";

export const exportLink = () =>
  downloadLink(t("Export"), "/export", () => ({ ...selectorQuery(filters()), format: "csv" }), "devices.csv");
