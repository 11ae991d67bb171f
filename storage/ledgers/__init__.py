"""The ledger protocol: numbered entries of bytes, kept on a quorum of bookies. Knows no tables."""
