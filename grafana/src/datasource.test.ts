// Grafana's own two services are stood in for. The frames come from a real server, by the backend.
import { readFileSync } from "node:fs";
import {
  type DataFrameJSON,
  type DataQueryRequest,
  type DataSourceInstanceSettings,
  dataFrameFromJSON,
  getDefaultTimeRange,
  isTimeSeriesFrame,
  LogRowContextQueryDirection,
  type LogRowModel,
  SupplementaryQueryType,
} from "@grafana/data";
import { type BackendSrv, setBackendSrv, setTemplateSrv, type TemplateSrv } from "@grafana/runtime";
import { lastValueFrom, of } from "rxjs";
import { beforeEach, expect, test } from "vitest";
import { DataSource } from "./datasource";
import { plugin } from "./module";
import type { Options, Query } from "./types";

const answers: Record<string, DataFrameJSON[]> = JSON.parse(
  readFileSync(process.env.OPSQL_FRAMES as string, "utf8"),
);
const frames = Object.values(answers).flat().map(dataFrameFromJSON);
const source = new DataSource({ uid: "u", type: "opsql" } as DataSourceInstanceSettings<Options>);
const request = (query: Partial<Query>, more = {}) =>
  ({
    targets: [{ refId: "A", text: "source=app", ...query }],
    range: getDefaultTimeRange(),
    ...more,
  }) as DataQueryRequest<Query>;

let sent: Query[];

beforeEach(() => {
  setBackendSrv({
    fetch({ data }: { data: { queries: Query[] } }) {
      sent = data.queries;
      const frames = Object.entries(answers).find(([text]) => text.endsWith("by host"))?.[1];
      return of({ status: 200, data: { results: { A: { frames } } } });
    },
  } as unknown as BackendSrv);
  setTemplateSrv({
    replace: (text: string, _: unknown, format: (value: unknown) => string) =>
      text.includes("host") ? format(["it's", "b"]) : text,
  } as TemplateSrv);
});

test("the plugin has its editors", () => {
  expect(Object.keys(plugin.components).sort()).toEqual(["ConfigEditor", "QueryEditor"]);
});

test("the sample dashboard's frames follow the contract", () => {
  const of = (type: string) => frames.filter((frame) => frame.meta?.type === type);
  expect(of("timeseries-multi").length).toBeGreaterThan(2);
  expect(of("timeseries-multi").every(isTimeSeriesFrame)).toBe(true);
  const [logs] = of("log-lines");
  expect(logs?.fields.map(({ name, type }) => `${name} ${type}`)).toEqual([
    ...["timestamp time", "body string", "severity string", "id string", "labels other"],
  ]);
  expect(logs?.fields[0]?.nanos?.some(Boolean)).toBe(true);
  expect(new Set(logs?.fields[3]?.values).size).toBe(logs?.length);
  expect(logs?.fields[4]?.values[0].host).toMatch(/^web-[15]$/);
});

test("variables, filters and the zone travel beside the text", async () => {
  const text = "host IN ($host) $__interval $unknown";
  const query = source.modifyQuery(
    { refId: "A", text },
    {
      type: "ADD_FILTER_OUT",
      options: { key: "a", value: "1" },
    },
  );
  const filters = [{ key: "b", operator: "=~", value: "x", condition: "" }];
  await lastValueFrom(source.query(request(query, { filters, timezone: "utc" })));
  expect(sent[0]).toMatchObject({ text, zone: "UTC" });
  expect(sent[0]?.variables).toEqual({ host: ["it's", "b"] });
  expect(sent[0]?.filters).toEqual([
    { key: "a", operator: "!=", value: "1" },
    { key: "b", operator: "=~", value: "x" },
  ]);
});

test("only logs have a volume", () => {
  const volume = (query: Partial<Query>) =>
    source.getSupplementaryRequest(SupplementaryQueryType.LogsVolume, request(query))?.targets;
  expect(volume({})).toMatchObject([{ queryType: "volume", text: "source=app" }]);
  expect(volume({ queryType: "table" })).toBeUndefined();
});

test("context is asked for by the row's place", async () => {
  const dataFrame = frames.find((frame) => frame.meta?.type === "log-lines");
  const options = { direction: LogRowContextQueryDirection.Forward, limit: 5 };
  const row = { dataFrame, rowIndex: 1 } as LogRowModel;
  await source.getLogRowContext(row, options, { refId: "A", text: "source=app" });
  expect(sent[0]).toMatchObject({ queryType: "after", limit: 5 });
  expect(sent[0]?.place?.time_ns.slice(0, -6)).toBe(String(dataFrame?.fields[0]?.values[1]));
});

test("ad-hoc filters get their choices from the dashboard's table", async () => {
  const queries = [{ refId: "A", text: "source=access | top host" }];
  const values = await source.getTagValues({ key: "host", filters: [], queries });
  expect(sent[0]).toMatchObject({ queryType: "values", text: "source=access", fields: ["host"] });
  expect(values.length).toBeGreaterThan(0);
});
