"""The statements that every backend shares.

Private: any release may change it.
"""
