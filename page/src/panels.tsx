import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { explore, type LogEvent, type Question } from "./api";
import { Heading, type Look, Stretch } from "./events";
import { Notice } from "./notices";
import { useLoaded } from "./state";
import { Table } from "./summary";

export function Patterns({ question }: { question: Question }) {
  const { value, error } = useLoaded(question, (signal) => explore("patterns", question, signal));
  if (!value) return error ? <Notice error={error} /> : <p class="gap">Finding patterns…</p>;
  const columns = [
    { name: "count", is_number: true },
    { name: "pattern", is_number: false },
  ];
  const rows = value.patterns.map(({ count, pattern }) => [count.toLocaleString("en"), pattern]);
  return (
    <>
      <p class="faint">Among up to {value.of.toLocaleString("en")} of the newest events.</p>
      <Table table={{ columns, rows }} />
    </>
  );
}

export function Plan({ question }: { question: Question }) {
  const { value, error } = useLoaded(question, (signal) => explore("plan", question, signal));
  if (!value) return error ? <Notice error={error} /> : <p class="gap">Timing each source…</p>;
  return <pre class="plan">{value.plan}</pre>;
}

export function Context(props: {
  question: Question;
  event: LogEvent;
  look: Look;
  onClose: () => void;
}) {
  const { question, event } = props;
  const [limit, setLimit] = useState(25);
  const dialog = useRef<HTMLDialogElement>(null);
  const look = useMemo(() => ({ ...props.look, actions: undefined }), [props.look]);
  const { value, error } = useLoaded(limit, (signal) =>
    explore("context", { ...question, place: event.place, limit }, signal),
  );
  useEffect(() => dialog.current?.showModal(), []);
  useEffect(() => {
    if (value) dialog.current?.querySelector(".chosen")?.scrollIntoView({ block: "center" });
  }, [value]);
  return (
    <dialog ref={dialog} onClose={props.onClose} aria-label="Context">
      <header>
        <h2>Surrounding events, unfiltered</h2>
        <button type="button" disabled={limit > 1000} onClick={() => setLimit(limit * 4)}>
          Show more
        </button>
        <button type="button" onClick={() => dialog.current?.close()}>
          Close
        </button>
      </header>
      <div class="events">
        <Notice error={error} />
        <Heading look={look} />
        {value && <Stretch events={value.events} look={look} chosen={event} />}
      </div>
    </dialog>
  );
}
