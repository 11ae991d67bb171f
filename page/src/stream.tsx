import { useEffect, useRef, useState } from "preact/hooks";
import { explore, type LogEvent, type Page, type Question, tail } from "./api";
import { Heading, type Look, Stretch } from "./events";
import { Notice } from "./notices";

const MOST_LIVE_EVENTS = 5000;
const STRETCH_LENGTH = 50;

interface Piece {
  key: number;
  events: LogEvent[];
  skipped?: boolean;
}

let lastKey = 0;

function cut(events: LogEvent[]): Piece[] {
  return Array.from({ length: Math.ceil(events.length / STRETCH_LENGTH) }, (_, place) => ({
    key: ++lastKey,
    events: events.slice(place * STRETCH_LENGTH, (place + 1) * STRETCH_LENGTH),
  }));
}

function useOlder(question: Question, first: Page) {
  const [state, setState] = useState(() => ({ pieces: cut(first.events), page: first }));
  const [error, setError] = useState<Error>();
  const end = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    const place = state.page.events.at(-1)?.place;
    if (!state.page.has_more || !end.current || error) return;
    const control = new AbortController();
    const load = async () => {
      watcher.disconnect();
      const page = (await explore("answer", { ...question, place }, control.signal)) as Page;
      setState({ pieces: [...state.pieces, ...cut(page.events)], page });
    };
    const watcher = new IntersectionObserver(
      ([seen]) =>
        seen?.isIntersecting && load().catch((e) => control.signal.aborted || setError(e)),
      { root: end.current.closest("main"), rootMargin: "1500px" },
    );
    watcher.observe(end.current);
    return () => {
      watcher.disconnect();
      control.abort();
    };
  }, [state, question, error]);
  return { ...state, error, end, retry: () => setError(undefined) };
}

function useArrivals(question: Question, isLive: boolean) {
  const [pieces, setPieces] = useState<Piece[]>([]);
  const [error, setError] = useState<Error>();
  useEffect(() => {
    if (!isLive) return;
    const control = new AbortController();
    const follow = async () => {
      setError(undefined);
      for await (const { events, skipped } of tail(question, control.signal)) {
        if (events.length)
          setPieces((old) => newest([{ key: ++lastKey, events, skipped }, ...old]));
      }
    };
    follow().catch((failure) => control.signal.aborted || setError(failure));
    return () => control.abort();
  }, [question, isLive]);
  return { pieces, error };
}

function newest(pieces: Piece[]): Piece[] {
  let count = 0;
  const kept = pieces.filter(({ events }) => {
    count += events.length;
    return count <= MOST_LIVE_EVENTS;
  });
  const last = kept.at(-1);
  return last && kept.length < pieces.length ? kept.with(-1, { ...last, skipped: true }) : kept;
}

export function Stream(props: { question: Question; first: Page; look: Look; isLive: boolean }) {
  const older = useOlder(props.question, props.first);
  const arrivals = useArrivals(props.question, props.isLive);
  const pieces = [...arrivals.pieces, ...older.pieces];
  const ending = older.page.has_more ? "Loading older events…" : "No older events in this range.";
  return (
    <section class="events" aria-label="Events">
      <Notice error={arrivals.error} />
      {pieces.length > 0 && <Heading look={props.look} />}
      {pieces.map(({ key, events, skipped }) => (
        <div key={key}>
          <Stretch events={events} look={props.look} />
          {skipped && <p class="gap">Live tail skipped events here. Search again to see them.</p>}
        </div>
      ))}
      {older.page !== props.first && <Notice warnings={older.page.warnings} />}
      <Notice error={older.error} onRetry={older.retry} />
      <p class="gap" ref={older.end} hidden={!pieces.length || Boolean(older.error)}>
        {ending}
      </p>
    </section>
  );
}
