# 2024-03-02 09:15:00,123 - WARN  [SendWorker:1:QuorumCnxManager@688] - text
e_multiline(start=r"^\d{4}-\d\d-\d\d ")
e_regex("message", r"^(?P<time>\S+ \S+) - (?P<level>[A-Z]+) +\[(?P<thread>.*?):(?P<logger>[\w$]+)@(?P<source_line>\d+)\] - ")
e_set("__time__", dt_parse(v("time")), "source_line", ct_int(v("source_line")))
e_drop_fields("time")
