# 24/03/02 09:15:00 INFO executor.Executor: text
e_multiline(start=r"^\d\d/\d\d/\d\d ")
e_regex("message", r"^(?P<time>\S+ \S+) (?P<level>[A-Z]+) (?P<logger>[^:]+): ")
e_set("__time__", dt_strptime(v("time"), "%y/%m/%d %H:%M:%S"))
e_drop_fields("time")
