// The API's answers, as far as the console reads them. Times are Unix milliseconds, and settings are seconds.

type Status = "online" | "offline" | "unstable";
type Change = Status | "stable";
type Counts = Record<Status | "total", number>;
type Page<T> = { items: T[]; total: number; page: number; pageSize: number };
type Period = { from: number; to: number };
type Access = { role: string; scope: Selector | null; name: string; signedInBy: string; version: string };
type Values = { items: { value: string; devices: number }[]; total: number };
type Ingest = { presets: string[]; topics: string[] };
/** Something that a form edits, and the header that refuses the save if it has changed since. */
type Opened<T> = { item: T; unchanged: Record<string, string> };

interface Selector {
  productKey?: string;
  status?: string;
  enabled?: boolean;
  gateway?: string;
  tags?: string[];
  attributes?: Record<string, string>;
  keyword?: string;
  q?: string;
}

interface ProductSettings {
  timeout?: Timeout | null;
  connectionLease?: number | string | null;
  requireReports?: boolean;
  properties?: Record<string, { name: string | null; type: string | null; unit: string | null }>;
  attributesFromReports?: Record<string, string>;
  schedule?: string;
}

type Product = { productKey: string; settings: ProductSettings | null; devices: Counts };

interface ImportReport {
  added: number;
  changed: number;
  unchanged: number;
  source: string | null;
  columns: { heading: string; target: string; cause: string | null }[];
  secretColumns: string[];
  preview: { deviceKey: string; productKey: string; name?: string; attributes?: Record<string, string> }[];
}

interface Stats extends Counts {
  fleetTotal: number;
  groups?: (Counts & { value: string | null })[];
  groupCount?: number;
  hearing: boolean;
  cause: string | null;
  watermark: number;
  recoveredAt: number;
  instances: string[];
  noisy: { deviceKey: string; messagesPerSecond: number; bytesPerSecond: number; at: number }[];
}

type Point = Counts & { at: number; lowestOnline: number };
type Series = Period & { stepMs: number; points: Point[]; blind: Period[] };
type Transition = { type: Change; at: number; seq: number; reason: string };
type FleetEvent = Transition & { id: string; deviceKey: string };

interface Device {
  deviceKey: string;
  productKey: string;
  status: Status;
  reachable: boolean;
  since: number;
  reason: string;
  lastSeen: number | null;
  deadline: number | null;
  timeout: number;
  timeoutSource: "device" | "product" | "default" | "learned";
  ownTimeout: Timeout | null;
  learning: { basis: "device" | "product" | "fixed" } | null;
  connected: boolean;
  enabled: boolean;
  name: string | null;
  tags: string[];
  gateway: string | null;
  aliases: string[];
  attributes: Record<string, string>;
  schedule: string | null;
  scheduleSource: "device" | "product" | null;
  expected: boolean;
  opensAt: number | null;
}

/** Seconds, or text that starts with "auto". */
type Timeout = number | string;
type Rhythm = { trained: boolean; typicalGap: number | null; period: number | null; loss: number | null };
type ReportGap = Period & { blind: boolean; closed: boolean };
type DeviceRhythm = Rhythm & { timeout: number; autoTimeout: number | null; gaps: ReportGap[] };
type LinkQuality = Rhythm & { deviceKey: string; productKey: string; status: Status; timeout: number };

type ScheduleWindow = { days?: string[]; from: string; to: string };
type Schedule = { name: string; timeZone: string; windows: ScheduleWindow[]; except?: string[] };
type ScheduleState = { open: boolean; opensAt: number | null; closesAt: number | null };

interface Uptime extends Period {
  availability: number | null;
  onlineMs: number;
  offlineMs: number;
  expectedMs: number;
  disabledMs: number;
  blindMs: number;
  outages: number;
  spans: (Period & { state: "online" | "offline" | "expected" | "disabled" | "blind" | "unknown" })[];
}

interface Reading {
  key: string;
  name: string | null;
  unit: string | null;
  value: unknown;
  at: number | null;
  error: string | null;
}

type Latest = { keeping: boolean; properties: Reading[] };
type Activity = { at: number; hook: string; outcome: string; detail: string; deliveries?: string[] };

interface AlarmRule extends Selector {
  name: string;
  trigger: string;
  level: string;
  for: number;
  groupWait: number;
  groupBy?: string[];
  notify: Channel[];
  escalate?: EscalationStep[];
  repeat?: number;
}

type Channel = Record<string, unknown>;
type EscalationStep = { after: number; notify: Channel[]; schedule?: string };
type Contact = { name: string; notify: Channel[]; schedule?: string };

interface Alarm {
  id: string;
  rule: string;
  trigger: Status | "neverSeen" | "blind";
  level: string;
  deviceKey: string;
  state: "firing" | "resolved";
  reason: string;
  raisedAt: number;
  resolvedAt: number | null;
  resolution: string | null;
  acknowledged: boolean;
  acknowledgedBy: string | null;
  comment: string | null;
  silencedBy: string | null;
  covered: number;
  cause: string | null;
}

type AlarmCounts = { groups: { value: string | null; total: number }[]; groupCount: number; total: number };

interface Incident {
  id: string;
  rule: string;
  level: string;
  state: "open" | "resolved";
  cause: Record<string, string>;
  count: number;
  of: number;
  offline: number;
  suspected: boolean;
  deviceKeys: string[];
  selector: Selector;
  since: number;
  openedAt: number;
  resolvedAt: number | null;
  resolution: string | null;
  mergedInto: string | null;
  acknowledged: boolean;
  acknowledgedBy: string | null;
  comment: string | null;
}

interface IncidentDetails extends Incident {
  timeline: { at: number; type: string; cause: Record<string, string>; count: number }[];
  plot: {
    stepMs: number;
    expectedPerHour: number;
    points: { at: number; reports: number | null; down: number; offline: number }[];
  };
}

interface Silence extends Selector {
  id: string;
  deviceKeys?: string[];
  rule?: string;
  level?: string;
  startsAt: number;
  endsAt: number | null;
  schedule?: string;
  comment?: string;
}

interface Delivery {
  id: string;
  state: "parked" | "waiting";
  type: string;
  source: { rule?: string; scene?: string; campaign?: string };
  target: string;
  summary: string;
  retrying: boolean;
  createdAt: number;
  error: string | null;
}

type Scene = Selector & { name: string; trigger: string; conditions?: object; actions: Record<string, unknown>[] };

interface SceneRun {
  id: string;
  deviceKey: string;
  reason: string;
  startedAt: number;
  resumesAt: number | null;
  outcome: string;
  detail: string | null;
  steps: { action: string; detail: string }[];
}

interface Batch {
  id: string;
  state: "running" | "completed" | "cancelled";
  service: string;
  params: object;
  timeout: number;
  retryOf: string | null;
  createdAt: number;
  finishedAt: number | null;
  total: number;
  completed: number;
  cancelled: number;
  retriedBy?: string;
  statistics: Record<"success" | "failed" | "offline" | "pending", number>;
}

interface BatchResult {
  deviceKey: string;
  status: string;
  reason: string;
  at: number | null;
  code: number | null;
  message: string | null;
}

interface Campaign extends Selector {
  name: string;
  module: string;
  version: string;
  url: string;
  size: number;
  sign: string;
  signMethod: string;
  rate: number;
  abortAbove: number | null;
  firstWave?: number;
}

interface CampaignProgress {
  name: string;
  productKey: string;
  module: string;
  version: string;
  state: "active" | "paused" | "halted";
  total: number;
  statistics: Record<string, number>;
  failures: Record<string, number>;
  failing: number;
  failedAttempts: number;
  firstWaveLeft: number | null;
  idle: string | null;
  supersededBy: string | null;
}

interface Upgrade {
  campaign: string;
  state: string;
  attempts: number;
  at: number;
  step: number | null;
  failure: string | null;
  desc: string;
}

type DeviceVersion = { module: string; version: string; upgrade: Upgrade | null };
type Spread = { devices: number; modules: { unknown: number; versions: { version: string; devices: number }[] }[] };

/** A user or an API key. */
type Account = { name: string; role: string; scope: Selector | null; password?: string; expiresAt?: number | null };

interface AuditEntry {
  id: string;
  at: number;
  actor: string;
  action: string;
  target: string;
  changes: Record<string, { from: unknown; to: unknown }>;
  completed: boolean;
}

type Times = "online" | "offline" | "blind" | "maintenance" | "offSchedule" | "disabled" | "neverHeard" | "total";

interface ReportRow extends Record<`${Times}Ms`, number> {
  value: string | null;
  availability: number | null;
  meetsTarget: boolean | null;
  devices: number;
  neverHeard: number;
  outages: number;
  longestOutageMs: number;
  meanTimeToRecoverMs: number | null;
  daily?: (number | null)[];
}

type AvailabilityReport = Page<ReportRow> &
  Period & { by: string | null; target: number | null; days: number[]; overall: ReportRow };
type Outage = Period & { deviceKey: string; offlineMs: number; recovered: boolean };
