"""What the search page and Grafana ask: a text, within a time range and some filters."""
