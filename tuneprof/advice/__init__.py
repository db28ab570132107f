"""Commands that read and advise: lint, recommend, capture and diff. They never tune."""
