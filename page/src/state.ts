import { useEffect, useState } from "preact/hooks";
import type { Filter, Question } from "./api";
import { LOCAL_ZONE } from "./times";

/** All that a link must carry to show the same thing. */
export interface Search {
  q: string;
  table: string;
  from: string;
  to: string;
  tz: string;
  filters: Filter[];
  columns: string[];
}

const TEXTS = ["q", "table", "from", "to", "tz"] as const;

function fromLink(link: string): Search {
  const given = new URLSearchParams(link);
  const [q, table, from, to, tz] = TEXTS.map((name) => given.get(name) ?? "");
  const filters = given.getAll("filter").flatMap((text) => {
    const [, key, operator, value] = text.match(/^(.+?)(!=|=)(.*)$/s) ?? [];
    return key ? [{ key: key.replace(/%(3D|21|25)/g, decodeURIComponent), operator, value }] : [];
  });
  return { q, table, from, to, tz, filters, columns: given.getAll("column") } as Search;
}

export function toLink(search: Search): string {
  const pairs = TEXTS.filter((name) => search[name]).map((name) => [name, search[name]]);
  for (const { key, operator, value } of search.filters) {
    const name = key.replace(/[=%]/g, encodeURIComponent).replaceAll("!", "%21");
    pairs.push(["filter", name + operator + value]);
  }
  return `?${new URLSearchParams([...pairs, ...search.columns.map((name) => ["column", name])])}`;
}

export function toQuestion(search: Search): Question {
  return {
    text: search.q,
    table: search.table || null,
    earliest: search.from || null,
    latest: search.to || null,
    zone: search.tz || LOCAL_ZONE,
    filters: search.filters,
  };
}

export function useSearch(): [
  Search,
  (change: Partial<Search> | string, quietly?: boolean) => void,
] {
  const [search, setSearch] = useState(() => fromLink(location.search));
  const [go] = useState(() => (change: Partial<Search> | string, quietly = false) => {
    const now = fromLink(location.search);
    const next = typeof change === "string" ? fromLink(change) : { ...now, ...change };
    const isSame = toLink(next) === toLink(now);
    history[quietly || isSame ? "replaceState" : "pushState"](null, "", toLink(next));
    setSearch(next);
  });
  useEffect(() => {
    const read = () => setSearch(fromLink(location.search));
    addEventListener("popstate", read);
    return () => removeEventListener("popstate", read);
  }, []);
  return [search, go];
}

/** A value that this browser keeps. */
export function useKept<T>(name: string, usual: T): [T, (change: (old: T) => T) => void] {
  const read = (): T => JSON.parse(localStorage.getItem(`opsql.${name}`) ?? "null") ?? usual;
  const [value, setValue] = useState(read);
  const change = (next: (old: T) => T) => {
    localStorage.setItem(`opsql.${name}`, JSON.stringify(next(read())));
    setValue(read());
  };
  return [value, change];
}

export interface Loaded<T> {
  value?: T;
  error?: Error;
  seconds?: number;
}

/** Loads again whenever `key` changes, and gives up the load before. A null key loads nothing. */
export function useLoaded<T>(key: unknown, load: (signal: AbortSignal) => Promise<T>): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key?: unknown }>({});
  useEffect(() => {
    if (key === null) return;
    const [control, started] = [new AbortController(), performance.now()];
    const keep = (found: Loaded<T>) => {
      const seconds = (performance.now() - started) / 1000;
      if (!control.signal.aborted) setState({ ...found, seconds, key });
    };
    load(control.signal).then(
      (value) => keep({ value }),
      (error) => keep({ error }),
    );
    return () => control.abort();
  }, [key]);
  return state.key === key ? state : {};
}
