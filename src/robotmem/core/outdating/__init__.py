"""When a later text outdates an earlier one, in English and Chinese.

A text is read as a claim with one value. Two claims are rivals if all but that value is the same,
or if one announces a change to what the other says. A missing rule costs an order, never a memory.
"""

from robotmem.core.outdating.claims import Claim, claim_of
from robotmem.core.outdating.rivalry import names_only, outdates
from robotmem.core.outdating.topics import Filed, filed

__all__ = ["Claim", "Filed", "claim_of", "filed", "names_only", "outdates"]
