import type { DataSourcePluginOptionsEditorProps } from "@grafana/data";
import { Field, Input, SecretInput, SecretTextArea } from "@grafana/ui";
import React from "react";
import type { Options, Secrets } from "./types";

export function ConfigEditor(props: DataSourcePluginOptionsEditorProps<Options, Secrets>) {
  const { options, onOptionsChange: change } = props;
  const secret = (name: keyof Secrets) => {
    const set = (value: string) =>
      change({
        ...options,
        secureJsonData: { ...options.secureJsonData, [name]: value },
        secureJsonFields: { ...options.secureJsonFields, [name]: false },
        jsonData: {
          ...options.jsonData,
          ...(name === "tlsCACert" && { tlsAuthWithCACert: Boolean(value) }),
        },
      });
    return {
      id: name,
      value: options.secureJsonData?.[name] ?? "",
      isConfigured: Boolean(options.secureJsonFields?.[name]),
      onChange: (event: { currentTarget: { value: string } }) => set(event.currentTarget.value),
      onReset: () => set(""),
    };
  };
  return (
    <>
      <Field label="URL" required>
        <Input
          id="url"
          width={50}
          placeholder="http://127.0.0.1:8320"
          value={options.url}
          onChange={(event) => change({ ...options, url: event.currentTarget.value })}
        />
      </Field>
      <Field label="Token" description="From: opsql token create grafana --role read">
        <SecretInput width={50} {...secret("token")} />
      </Field>
      <Field label="Default table" description="For a search without source=">
        <Input
          id="table"
          width={50}
          value={options.jsonData.table ?? ""}
          onChange={({ currentTarget: { value: table } }) =>
            change({ ...options, jsonData: { ...options.jsonData, table } })
          }
        />
      </Field>
      <Field label="CA certificate" description="If the server's own is not publicly trusted">
        <SecretTextArea cols={50} rows={3} {...secret("tlsCACert")} />
      </Field>
    </>
  );
}
