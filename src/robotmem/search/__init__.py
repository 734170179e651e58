"""From a query to ranked memories, over any `Finder`. No I/O."""
