"""The calls behind the viewer's pages. None of the reads counts as using a memory.

Private: any release may change it.
"""
