export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const PRESETS: [string, string, string][] = [
  ["Last 5 minutes", "-5m", ""],
  ["Last 15 minutes", "-15m", ""],
  ["Last hour", "-1h", ""],
  ["Last 6 hours", "-6h", ""],
  ["Last 24 hours", "-24h", ""],
  ["Last 7 days", "-7d", ""],
  ["Last 30 days", "-30d", ""],
  ["Today", "@d", ""],
  ["Yesterday", "-1d@d", "@d"],
  ["All time", "", ""],
];

const formats = new Map<string, Intl.DateTimeFormat>();

function formatIn(zone: string): Intl.DateTimeFormat {
  // Swedish writes times as ISO 8601 does.
  const style = { dateStyle: "short", timeStyle: "medium" } as const;
  try {
    return new Intl.DateTimeFormat("sv-SE", { ...style, timeZone: zone });
  } catch {
    return new Intl.DateTimeFormat("sv-SE", { ...style, timeZone: "UTC" });
  }
}

export function clock(ms: number, zone: string): string {
  const format = formats.get(zone) ?? formatIn(zone);
  formats.set(zone, format);
  return format.format(ms);
}

export function eventTime(nanoseconds: string | undefined, zone: string): string {
  if (nanoseconds === undefined) return "no time";
  const ms = Number(BigInt(nanoseconds) / 1_000_000n);
  return `${clock(ms, zone)}.${String(((ms % 1000) + 1000) % 1000).padStart(3, "0")}`;
}

export function rangeName(from: string, to: string, zone: string): string {
  const shown = (end: string) =>
    /^\d{4}-.*Z$/.test(end) && Date.parse(end) ? clock(Date.parse(end), zone) : end;
  const preset = PRESETS.find(([, start, end]) => start === from && end === to);
  return preset?.[0] ?? `${shown(from) || "the start"} to ${shown(to) || "now"}`;
}

export const counted = (count: number, thing: string) =>
  `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
