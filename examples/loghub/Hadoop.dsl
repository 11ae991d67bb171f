# Log4j. A line that does not begin with a date belongs to the one before.
# 2024-03-02 09:15:00,123 INFO [main] org.example.Class: text
e_multiline(start=r"^\d{4}-\d\d-\d\d ")
e_regex("message", r"^(?P<time>\S+ \S+) (?P<level>[A-Z]+) \[(?P<thread>.*?)\] (?P<logger>[\w.$]+): ")
e_set("__time__", dt_parse(v("time")))
e_drop_fields("time")
