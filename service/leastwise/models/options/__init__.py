"""Options as callers send them, and the groups of them that no lower layer declares."""
