"""Records between stores: export, import, sync, and the rules by which they merge.

Private: any release may change it.
"""
