import { memo } from "preact/compat";
import { useState } from "preact/hooks";
import type { Filter, LogEvent } from "./api";
import { eventTime } from "./times";

export interface Actions {
  filter: (filter: Filter) => void;
  toggleColumn: (name: string) => void;
  showContext: (event: LogEvent) => void;
}

export interface Look {
  zone: string;
  columns: string[];
  actions?: Actions;
}

const LONGEST_PREVIEW = 600;
const TIME_FIELDS = ["@timestamp", "timestamp", "time", "ts"];

const own = <T,>(record: Record<string, T>, name: string) =>
  Object.hasOwn(record, name) ? record[name] : undefined;

function Value({ event, name, most }: { event: LogEvent; name: string; most?: number }) {
  const pieces = own(event.marked, name) ?? [own(event.fields, name) ?? ""];
  const shown = pieces.slice(0, most).map((piece) => piece.slice(0, most));
  return <>{shown.map((piece, place) => (place % 2 ? <mark key={place}>{piece}</mark> : piece))}</>;
}

export function FilterButtons(props: { name: string; value: string; actions: Actions }) {
  const { name: key, value } = props;
  return (
    <span class="tools">
      {(["=", "!="] as const).map((operator) => {
        const title = `Filter ${operator === "=" ? "for" : "out"} ${key} ${value.slice(0, 60)}`;
        const add = () => props.actions.filter({ key, operator, value });
        return (
          <button type="button" key={operator} title={title} aria-label={title} onClick={add}>
            {operator === "=" ? "+" : "−"}
          </button>
        );
      })}
    </span>
  );
}

export function ColumnButton({ name, look }: { name: string; look: Look }) {
  const title = `Show ${name} as a column`;
  return (
    <button
      type="button"
      class="tool"
      title={title}
      aria-label={title}
      aria-pressed={look.columns.includes(name)}
      onClick={() => look.actions?.toggleColumn(name)}
    >
      ▥
    </button>
  );
}

function Details({ event, look }: { event: LogEvent; look: Look }) {
  const { actions } = look;
  return (
    <div class="details">
      {actions && event.place.time_ns && (
        <button type="button" onClick={() => actions.showContext(event)}>
          Show context
        </button>
      )}
      <dl>
        {Object.entries(event.fields).map(([name, value]) => (
          <div key={name}>
            <dt>
              {actions && <FilterButtons name={name} value={value} actions={actions} />}
              {actions && <ColumnButton name={name} look={look} />}
              <span class="name">{name}</span>
            </dt>
            <dd>
              <Value event={event} name={name} />
            </dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

function Row({ event, look, isChosen }: { event: LogEvent; look: Look; isChosen: boolean }) {
  const [isOpen, setOpen] = useState(false);
  const { message_field: message } = event;
  const others = Object.keys(event.fields).filter(
    (name) => name !== message && !TIME_FIELDS.includes(name) && !look.columns.includes(name),
  );
  // With columns chosen, other fields appear only where they matched, or there is no message.
  const shown = others.filter(
    (name) => own(event.marked, name) || !look.columns.length || !message,
  );
  return (
    <div class={`event ${event.level}${isChosen ? " chosen" : ""}`}>
      <button
        type="button"
        class="line"
        aria-expanded={isOpen}
        onClick={() => getSelection()?.isCollapsed !== false && setOpen(!isOpen)}
      >
        <time>{eventTime(event.place.time_ns, look.zone)}</time>
        {look.columns.map((name) => (
          <span class="cell" key={name}>
            <Value event={event} name={name} most={LONGEST_PREVIEW} />
          </span>
        ))}
        <span class="text">
          {message && <Value event={event} name={message} most={LONGEST_PREVIEW} />}
          {shown.slice(0, 20).map((name) => (
            <span class={message ? "pair faint" : "pair"} key={name}>
              {name}=<Value event={event} name={name} most={LONGEST_PREVIEW} />
            </span>
          ))}
        </span>
      </button>
      {isOpen && <Details event={event} look={look} />}
    </div>
  );
}

/** Drawn once, and laid out only while it is on the screen, which keeps a long list smooth. */
export const Stretch = memo((props: { events: LogEvent[]; look: Look; chosen?: LogEvent }) => {
  const chosen = JSON.stringify(props.chosen?.place);
  return (
    <div class="stretch" style={{ containIntrinsicHeight: `auto ${props.events.length * 24}px` }}>
      {props.events.map((event, place) => (
        <Row
          key={place}
          event={event}
          look={props.look}
          isChosen={chosen !== undefined && JSON.stringify(event.place) === chosen}
        />
      ))}
    </div>
  );
});

export function Heading({ look }: { look: Look }) {
  return (
    <div class="line heading">
      <time>Time ({look.zone})</time>
      {look.columns.map((name) => (
        <span class="cell" key={name}>
          <ColumnButton name={name} look={look} /> {name}
        </span>
      ))}
      <span class="text">Event</span>
    </div>
  );
}
