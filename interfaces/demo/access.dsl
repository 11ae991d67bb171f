e_regex("message", r'^(?P<host>\S+) (?P<client>\S+) \[(?P<when>[^\]]+)\] "(?P<method>\w+) (?P<path>\S+)" (?P<status>\d+) (?P<took_ms>\d+) (?P<trace_id>\w+)$')
e_set("__time__", dt_totimestamp(dt_strptime(v("when"), "%d/%b/%Y:%H:%M:%S %z")))
e_set("status", ct_int(v("status")), "took_ms", ct_int(v("took_ms")))
e_drop_fields("when")
