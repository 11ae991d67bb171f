"""The ledger store: ledgers, metadata, segments and indexes. Knows no SQL."""
