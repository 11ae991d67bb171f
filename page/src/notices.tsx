import { Refusal, setToken } from "./api";

export function Notice(props: { error?: Error; warnings?: string[]; onRetry?: () => void }) {
  const { error, warnings = [], onRetry } = props;
  const { line, column } = error instanceof Refusal ? error.about : { line: 0, column: 0 };
  return (
    <>
      {error && (
        <p class="notice failure" role="alert">
          {line ? `Line ${line}, column ${column}: ${error.message}` : error.message}{" "}
          {onRetry && !line && (
            <button type="button" onClick={onRetry}>
              Try again
            </button>
          )}
        </p>
      )}
      {warnings.map((warning) => (
        <p class="notice" role="status" key={warning}>
          {warning}
        </p>
      ))}
    </>
  );
}

export function SignIn({ reason, onDone }: { reason?: string; onDone: () => void }) {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    setToken(String(new FormData(event.target as HTMLFormElement).get("token")).trim());
    onDone();
  };
  return (
    <form class="empty" onSubmit={submit}>
      <h2>Sign in with a token</h2>
      {reason && <p role="alert">{reason}</p>}
      <p>Make one on the server:</p>
      <pre>opsql token create NAME --role read</pre>
      <input name="token" type="password" aria-label="Token" placeholder="Token" required />{" "}
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}

export function NoData() {
  const server = new URL(".", location.href).href;
  return (
    <div class="empty">
      <h2>No logs yet</h2>
      <p>Load a file on the server:</p>
      <pre>opsql ingest /var/log/syslog --table syslog</pre>
      <p>Or send lines of JSON or text:</p>
      <pre>{`curl -H "Authorization: Bearer $TOKEN" \\\n  --data-binary @app.log ${server}api/v1/ingest/app`}</pre>
      <p>
        Filebeat, Logstash, Fluent Bit, Vector and OpenTelemetry can send to this address as they
        would to Elasticsearch, Loki or a collector. To search Elasticsearch or ClickHouse where it
        stands, add it to <code>opsql.toml</code>.
      </p>
    </div>
  );
}

export function NoMatch({ onWiden }: { onWiden?: () => void }) {
  return (
    <div class="empty">
      <h2>No events match</h2>
      <p>
        Words match whole: <code>time*</code> finds “timeout”, and <code>time</code> does not.
      </p>
      {onWiden && (
        <button type="button" onClick={onWiden}>
          Search all time
        </button>
      )}
    </div>
  );
}
