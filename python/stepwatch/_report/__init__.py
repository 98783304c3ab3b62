"""HTML: a saved run as one page, and a snapshot as a notebook's table."""
