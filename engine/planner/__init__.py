"""Decides what each source is asked, and what is left to do here."""
