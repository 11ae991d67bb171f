"""Syslog over TCP and UDP, as a pipeline's source."""
