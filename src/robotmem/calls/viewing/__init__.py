"""What only the viewer asks of a store. None of the reads is an access.

Private: any release may change it.
"""
