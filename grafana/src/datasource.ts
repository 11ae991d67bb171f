import {
  type AdHocVariableFilter,
  CustomVariableSupport,
  type DataQueryRequest,
  type DataSourceGetTagKeysOptions,
  type DataSourceGetTagValuesOptions,
  type DataSourceInstanceSettings,
  type DataSourceWithLogsContextSupport,
  type DataSourceWithQueryModificationSupport,
  type DataSourceWithSupplementaryQueriesSupport,
  getDefaultTimeRange,
  type LogRowContextOptions,
  LogRowContextQueryDirection,
  type LogRowModel,
  type QueryFixAction,
  type ScopedVars,
  type SupplementaryQueryOptions,
  SupplementaryQueryType,
  type TimeRange,
} from "@grafana/data";
import { DataSourceWithBackend, getTemplateSrv } from "@grafana/runtime";
import { lastValueFrom } from "rxjs";
import { TextEditor } from "./QueryEditor";
import type { Options, Query } from "./types";

const OPERATORS: Record<string, string> = { ADD_FILTER: "=", ADD_FILTER_OUT: "!=" };
// The server works these out, so that they mean the same in an alert, which has no browser.
const SERVER_MACROS = ["__interval", "__interval_ms"];

class Variables extends CustomVariableSupport<DataSource, Query> {
  editor = TextEditor;

  constructor(private readonly source: DataSource) {
    super();
  }

  query(request: DataQueryRequest<Query>) {
    const targets = request.targets.map((query) => ({
      ...query,
      refId: "variable",
      queryType: "variable",
    }));
    return this.source.query({ ...request, targets });
  }
}

export class DataSource
  extends DataSourceWithBackend<Query, Options>
  implements
    DataSourceWithLogsContextSupport<Query>,
    DataSourceWithQueryModificationSupport<Query>,
    DataSourceWithSupplementaryQueriesSupport<Query>
{
  constructor(settings: DataSourceInstanceSettings<Options>) {
    super(settings);
    this.variables = new Variables(this);
    this.annotations = {
      QueryEditor: TextEditor,
      prepareQuery: ({ target }) => target && { ...target, queryType: "annotations" },
    };
  }

  getDefaultQuery() {
    return { text: "" };
  }

  filterQuery(query: Query) {
    return !query.hide && Boolean(query.text?.trim() || query.fields);
  }

  query(request: DataQueryRequest<Query>) {
    const named = request.timezone === "utc" ? "UTC" : request.timezone;
    const zone =
      named && named !== "browser" ? named : Intl.DateTimeFormat().resolvedOptions().timeZone;
    return super.query({
      ...request,
      targets: request.targets.map((query) => ({ zone, ...query })),
    });
  }

  /** Values travel beside the text, and the server binds them as parameters. */
  applyTemplateVariables(query: Query, scopedVars: ScopedVars, adHoc: AdHocVariableFilter[] = []) {
    const variables = { ...query.variables };
    for (const [, name = ""] of query.text.matchAll(/\$\{?(\w+)/g)) {
      if (SERVER_MACROS.includes(name)) continue;
      getTemplateSrv().replace(`\${${name}}`, scopedVars, (value: unknown) => {
        variables[name] = [value].flat().map(String);
        return "";
      });
    }
    const added = adHoc.map(({ key, operator, value }) => ({ key, operator, value }));
    return { ...query, variables, filters: [...(query.filters ?? []), ...added] };
  }

  getSupportedQueryModifications() {
    return Object.keys(OPERATORS);
  }

  modifyQuery(query: Query, { type, options }: QueryFixAction): Query {
    const [operator, { key, value = "" } = {}] = [OPERATORS[type], options];
    if (!operator || !key) return query;
    const others = query.filters?.filter((old) => old.key !== key || old.value !== value) ?? [];
    return { ...query, filters: [...others, { key, operator, value }] };
  }

  getSupportedSupplementaryQueryTypes() {
    return [SupplementaryQueryType.LogsVolume];
  }

  getSupplementaryQuery({ type }: SupplementaryQueryOptions, query: Query) {
    const showsLogs = [undefined, "auto", "logs"].includes(query.queryType) && !query.hide;
    if (type !== SupplementaryQueryType.LogsVolume || !showsLogs) return undefined;
    return { ...query, refId: `volume-${query.refId}`, queryType: "volume" };
  }

  getSupplementaryRequest(type: SupplementaryQueryType, request: DataQueryRequest<Query>) {
    const options = { type } as SupplementaryQueryOptions;
    const targets = request.targets.flatMap((q) => this.getSupplementaryQuery(options, q) ?? []);
    return targets.length ? { ...request, targets } : undefined;
  }

  getLogRowContext(row: LogRowModel, options?: LogRowContextOptions, query?: Query) {
    const id: string = row.dataFrame.fields.find(({ name }) => name === "id")?.values[row.rowIndex];
    const [time_ns = "", position] = id.split("_");
    const isLater = options?.direction === LogRowContextQueryDirection.Forward;
    return this.ask({
      ...query,
      queryType: isLater ? "after" : "before",
      limit: options?.limit,
      place: { time_ns, position: position || undefined },
    });
  }

  getTagKeys(options?: DataSourceGetTagKeysOptions<Query>) {
    return this.choices({ queryType: "keys", fields: [] }, options);
  }

  getTagValues(options: DataSourceGetTagValuesOptions<Query>) {
    return this.choices({ queryType: "values", fields: [options.key] }, options);
  }

  /** From the table of the dashboard's first search, or else the datasource's own. */
  private async choices(query: Partial<Query>, options?: DataSourceGetTagKeysOptions<Query>) {
    const sources = options?.queries?.map(({ text }) => text?.match(/^\s*source=[^\s|]+/)?.[0]);
    const { data } = await this.ask({ ...query, text: sources?.find(Boolean) }, options?.timeRange);
    return data[0].fields[0].values.map((text: string) => ({ text }));
  }

  private async ask(query: Partial<Query>, range: TimeRange = getDefaultTimeRange()) {
    const targets = [{ ...query, text: query.text ?? "", refId: "A" }];
    const request = { targets, range, scopedVars: {} } as DataQueryRequest<Query>;
    const reply = await lastValueFrom(this.query(request));
    const failure = reply.errors?.[0] ?? reply.error;
    if (failure) throw new Error(failure.message);
    return reply;
  }
}
