// Every phrase of the console, in Chinese.

import { accounts } from "./accounts.js";
import { common } from "./common.js";
import { fleet } from "./fleet.js";
import { incidents } from "./incidents.js";
import { operations } from "./operations.js";
import { paging } from "./paging.js";
import { schedules } from "./schedules.js";
import { timeouts } from "./timeouts.js";

export const zh = {
  ...accounts,
  ...common,
  ...fleet,
  ...incidents,
  ...operations,
  ...paging,
  ...schedules,
  ...timeouts,
};
