import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { explore, type Filter, get, hasToken, Refusal, setToken, takeTokenFromLink } from "./api";
import { Editor } from "./editor";
import { onKey } from "./keys";
import { Export, Library, TablePicker, TimePicker } from "./menus";
import { NoData, Notice, SignIn } from "./notices";
import { Results } from "./results";
import { toLink, toQuestion, useKept, useLoaded, useSearch } from "./state";

const HISTORY_LENGTH = 30;

function useTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const [theme, change] = useKept("theme", usual);
  // At once, since charts read their colours while they are drawn.
  document.documentElement.dataset.theme = theme;
  return [theme, () => change(() => (theme === "dark" ? "light" : "dark"))] as const;
}

export function App() {
  const [search, go] = useSearch();
  const [round, setRound] = useState(0);
  const [signIns, setSignIns] = useState(0);
  const [isLive, setLive] = useState(false);
  const [theme, switchTheme] = useTheme();
  const [history, changeHistory] = useKept<string[]>("history", []);
  const latest = useRef(search);
  latest.current = search;

  const again = () => setRound((number) => number + 1);
  const signedIn = () => setSignIns((number) => number + 1);
  const isBlank = !search.q.trim() && !search.table;
  const names = useLoaded(`${signIns} ${isBlank && round}`, async (signal) => ({
    catalogs: await get<string[]>("catalogs", undefined, signal),
    first: (await get<string[]>("tables", undefined, signal)).find((name) => name[0] !== "_"),
  }));
  const key = JSON.stringify([toQuestion(search), round, signIns]);
  const question = useMemo(() => toQuestion(search), [key]);
  const answer = useLoaded(isBlank ? null : key, (signal) => explore("answer", question, signal));

  const actions = useMemo(
    () => ({
      filter(filter: Filter) {
        const others = latest.current.filters.filter(
          ({ key, value }) => key !== filter.key || value !== filter.value,
        );
        go({ filters: [...others, filter] });
      },
      toggleColumn(name: string) {
        const { columns } = latest.current;
        go({
          columns: columns.includes(name) ? columns.filter((c) => c !== name) : [...columns, name],
        });
      },
    }),
    [go],
  );

  useLayoutEffect(() => {
    const first = names.value?.first;
    if (
      first &&
      !search.table &&
      !/\b(source|index)\s*=|^\s*(select|with|show|describe)\b/i.test(search.q)
    ) {
      go({ table: first }, true);
    }
  }, [names.value, search, go]);

  useEffect(() => {
    const link = toLink(search);
    document.title = `${search.q || search.table || "Search"} · opsql`;
    if (answer.value && search.q) {
      changeHistory((old) =>
        [link, ...old.filter((other) => other !== link)].slice(0, HISTORY_LENGTH),
      );
    }
  }, [answer.value]);

  useEffect(() => {
    const control = new AbortController();
    addEventListener("keydown", onKey, control);
    addEventListener("hashchange", () => takeTokenFromLink() && setSignIns((n) => n + 1), control);
    return () => control.abort();
  }, []);

  const error = answer.error ?? (isBlank ? names.error : undefined);
  const refusal = error instanceof Refusal ? error : undefined;
  if (refusal?.status === 401) {
    const reason = hasToken() ? "That token is not valid, or was revoked." : undefined;
    return <SignIn reason={reason} onDone={signedIn} />;
  }
  const canFollow = answer.value !== undefined && "events" in answer.value;
  const iso = (ms: number) => new Date(ms).toISOString();
  return (
    <>
      <header class="top-bar">
        <h1>opsql</h1>
        <TablePicker search={search} catalogs={names.value?.catalogs ?? []} go={go} />
        <TimePicker search={search} go={go} />
        <button
          type="button"
          class="live"
          aria-pressed={isLive}
          disabled={!canFollow && !isLive}
          onClick={() => {
            if (!isLive) again();
            setLive(!isLive);
          }}
        >
          Live
        </button>
        <span class="spacer" />
        <Library search={search} history={history} go={go} />
        <Export question={question} />
        <button type="button" onClick={switchTheme}>
          {theme === "dark" ? "Light" : "Dark"}
        </button>
        {hasToken() && (
          <button
            type="button"
            onClick={() => {
              setToken(null);
              signedIn();
            }}
          >
            Sign out
          </button>
        )}
      </header>
      <Editor
        text={search.q}
        table={search.table}
        mistake={refusal?.about}
        onRun={(q) => {
          go({ q });
          again();
        }}
      />
      <div class="filters">
        {search.filters.map((filter) => (
          <button
            type="button"
            key={JSON.stringify(filter)}
            class={filter.operator === "=" ? "" : "against"}
            title="Remove this filter"
            onClick={() => go({ filters: search.filters.filter((other) => other !== filter) })}
          >
            {filter.key} {filter.operator === "=" ? "=" : "≠"} {filter.value.slice(0, 80)} ×
          </button>
        ))}
      </div>
      <Notice error={error} onRetry={again} />
      {isBlank && names.value && !names.value.first && <NoData />}
      {!isBlank && !answer.value && !error && <progress aria-label="Searching" />}
      {answer.value && (
        <Results
          key={key}
          {...{ question, theme, actions, isLive }}
          answer={answer.value}
          seconds={answer.seconds ?? 0}
          zone={question.zone}
          columns={search.columns}
          onZoom={(from, to) => go({ from: iso(from), to: iso(to) })}
          onWiden={search.from || search.to ? () => go({ from: "", to: "" }) : undefined}
        />
      )}
    </>
  );
}
