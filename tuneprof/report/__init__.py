"""Self-contained HTML pages. The plots need matplotlib, which is the `html` extra."""
