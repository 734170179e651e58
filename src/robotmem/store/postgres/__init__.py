"""One schema of a PostgreSQL database, with pgvector. It needs the [postgres] extra.

Private: any release may change it.
"""
