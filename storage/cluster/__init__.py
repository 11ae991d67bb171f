"""A store shared by several machines: metadata in etcd, and ledgers on bookies."""
