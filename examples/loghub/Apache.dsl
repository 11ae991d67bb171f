# Apache's error log, which has a statement of its own:
# [Sat Mar 02 09:15:00 2024] [error] text
e_error_log("message")
