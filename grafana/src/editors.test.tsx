import type { DataSourceSettings } from "@grafana/data";
import { cleanup, fireEvent, render, screen } from "@testing-library/react";
import React from "react";
import { afterEach, expect, test, vi } from "vitest";
import { ConfigEditor } from "./ConfigEditor";
import { QueryEditor } from "./QueryEditor";
import type { Options, Secrets } from "./types";

afterEach(cleanup);

test("the query editor changes and runs its query", () => {
  const [onChange, onRunQuery] = [vi.fn(), vi.fn()];
  const query = { refId: "A", text: "old", filters: [{ key: "a", operator: "=", value: "1" }] };
  render(<QueryEditor {...{ query, onChange, onRunQuery }} />);
  fireEvent.change(screen.getByLabelText("Query"), { target: { value: "new" } });
  expect(onRunQuery).not.toHaveBeenCalled();
  fireEvent.keyDown(screen.getByLabelText("Query"), { key: "Enter", shiftKey: true });
  fireEvent.click(screen.getByLabelText("SQL"));
  fireEvent.click(screen.getByLabelText("Time series"));
  fireEvent.click(screen.getByText("a = 1 ×"));
  const changes = [
    { text: "new" },
    { language: "sql" },
    { queryType: "timeseries" },
    { filters: [] },
  ];
  expect(onChange.mock.calls).toEqual(changes.map((change) => [{ ...query, ...change }]));
  expect(onRunQuery).toHaveBeenCalledTimes(4);
});

test("the token is kept where viewers cannot read it", () => {
  const onOptionsChange = vi.fn();
  const options = { url: "", jsonData: {} } as DataSourceSettings<Options, Secrets>;
  render(<ConfigEditor {...{ options, onOptionsChange }} />);
  fireEvent.change(screen.getByLabelText(/^Token/), { target: { value: "secret" } });
  const [[{ secureJsonData, ...others }]] = onOptionsChange.mock.calls as [[typeof options]];
  expect(secureJsonData).toEqual({ token: "secret" });
  expect(JSON.stringify(others)).not.toContain("secret");
});
