# /var/log/messages. Syslog writes no year, so the one nearest to today is taken.
# Mar  2 09:15:00 host sshd(pam_unix)[42]: text
e_syslog("message")
e_regex("content", r"\brhost=(?P<remote_host>\S+)")
e_regex("content", r"\buser=(?P<user>\S+)")
