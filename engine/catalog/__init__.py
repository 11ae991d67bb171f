"""What the names in a query stand for: catalogs, tables, views and logical tables."""
