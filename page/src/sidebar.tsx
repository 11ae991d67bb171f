import { useState } from "preact/hooks";
import { explore, type Facet, type Question } from "./api";
import { ColumnButton, FilterButtons, type Look } from "./events";
import { Notice } from "./notices";
import { useLoaded } from "./state";

const OPEN_AT_FIRST = 4;
const MOST_LISTED = 200;

interface Props {
  question: Question;
  look: Look;
  total?: number;
}

function Field(props: Props & { name: string; known: Facet[]; opensItself: boolean }) {
  const { name, known, question, look, total } = props;
  const [chosen, setChosen] = useState<boolean>();
  const isOpen = chosen ?? props.opensItself;
  const own = useLoaded(isOpen && !known.length ? question : null, (signal) =>
    explore("facets", { ...question, fields: [name] }, signal),
  );
  const values = known.length ? known : own.value?.facets;
  return (
    <li>
      <div class="field">
        <button
          type="button"
          aria-expanded={isOpen}
          title={name}
          onClick={() => setChosen(!isOpen)}
        >
          {name}
        </button>
        <ColumnButton name={name} look={look} />
      </div>
      {isOpen && <Notice error={own.error} />}
      {isOpen && !values?.length && !own.error && (
        <p class="faint">{values ? "No values." : "Counting…"}</p>
      )}
      {isOpen &&
        values?.map(({ value, count }) => (
          <div
            class="top"
            key={value}
            style={{ "--share": `${(100 * count) / (total || count)}%` }}
          >
            <span title={value}>{value || "(empty)"}</span>
            <span class="faint">{count.toLocaleString("en")}</span>
            {look.actions && <FilterButtons name={name} value={value} actions={look.actions} />}
          </div>
        ))}
    </li>
  );
}

export function Sidebar(props: Props & { fields: string[] }) {
  const { question, total } = props;
  const [typed, setTyped] = useState("");
  // Only once the histogram is there, which would otherwise wait behind this.
  const facets = useLoaded(total ? question : null, (signal) =>
    explore("facets", question, signal),
  );
  const known = Map.groupBy(facets.value?.facets ?? [], ({ field }) => field);
  const varied = props.fields.filter(
    (name) => name !== "message" && (known.get(name)?.length ?? 0) > 1,
  );
  const fitting = props.fields.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
  return (
    <aside aria-label="Fields">
      <input
        type="search"
        placeholder="Find a field"
        aria-label="Find a field"
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
      <ul>
        {fitting.slice(0, MOST_LISTED).map((name) => (
          <Field
            {...props}
            key={name}
            name={name}
            known={known.get(name) ?? []}
            opensItself={varied.slice(0, OPEN_AT_FIRST).includes(name)}
          />
        ))}
      </ul>
      {fitting.length > MOST_LISTED && <p class="faint">and {fitting.length - MOST_LISTED} more</p>}
    </aside>
  );
}
