# sshd through syslog, with who tried to sign in and from where.
# Mar  2 09:15:00 host sshd[42]: Failed password for root from 192.0.2.1 port 4000 ssh2
e_syslog("message")
e_regex("content", r"(?P<outcome>Accepted|Failed) (?P<method>\S+) for (?:invalid user )?\s*(?P<user>\S+) from")
e_regex("content", r"(?P<client>\b\d{1,3}(?:\.\d{1,3}){3}\b)")
