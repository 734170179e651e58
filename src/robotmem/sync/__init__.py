"""Records between stores: the lines of an export, and the rules by which records merge.

Private: any release may change it.
"""
