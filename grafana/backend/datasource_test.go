package main

// These need a server with the demo's logs, which tests/interfaces/test_grafana.py starts.

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/data"
	"github.com/stretchr/testify/require"
)

func open(t *testing.T, token string) *server {
	require.NotEmpty(t, os.Getenv("OPSQL_URL"))
	instance, err := newDatasource(t.Context(), backend.DataSourceInstanceSettings{
		URL:                     os.Getenv("OPSQL_URL") + "/",
		JSONData:                []byte(`{"table": "app"}`),
		DecryptedSecureJSONData: map[string]string{"token": token},
	})
	require.NoError(t, err)
	return instance.(*server)
}

func ask(t *testing.T, query map[string]any) backend.DataResponse {
	body, err := json.Marshal(query)
	require.NoError(t, err)
	kind, _ := query["queryType"].(string)
	reply, err := open(t, os.Getenv("OPSQL_TOKEN")).QueryData(t.Context(), &backend.QueryDataRequest{
		Queries: []backend.DataQuery{{
			RefID:     "A",
			QueryType: kind,
			JSON:      body,
			Interval:  time.Minute,
			TimeRange: backend.TimeRange{From: time.Now().Add(-2 * time.Hour), To: time.Now()},
		}},
	})
	require.NoError(t, err)
	return reply.Responses["A"]
}

// frames gives them as Grafana would have them, after their trip as Arrow.
func frames(t *testing.T, query map[string]any) data.Frames {
	answer := ask(t, query)
	require.NoError(t, answer.Error, query)
	sent, err := answer.Frames.MarshalArrow()
	require.NoError(t, err)
	received, err := data.UnmarshalArrowFrames(sent)
	require.NoError(t, err)
	return received
}

func total(t *testing.T, found data.Frames) (sum float64) {
	for _, frame := range found {
		require.Equal(t, data.FrameTypeTimeSeriesMulti, frame.Meta.Type)
		require.Equal(t, data.TimeSeriesTypeWide, frame.TimeSeriesSchema().Type)
		for row := range frame.Rows() {
			value, err := frame.FloatAt(1, row)
			require.NoError(t, err)
			sum += value
			if row > 0 {
				require.True(t, frame.At(0, row).(time.Time).After(frame.At(0, row-1).(time.Time)))
			}
		}
	}
	return sum
}

func TestHealth(t *testing.T) {
	good, _ := open(t, os.Getenv("OPSQL_TOKEN")).CheckHealth(t.Context(), nil)
	require.Equal(t, backend.HealthStatusOk, good.Status)
	bad, _ := open(t, "wrong").CheckHealth(t.Context(), nil)
	require.Equal(t, backend.HealthStatusError, bad.Status)
	require.Contains(t, bad.Message, "not valid")
}

func TestAMistakeIsTheCallersOwn(t *testing.T) {
	answer := ask(t, map[string]any{"text": "| top hots"})
	require.Equal(t, backend.StatusBadRequest, answer.Status)
	require.ErrorContains(t, answer.Error, "did you mean 'host'")
}

func TestSeriesInBothLanguagesAndTheVolumeAgree(t *testing.T) {
	sql := "SELECT $__timeGroup(ts), host, count(*) FROM app WHERE $__timeFilter(ts) GROUP BY 1, 2"
	for _, query := range []map[string]any{
		{"text": "| timechart span=$__interval count() by host"},
		{"text": sql},
		{"text": "", "queryType": "volume"},
	} {
		require.Equal(t, 20000.0, total(t, frames(t, query)), query)
	}
}

func TestLogsKeepTheirNanosecondsAndHaveContext(t *testing.T) {
	logs := frames(t, map[string]any{"text": "source=fine second"})[0]
	require.Equal(t, data.FrameTypeLogLines, logs.Meta.Type)
	require.Equal(t, 2, logs.At(0, 0).(time.Time).Nanosecond())
	require.Equal(t, []any{"second", "warning"}, logs.RowCopy(0)[1:3])
	require.JSONEq(t, `{"level": "WARN"}`, string(logs.At(4, 0).(json.RawMessage)))
	id := strings.Split(logs.At(3, 0).(string), "_")
	place := map[string]string{"time_ns": id[0], "position": id[1]}
	for side, expected := range map[string]string{"before": "first", "after": "third"} {
		around := frames(t, map[string]any{"text": "source=fine second", "queryType": side, "place": place})[0]
		require.Equal(t, 1, around.Rows())
		require.Equal(t, expected, around.At(1, 0))
	}
}

func TestEveryQueryOfTheSampleDashboard(t *testing.T) {
	var dashboard struct {
		Panels      []struct{ Targets []map[string]any }
		Annotations struct {
			List []struct{ Target map[string]any }
		}
		Templating struct {
			List []struct{ Query map[string]any }
		}
	}
	text, err := os.ReadFile("../provisioning/dashboards/demo.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &dashboard))
	queries := []map[string]any{dashboard.Annotations.List[0].Target, dashboard.Templating.List[0].Query}
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	require.Len(t, queries, strings.Count(string(text), `"refId"`))
	answers := map[string]data.Frames{}
	for _, query := range queries {
		query["variables"] = map[string][]string{"host": {"web-1", "web-5"}}
		found := frames(t, query)
		require.Positive(t, found[0].Rows(), query)
		answers[query["text"].(string)] = found
	}
	// For the tests of the frontend.
	encoded, err := json.Marshal(answers)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(os.Getenv("OPSQL_FRAMES"), encoded, 0o600))
}
