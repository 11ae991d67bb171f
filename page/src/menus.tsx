import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call, get, type Question } from "./api";
import { Notice } from "./notices";
import { type Search, toLink, useKept } from "./state";
import { LOCAL_ZONE, PRESETS, rangeName } from "./times";

export type Go = (change: Partial<Search> | string) => void;

function Menu(props: {
  label: string;
  title: string;
  children: (close: () => void) => ComponentChildren;
}) {
  const [isOpen, setOpen] = useState(false);
  const menu = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const control = new AbortController();
    const away = (event: Event) => menu.current?.contains(event.target as Node) || setOpen(false);
    addEventListener("pointerdown", away, control);
    addEventListener("focusin", away, control);
    addEventListener("keydown", (event) => event.key === "Escape" && setOpen(false), control);
    return () => control.abort();
  }, []);
  return (
    <div class="menu" ref={menu}>
      <button
        type="button"
        title={props.title}
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        {props.label}
      </button>
      {isOpen && <div class="sheet">{props.children(() => setOpen(false))}</div>}
    </div>
  );
}

function Choice(props: { onClick: () => void; children: ComponentChildren }) {
  return <button type="button" class="choice" {...props} />;
}

function valuesOf(event: SubmitEvent) {
  event.preventDefault();
  return Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Record<
    string,
    string
  >;
}

function Catalog(props: { name: string; typed: string; onPick: (table: string) => void }) {
  const [found, setFound] = useState<string[] | Error>();
  useEffect(() => {
    get<string[]>(`tables?catalog=${encodeURIComponent(props.name)}`).then(setFound, setFound);
  }, [props.name]);
  const tables = Array.isArray(found) ? found.filter((name) => name.includes(props.typed)) : [];
  return (
    <>
      <h3>{props.name}</h3>
      {found instanceof Error && <Notice error={found} />}
      {!(found instanceof Error) && !tables.length && <p class="faint">{found ? "None." : "…"}</p>}
      {tables.slice(0, 300).map((table) => (
        <Choice key={table} onClick={() => props.onPick(table)}>
          {table.replaceAll("`", "")}
        </Choice>
      ))}
    </>
  );
}

export function TablePicker({
  search,
  catalogs,
  go,
}: {
  search: Search;
  catalogs: string[];
  go: Go;
}) {
  const [typed, setTyped] = useState("");
  const named = search.q.match(/^\s*(?:source|index)\s*=\s*(\S+)\s*/i);
  const label = (named?.[1] ?? search.table).replaceAll("`", "") || "Table";
  return (
    <Menu label={label} title="Table">
      {(close) => {
        const pick = (table: string) => {
          close();
          go({ table, q: search.q.slice(named?.[0].length), filters: [], columns: [] });
        };
        return (
          <form onSubmit={(event) => valuesOf(event).table && pick(typed)}>
            <input
              name="table"
              aria-label="Find a table"
              placeholder="A name, or a pattern such as app-*"
              value={typed}
              onInput={(event) => setTyped(event.currentTarget.value)}
            />
            {catalogs.map((name) => (
              <Catalog key={name} name={name} typed={typed} onPick={pick} />
            ))}
          </form>
        );
      }}
    </Menu>
  );
}

export function TimePicker({ search, go }: { search: Search; go: Go }) {
  const zone = search.tz || LOCAL_ZONE;
  const zones = new Set([zone, "UTC", LOCAL_ZONE, ...Intl.supportedValuesOf("timeZone")]);
  return (
    <Menu label={rangeName(search.from, search.to, zone)} title="Time range">
      {(close) => {
        const pick = (change: Partial<Search>) => {
          close();
          go(change);
        };
        return (
          <div class="times">
            <div>
              {PRESETS.map(([name, from, to]) => (
                <Choice key={name} onClick={() => pick({ from, to })}>
                  {name}
                </Choice>
              ))}
            </div>
            <form onSubmit={(event) => pick(valuesOf(event))}>
              <label>
                From
                <input
                  name="from"
                  defaultValue={search.from}
                  placeholder="-2h or 2024-03-01 09:00"
                />
              </label>
              <label>
                To
                <input name="to" defaultValue={search.to} placeholder="now" />
              </label>
              <label>
                Time zone
                <select name="tz">
                  {[...zones].map((name) => (
                    <option key={name}>{name}</option>
                  ))}
                </select>
              </label>
              <button type="submit" class="primary">
                Apply
              </button>
            </form>
          </div>
        );
      }}
    </Menu>
  );
}

function described(link: string): string {
  const given = new URLSearchParams(link);
  return [given.get("table"), given.get("q"), ...given.getAll("filter")]
    .filter(Boolean)
    .join(" · ");
}

export function Library({ search, history, go }: { search: Search; history: string[]; go: Go }) {
  const [saved, changeSaved] = useKept<[string, string][]>("saved", []);
  const without = (name: string) => (old: [string, string][]) => old.filter(([n]) => n !== name);
  const save = (event: SubmitEvent) => {
    const { name = "" } = valuesOf(event);
    changeSaved((old) => [...without(name)(old), [name, toLink(search)]]);
  };
  return (
    <Menu label="Saved" title="Saved searches and history">
      {(close) => {
        const open = (link: string) => () => {
          close();
          go(link);
        };
        return (
          <>
            <form class="beside" onSubmit={save}>
              <input name="name" aria-label="Name" placeholder="A name for this search" required />
              <button type="submit">Save</button>
            </form>
            {saved.map(([name, link]) => (
              <div class="beside" key={name}>
                <Choice onClick={open(link)}>{name}</Choice>
                <button
                  type="button"
                  aria-label={`Delete ${name}`}
                  onClick={() => changeSaved(without(name))}
                >
                  ×
                </button>
              </div>
            ))}
            <h3>History</h3>
            {history.map((link) => (
              <Choice key={link} onClick={open(link)}>
                <code>{described(link)}</code>
              </Choice>
            ))}
          </>
        );
      }}
    </Menu>
  );
}

export function Export({ question }: { question: Question }) {
  const [state, setState] = useState<"busy" | Error>();
  const download = async (form: string) => {
    setState("busy");
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await (await call(`export/${form}`, question)).blob());
    link.download = `opsql.${form}`;
    link.click();
    URL.revokeObjectURL(link.href);
    setState(undefined);
  };
  return (
    <Menu label={state === "busy" ? "Exporting…" : "Export"} title="Export the whole answer">
      {(close) => (
        <>
          <Choice onClick={() => download("csv").then(close, setState)}>CSV</Choice>
          <Choice onClick={() => download("jsonl").then(close, setState)}>JSON Lines</Choice>
          {state instanceof Error && <Notice error={state} />}
        </>
      )}
    </Menu>
  );
}
