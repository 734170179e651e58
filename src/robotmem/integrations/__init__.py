"""robotmem inside other libraries. Each public module needs the library of its name."""
