"""What users and their programs call: the command line and the DB-API driver."""
