"""The in-memory accelerator: derived from the store, and safe to throw away.

Private: any release may change it.
"""
