export interface Filter {
  key: string;
  operator: "=" | "!=";
  value: string;
}

export interface Place {
  time_ns?: string;
  position?: string;
}

export interface Question {
  text: string;
  table: string | null;
  earliest: string | null;
  latest: string | null;
  zone: string;
  filters: Filter[];
  limit?: number;
  place?: Place;
  fields?: string[];
}

export interface LogEvent {
  place: Place;
  level: string;
  message_field: string | null;
  fields: Record<string, string>;
  marked: Record<string, string[]>;
}

export interface Rows {
  columns: { name: string; is_number: boolean }[];
  rows: (string | null)[][];
}

export interface Series {
  name: string;
  times: number[];
  values: (number | null)[];
}

export interface Page {
  events: LogEvent[];
  has_more: boolean;
  fields: string[];
  period: [string | null, string | null];
  warnings: string[];
}

export interface Summary {
  table: Rows;
  series: Series[];
  keys: string[];
  warnings: string[];
}

export interface Volume {
  bars: [number, string, number][];
  width_ms: number;
  period: [number, number];
}

export interface Facet {
  field: string;
  value: string;
  count: number;
}

interface Views {
  answer: Page | Summary;
  volume: Volume;
  context: { events: LogEvent[] };
  facets: { facets: Facet[] };
  patterns: { patterns: { count: number; pattern: string }[]; of: number };
  plan: { plan: string };
}

export class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly about: { reason: string; line?: number; column?: number },
  ) {
    super(about.reason);
  }
}

const TOKEN = "opsql.token";

export const hasToken = () => localStorage.getItem(TOKEN) !== null;

export function setToken(token: string | null) {
  if (token) localStorage.setItem(TOKEN, token);
  else localStorage.removeItem(TOKEN);
}

export function takeTokenFromLink(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    setToken(token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  return token !== null;
}

export async function call(path: string, body?: object, signal?: AbortSignal): Promise<Response> {
  const token = localStorage.getItem(TOKEN);
  const reply = await fetch(`api/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : {},
    body: body && JSON.stringify(body),
    signal,
  }).catch((error) => {
    throw signal?.aborted ? error : new Refusal(0, { reason: "The server does not answer." });
  });
  if (reply.ok) return reply;
  const said = await reply.json().catch(() => null);
  throw new Refusal(reply.status, said?.error ?? { reason: `The server said ${reply.status}.` });
}

export async function get<T>(path: string, body?: object, signal?: AbortSignal): Promise<T> {
  return (await call(path, body, signal)).json();
}

export function explore<V extends keyof Views>(view: V, question: Question, signal?: AbortSignal) {
  return get<Views[V]>(`explore/${view}`, question, signal);
}

export async function* tail(question: Question, signal: AbortSignal) {
  const reply = await call("tail", question, signal);
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader?.read(); read?.value; read = await reader?.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw new Refusal(0, line.error);
      yield line as { events: LogEvent[]; skipped: boolean };
    }
  }
  throw new Refusal(0, { reason: "The server has stopped." });
}
