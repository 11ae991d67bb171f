import type { DataSourceJsonData } from "@grafana/data";
import type { DataQuery } from "@grafana/schema";

export interface Filter {
  key: string;
  operator: string;
  value: string;
}

/** `queryType` is the kind of frames that the server is asked for. */
export interface Query extends DataQuery {
  text: string;
  language?: "search" | "sql";
  limit?: number;
  filters?: Filter[];
  variables?: Record<string, string[]>;
  zone?: string;
  place?: { time_ns: string; position?: string };
  fields?: string[];
}

export interface Options extends DataSourceJsonData {
  table?: string;
  tlsAuthWithCACert?: boolean;
}

export interface Secrets {
  token?: string;
  tlsCACert?: string;
}
