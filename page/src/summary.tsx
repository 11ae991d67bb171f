import { useState } from "preact/hooks";
import type { Rows, Summary } from "./api";
import { Lines, type Surroundings } from "./charts";
import { type Actions, FilterButtons } from "./events";

const ROWS_AT_ONCE = 500;
const MOST_BARS = 30;

export function Table(props: { table: Rows; keys?: string[]; actions?: Actions }) {
  const { table, keys = [], actions } = props;
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const kindOf = (place: number) => (table.columns[place]?.is_number ? "number" : undefined);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {table.columns.map(({ name }, place) => (
              <th key={place} class={kindOf(place)}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {table.rows.slice(0, most).map((row, number) => (
            <tr key={number}>
              {table.columns.map(({ name }, place) => (
                <td key={place} class={kindOf(place)}>
                  {row[place] ?? <span class="faint">null</span>}
                  {actions && row[place] != null && keys.includes(name) && (
                    <FilterButtons name={name} value={row[place]} actions={actions} />
                  )}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {table.rows.length > most && (
        <button type="button" onClick={() => setMost(most * 4)}>
          Show more rows
        </button>
      )}
    </div>
  );
}

function Bars({ table, keys }: { table: Rows; keys: string[] }) {
  const isMeasure = table.columns.map(({ name, is_number }) => is_number && !keys.includes(name));
  const measure = isMeasure.indexOf(true);
  const [only] = table.rows;
  if (measure < 0 || !only) return null;
  if (!isMeasure.includes(false)) {
    return table.rows.length > 1 ? null : (
      <div class="figures">
        {table.columns.map(({ name }, place) => (
          <p key={place}>
            <strong>{only[place] ? Number(only[place]).toLocaleString("en") : "null"}</strong>
            {name}
          </p>
        ))}
      </div>
    );
  }
  const rows = table.rows.slice(0, MOST_BARS);
  const greatest = Math.max(...rows.map((row) => Number(row[measure])));
  if (!(greatest > 0) || rows.some((row) => Number(row[measure]) < 0)) return null;
  return (
    <div class="bars" role="img" aria-label={`${table.columns[measure]?.name} for each row`}>
      {rows.map((row, number) => (
        <div key={number} style={{ "--share": `${(100 * Number(row[measure])) / greatest}%` }}>
          <span>
            {row.flatMap((cell, place) => (isMeasure[place] ? [] : (cell ?? "null"))).join(" ")}
          </span>
          <i />
          <span class="number">{Number(row[measure]).toLocaleString("en")}</span>
        </div>
      ))}
    </div>
  );
}

export function SummaryView(props: Surroundings & { summary: Summary; actions: Actions }) {
  const { summary, actions, ...surroundings } = props;
  const { table, series, keys } = summary;
  return (
    <>
      {series.length ? (
        <Lines series={series} {...surroundings} />
      ) : (
        <Bars table={table} keys={keys} />
      )}
      <Table table={table} keys={series.length ? [] : keys} actions={actions} />
    </>
  );
}
