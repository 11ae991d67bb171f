# Nova's logs, each line led by the name of its file.
# nova-api.log 2024-03-02 09:15:00.123 42 INFO nova.api [req-1 - -] text
e_regex("message", r"^(?P<service>[a-z-]+)\S* (?P<time>\S+ \S+) (?P<pid>\d+) (?P<level>[A-Z]+) (?P<logger>\S+) \[(?P<request_id>req-[\w-]+)?")
e_set("__time__", dt_parse(v("time")), "pid", ct_int(v("pid")))
e_drop_fields("time")

e_regex("message", r'"(?P<method>[A-Z]+) (?P<path>\S+) HTTP/[\d.]+" status: (?P<status>\d+) len: (?P<bytes>\d+) time: (?P<seconds>[\d.]+)')
e_if(e_has("status"), e_set("status", ct_int(v("status")), "bytes", ct_int(v("bytes")), "seconds", ct_float(v("seconds"))))
