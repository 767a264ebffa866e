"""Persistence: the database schema, original photographs, accounts and the audit trail."""
