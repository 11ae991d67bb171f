# 240302 091500 42 INFO dfs.DataNode: text
e_regex("message", r"^(?P<time>\d{6} \d{6}) (?P<thread>\d+) (?P<level>[A-Z]+) (?P<logger>[^:]+): ")
e_regex("message", r"(?P<block>blk_-?\d+)")
e_set("__time__", dt_strptime(v("time"), "%y%m%d %H%M%S"), "thread", ct_int(v("thread")))
e_drop_fields("time")
