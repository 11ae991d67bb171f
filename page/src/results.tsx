import { useMemo, useState } from "preact/hooks";
import { explore, type LogEvent, type Page, type Question, type Summary } from "./api";
import { Histogram, type Surroundings } from "./charts";
import type { Actions } from "./events";
import { NoMatch, Notice } from "./notices";
import { Context, Patterns, Plan } from "./panels";
import { Sidebar } from "./sidebar";
import { useLoaded } from "./state";
import { Stream } from "./stream";
import { SummaryView } from "./summary";
import { counted } from "./times";

interface Props extends Surroundings {
  question: Question;
  answer: Page | Summary;
  seconds: number;
  columns: string[];
  isLive: boolean;
  actions: Omit<Actions, "showContext">;
  onWiden?: () => void;
}

export function Results(props: Props) {
  const { answer, columns, zone, theme, onZoom } = props;
  const [tab, setTab] = useState(0);
  const [context, showContext] = useState<LogEvent>();
  const page = "events" in answer ? answer : undefined;
  // "The last hour" was settled by the first page, and must not move under the later ones.
  const question = useMemo(() => {
    const [earliest, latest] = page?.period ?? [props.question.earliest, props.question.latest];
    return { ...props.question, earliest, latest };
  }, [props.question, page]);
  const look = useMemo(
    () => ({ zone, columns, actions: { ...props.actions, showContext } }),
    [zone, columns, props.actions],
  );
  const hasEvents = Boolean(page?.events.length);
  const volume = useLoaded(hasEvents ? question : null, (signal) =>
    explore("volume", question, signal),
  );
  const total = volume.value?.bars.reduce((sum, bar) => sum + bar[2], 0);
  const rows = "table" in answer ? counted(answer.table.rows.length, "row") : undefined;
  const found = rows ?? (total === undefined && hasEvents ? "" : counted(total ?? 0, "event"));
  const took = `· ${Math.ceil(props.seconds * 1000)} ms`;
  const tabs = page ? ["Events", "Patterns", "SQL and sources"] : ["Answer", "SQL and sources"];
  return (
    <div class="results">
      {page && hasEvents && (
        <Sidebar question={question} fields={page.fields} look={look} total={total} />
      )}
      <main>
        <Notice warnings={answer.warnings} error={volume.error} />
        {hasEvents && !volume.error && (
          <div class="volume">
            {volume.value && <Histogram volume={volume.value} {...{ zone, theme, onZoom }} />}
          </div>
        )}
        <nav>
          {tabs.map((name, place) => (
            <button
              type="button"
              key={name}
              aria-pressed={place === tab}
              onClick={() => setTab(place)}
            >
              {name}
            </button>
          ))}
          <output>{found && `${found} ${props.isLive ? "before going live" : took}`}</output>
        </nav>
        <div hidden={tab !== 0}>
          {page && <Stream question={question} first={page} look={look} isLive={props.isLive} />}
          {page && !hasEvents && !props.isLive && <NoMatch onWiden={props.onWiden} />}
          {"table" in answer && (
            <SummaryView summary={answer} actions={look.actions} {...{ zone, theme, onZoom }} />
          )}
        </div>
        {tabs[tab] === "Patterns" && <Patterns question={question} />}
        {tab === tabs.length - 1 && <Plan question={question} />}
      </main>
      {context && (
        <Context
          question={question}
          event={context}
          look={look}
          onClose={() => showContext(undefined)}
        />
      )}
    </div>
  );
}
