"""The database, and a repository for each table."""
