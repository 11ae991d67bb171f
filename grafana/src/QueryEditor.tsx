import { Button, InlineField, Input, RadioButtonGroup, Stack, TextArea } from "@grafana/ui";
import React from "react";
import type { Query } from "./types";

interface Props {
  query: Query;
  onChange: (query: Query) => void;
  onRunQuery?: () => void;
}

const LANGUAGES = [
  { label: "Auto", value: "" },
  { label: "Search", value: "search" },
  { label: "SQL", value: "sql" },
];
const KINDS = [
  { label: "Auto", value: "auto" },
  { label: "Logs", value: "logs" },
  { label: "Time series", value: "timeseries" },
  { label: "Table", value: "table" },
];

export function TextEditor({ query, onChange, onRunQuery }: Props) {
  const text = query.text ?? "";
  return (
    <TextArea
      aria-label="Query"
      placeholder="source=logs timeout | timechart span=$__interval count() by host"
      value={text}
      rows={Math.max(text.split("\n").length, 2)}
      spellCheck={false}
      style={{ fontFamily: "monospace" }}
      onChange={(event) => onChange({ ...query, text: event.currentTarget.value })}
      onBlur={() => onRunQuery?.()}
      onKeyDown={(event) => {
        if (event.key === "Enter" && (event.shiftKey || event.ctrlKey)) {
          event.preventDefault();
          onRunQuery?.();
        }
      }}
    />
  );
}

export function QueryEditor(props: Props) {
  const { query, onChange, onRunQuery } = props;
  const run = (change: Partial<Query>) => {
    onChange({ ...query, ...change });
    onRunQuery?.();
  };
  return (
    <Stack direction="column">
      <TextEditor {...props} />
      <Stack wrap="wrap">
        <InlineField label="Language">
          <RadioButtonGroup
            options={LANGUAGES}
            value={query.language ?? ""}
            onChange={(language) => run({ language: (language || undefined) as Query["language"] })}
          />
        </InlineField>
        <InlineField label="Show as">
          <RadioButtonGroup
            options={KINDS}
            value={query.queryType ?? "auto"}
            onChange={(queryType) => run({ queryType })}
          />
        </InlineField>
        <InlineField label="Lines">
          <Input
            aria-label="Lines"
            type="number"
            width={10}
            placeholder="200"
            defaultValue={query.limit}
            onBlur={(event) => run({ limit: event.currentTarget.valueAsNumber || undefined })}
          />
        </InlineField>
        {query.filters?.map((filter) => (
          <Button
            key={JSON.stringify(filter)}
            variant="secondary"
            title="Remove this filter"
            onClick={() => run({ filters: query.filters?.filter((other) => other !== filter) })}
          >
            {`${filter.key} ${filter.operator} ${filter.value} ×`}
          </Button>
        ))}
      </Stack>
    </Stack>
  );
}
