package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/backend/httpclient"
	"github.com/grafana/grafana-plugin-sdk-go/backend/instancemgmt"
	"github.com/grafana/grafana-plugin-sdk-go/data"
	"github.com/grafana/grafana-plugin-sdk-go/experimental/concurrent"
)

const queriesAtOnce = 4

type server struct {
	url    string
	token  string
	table  string
	client *http.Client
}

// question is what the editors save, and also what the server takes.
type question struct {
	Text       string          `json:"text"`
	Language   string          `json:"language,omitempty"`
	Table      string          `json:"table,omitempty"`
	Zone       string          `json:"zone,omitempty"`
	Limit      int             `json:"limit,omitempty"`
	Filters    json.RawMessage `json:"filters,omitempty"`
	Variables  json.RawMessage `json:"variables,omitempty"`
	Place      json.RawMessage `json:"place,omitempty"`
	Fields     []string        `json:"fields,omitempty"`
	Earliest   time.Time       `json:"earliest,omitzero"`
	Latest     time.Time       `json:"latest,omitzero"`
	IntervalMs int64           `json:"interval_ms,omitempty"`
}

func newDatasource(ctx context.Context, settings backend.DataSourceInstanceSettings) (instancemgmt.Instance, error) {
	options, err := settings.HTTPClientOptions(ctx)
	if err != nil {
		return nil, err
	}
	// The server has its own time limit, and the SDK's 30 seconds would cut a long query short.
	options.Timeouts.Timeout = 0
	client, err := httpclient.New(options)
	if err != nil {
		return nil, err
	}
	table, _ := backend.JSONDataFromHTTPClientOptions(options)["table"].(string)
	token := settings.DecryptedSecureJSONData["token"]
	return &server{strings.TrimRight(settings.URL, "/"), token, table, client}, nil
}

func (s *server) Dispose() {
	s.client.CloseIdleConnections()
}

func (s *server) QueryData(ctx context.Context, request *backend.QueryDataRequest) (*backend.QueryDataResponse, error) {
	return concurrent.QueryData(ctx, request, s.query, queriesAtOnce)
}

func (s *server) query(ctx context.Context, each concurrent.Query) backend.DataResponse {
	query, asked := each.DataQuery, question{Table: s.table}
	if err := json.Unmarshal(query.JSON, &asked); err != nil {
		return backend.ErrDataResponse(backend.StatusBadRequest, err.Error())
	}
	// Grafana gives a query without a time range one that ends in 1970.
	if query.TimeRange.To.Unix() > 0 {
		asked.Earliest, asked.Latest = query.TimeRange.From, query.TimeRange.To
	}
	asked.IntervalMs = query.Interval.Milliseconds()
	frames, status, err := s.frames(ctx, query.QueryType, asked)
	if err != nil {
		return backend.ErrDataResponseWithSource(status, backend.ErrorSourceDownstream, err.Error())
	}
	for _, frame := range frames {
		frame.RefID = query.RefID
	}
	return backend.DataResponse{Frames: frames}
}

func (s *server) CheckHealth(ctx context.Context, _ *backend.CheckHealthRequest) (*backend.CheckHealthResult, error) {
	if _, _, err := s.frames(ctx, "table", question{Text: "SELECT 1"}); err != nil {
		return &backend.CheckHealthResult{Status: backend.HealthStatusError, Message: err.Error()}, nil
	}
	return &backend.CheckHealthResult{Status: backend.HealthStatusOk, Message: "opsql answers"}, nil
}

func (s *server) frames(ctx context.Context, kind string, asked question) ([]*data.Frame, backend.Status, error) {
	if kind == "" {
		kind = "auto"
	}
	body, err := json.Marshal(asked)
	if err != nil {
		return nil, backend.StatusBadRequest, err
	}
	address := s.url + "/api/v1/frames/" + url.PathEscape(kind)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, backend.StatusBadRequest, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+s.token)
	reply, err := s.client.Do(request)
	if err != nil {
		return nil, backend.StatusBadGateway, err
	}
	defer reply.Body.Close()
	var answer struct {
		Frames []*data.Frame
		Error  *struct{ Message string }
	}
	err = json.NewDecoder(reply.Body).Decode(&answer)
	switch {
	case answer.Error != nil:
		return nil, backend.Status(reply.StatusCode), errors.New(answer.Error.Message)
	case err != nil || answer.Frames == nil:
		err = errors.Join(fmt.Errorf("%s answered %s, and not as opsql does", s.url, reply.Status), err)
		return nil, backend.StatusBadGateway, err
	}
	return answer.Frames, backend.StatusOK, nil
}
